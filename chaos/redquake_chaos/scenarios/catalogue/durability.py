"""The sound token lock, on servers that restart, lose power or fail over."""

from redquake_chaos.scenarios.catalogue.locks import TOKEN_LOCK
from redquake_chaos.scenarios.claims import A_SOUND_LOCK
from redquake_chaos.scenarios.recipes.lock_wait import TokenThenWait
from redquake_chaos.scenarios.scenario import Scenario, Weakness
from redquake_chaos.scenarios.workloads.locks import LockWorkload
from redquake_worlds.systems.redis import FAILOVER, SINGLE_ALWAYS, SINGLE_EVERYSEC, SINGLE_FORGETFUL

SCENARIOS = (
    Scenario(
        "lock-token-restart",
        SINGLE_FORGETFUL,
        TOKEN_LOCK,
        faults=("crash",),
        claim=A_SOUND_LOCK,
        breaks=Weakness(
            "two-holders", "A server without persistence forgets the lock when it restarts."
        ),
    ),
    Scenario(
        "lock-token-everysec",
        SINGLE_EVERYSEC,
        TOKEN_LOCK,
        faults=("power-loss",),
        claim=A_SOUND_LOCK,
        breaks=Weakness(
            "two-holders",
            "A documented limit: with everysec, a power loss takes the last second's writes.",
        ),
    ),
    Scenario(
        "lock-token-fsync",
        SINGLE_ALWAYS,
        TOKEN_LOCK,
        faults=("crash", "power-loss"),
        claim=A_SOUND_LOCK,
    ),
    Scenario(
        "lock-token-failover",
        FAILOVER,
        TOKEN_LOCK,
        faults=("partition", "crash"),
        claim=A_SOUND_LOCK,
        breaks=Weakness(
            "two-holders",
            "A documented limit: replication is asynchronous, so a replica can be promoted "
            "without a key that the old primary acknowledged.",
        ),
    ),
    Scenario(
        "lock-token-wait",
        FAILOVER,
        LockWorkload(TokenThenWait, "token lock, then WAIT for 1 replica"),
        faults=("partition", "crash"),
        claim=A_SOUND_LOCK,
        breaks=Weakness(
            "two-holders",
            "A documented limit: WAIT shows that some replica has the key, "
            "and the sentinels may promote another.",
        ),
    ),
)
