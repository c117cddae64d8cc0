"""The bundled lock service."""

from collections.abc import Sequence

from msgspec.structs import replace

from redquake_chaos.scenarios.claims import NO_LOST_UPDATE
from redquake_chaos.scenarios.recipes.fenced_counter import FencedCounter
from redquake_chaos.scenarios.scenario import Claim, Scenario, Weakness
from redquake_chaos.scenarios.workloads.counter import CounterWorkload
from redquake_chaos.scenarios.workloads.lock_service import (
    LocalReadClient,
    LockServiceClient,
    LockServiceWorkload,
)
from redquake_checkers.judgement import Judgement
from redquake_checkers.lock_service import check_lock_service
from redquake_checkers.locks import check_locks
from redquake_core.history import Event
from redquake_worlds.systems.locks import FIVE_NODES, THREE_NODES, WITH_STORE


def _check(history: Sequence[Event]) -> Judgement:
    """It is valid only if both checks have something to say, and invalid if either says so."""
    holders, order = check_locks(history), check_lock_service(history)
    if findings := holders.findings + order.findings:
        return replace(order, verdict="invalid", findings=findings, reason=None)
    return holders if holders.verdict == "unknown" else order


_LINEARIZABLE_LOCK = Claim(
    "linearizable, one holder at a time, and the lock is always freed", _check
)
_NETWORK_AND_NODES = ("partition", "crash", "power-loss", "pause", "delay", "drop-reply")

SCENARIOS = (
    Scenario(
        "lock-service",
        THREE_NODES,
        LockServiceWorkload(LockServiceClient, "acquire, wait, release, sync read"),
        faults=(*_NETWORK_AND_NODES, "client-crash"),
        claim=_LINEARIZABLE_LOCK,
        other_sizes=(FIVE_NODES,),
    ),
    Scenario(
        "lock-service-fenced",
        WITH_STORE,
        CounterWorkload(FencedCounter, "fenced read and write of a counter"),
        faults=(*_NETWORK_AND_NODES, "clock-jump"),
        claim=NO_LOST_UPDATE,
    ),
    Scenario(
        "lock-service-local-read",
        THREE_NODES,
        LockServiceWorkload(LocalReadClient, "reads from a follower, without sync"),
        faults=("partition",),
        claim=_LINEARIZABLE_LOCK,
        breaks=Weakness(
            "not-linearizable",
            "A documented limit: a local read is one node's view, and that node may be cut off.",
        ),
    ),
)
