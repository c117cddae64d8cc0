"""One lock over five separate servers."""

from redquake_chaos.scenarios.claims import A_SOUND_LOCK, NO_STALLS
from redquake_chaos.scenarios.recipes.redlock import Redlock, RedlockKeepingItsShare
from redquake_chaos.scenarios.scenario import Scenario, Weakness
from redquake_chaos.scenarios.workloads.locks import LockWorkload
from redquake_worlds.systems.redis import FIVE_ALWAYS, FIVE_FORGETFUL

REDLOCK = LockWorkload(Redlock, "Redlock; a fresh token for each attempt")

SCENARIOS = (
    Scenario(
        "redlock",
        FIVE_ALWAYS,
        REDLOCK,
        faults=("partition", "crash", "power-loss", "pause", "delay", "drop-reply"),
        claim=A_SOUND_LOCK,
    ),
    Scenario(
        "redlock-restart",
        FIVE_FORGETFUL,
        REDLOCK,
        faults=("partition", "crash"),
        claim=A_SOUND_LOCK,
        breaks=Weakness(
            "two-holders",
            "A server that restarts empty within a lease votes twice, so two majorities can form.",
        ),
    ),
    Scenario(
        "redlock-clock",
        FIVE_ALWAYS,
        REDLOCK,
        faults=("partition", "clock-jump"),
        claim=A_SOUND_LOCK,
        breaks=Weakness(
            "two-holders",
            "Keys expire by the wall clock, so a server whose clock jumps forward votes twice.",
        ),
    ),
    Scenario(
        "redlock-no-release",
        FIVE_FORGETFUL,
        LockWorkload(RedlockKeepingItsShare, "Redlock that keeps its share after a failed attempt"),
        faults=("delay",),
        claim=NO_STALLS,
        breaks=Weakness(
            "stalled", "Keys left by failed attempts deny everyone a majority until they expire."
        ),
        longest_fault_ms=50,  # a late command and its late reply still beat the timeout
    ),
)
