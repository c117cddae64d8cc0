"""Locks that live in one key.

Clients skip a release once their lease is over by their own clock, and skip an acquire while they
hold. So it takes a fault to break any of these locks.
"""

from redquake_chaos.scenarios.claims import A_SOUND_LOCK, NO_LOST_UPDATE
from redquake_chaos.scenarios.recipes.lock_get_then_delete import GetThenDelete
from redquake_chaos.scenarios.recipes.lock_plain_delete import PlainDelete
from redquake_chaos.scenarios.recipes.lock_reentrant import FixedOwner, Reentrant
from redquake_chaos.scenarios.recipes.lock_setnx_expire import SetnxExpire
from redquake_chaos.scenarios.recipes.lock_token import Token
from redquake_chaos.scenarios.recipes.locked_counter import LockedCounter
from redquake_chaos.scenarios.scenario import Scenario, Weakness
from redquake_chaos.scenarios.workloads.counter import CounterWorkload
from redquake_chaos.scenarios.workloads.locks import LockWorkload
from redquake_chaos.scenarios.workloads.reentrant_locks import ReentrantWorkload
from redquake_worlds.systems import SINGLE

TOKEN_LOCK = LockWorkload(Token, "unique token; release by a compare-and-delete script")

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
        TOKEN_LOCK,
        faults=("pause", "client-crash", "partition", "delay", "drop-reply"),
        claim=A_SOUND_LOCK,
    ),
    Scenario(
        "lock-reentrant",
        SINGLE,
        ReentrantWorkload(Reentrant, "reentrant, with a watchdog; a fresh token for each hold"),
        faults=("pause", "client-crash", "partition", "drop-reply"),
        claim=A_SOUND_LOCK,
    ),
    Scenario(
        "lock-reentrant-fixed-owner",
        SINGLE,
        ReentrantWorkload(FixedOwner, "reentrant, with a watchdog; one token for a client's life"),
        faults=("partition", "delay", "pause"),
        claim=A_SOUND_LOCK,
        breaks=Weakness(
            "two-holders",
            "A release that timed out arrives after the same client has taken the lock anew, "
            "and the token cannot tell the two holds apart.",
        ),
    ),
    Scenario(
        "lock-paused-holder",
        SINGLE,
        CounterWorkload(LockedCounter, "token lock around a read and a write of a counter"),
        faults=("pause",),
        claim=NO_LOST_UPDATE,
        breaks=Weakness(
            "lost-update",
            "A holder that is paused past its lease still writes. Only fencing can stop that.",
        ),
    ),
)
