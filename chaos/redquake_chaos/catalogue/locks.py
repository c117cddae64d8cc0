"""Locks that live in one key."""

from redquake_chaos.recipes.lock_get_then_delete import GetThenDelete
from redquake_chaos.recipes.lock_plain_delete import PlainDelete
from redquake_chaos.recipes.lock_setnx_expire import SetnxExpire
from redquake_chaos.recipes.lock_token import Token
from redquake_chaos.scenario import Claim, Scenario, Weakness
from redquake_chaos.workloads.locks import LockWorkload
from redquake_checkers.locks import check_locks
from redquake_worlds.systems import SINGLE

A_SOUND_LOCK = Claim("one holder at a time, and the lock is always freed", check_locks)

SCENARIOS = (
    Scenario(
        "lock-setnx-expire",
        SINGLE,
        LockWorkload(SetnxExpire, "SETNX, then PEXPIRE"),
        faults=("client-crash",),
        claim=A_SOUND_LOCK,
        breaks=Weakness(
            "never-freed", "A client that dies between the two leaves a key that never expires."
        ),
    ),
    Scenario(
        "lock-plain-delete",
        SINGLE,
        LockWorkload(PlainDelete, "SET NX PX; release by DEL"),
        faults=("pause",),
        claim=A_SOUND_LOCK,
        breaks=Weakness("two-holders", "A DEL that comes late deletes the next holder's key."),
    ),
    Scenario(
        "lock-get-then-delete",
        SINGLE,
        LockWorkload(GetThenDelete, "unique token; release by GET, then DEL"),
        faults=("pause", "delay"),
        claim=A_SOUND_LOCK,
        breaks=Weakness(
            "two-holders",
            "The lease can run out after GET, and then DEL deletes the next holder's key.",
        ),
    ),
    Scenario(
        "lock-token",
        SINGLE,
        LockWorkload(Token, "unique token; release by a compare-and-delete script"),
        faults=("pause", "client-crash", "partition", "delay", "drop-reply"),
        claim=A_SOUND_LOCK,
    ),
)
