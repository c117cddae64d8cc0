"""The faults that every stack of a user's is given, one at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

from redquake_chaos.execute.schedule import Timed, with_gaps
from redquake_chaos.scenarios.scenario import Scenario
from redquake_chaos.scenarios.workloads import name_of
from redquake_core.chaos import ChaosStory, Settings
from redquake_core.steps import Crash, LastingFault, Operation, Partition, Pause, Reset, client_name
from redquake_worlds.systems import System
from redquake_worlds.systems.sharded import CLUSTER, PROXY

AT_ONCE_MS = 10

_WITHOUT_FAILOVER_MS = 2000
_PAST_FAILOVER_MS = 3000  # for proxies and clients to find the new primary, and use it
_RECONNECTS_MS = (2000, 1000)  # before the fault ends; a proxy may choose the old primary once
_BEFORE_MS = 300
_TURN_MS = 50
_LEASE_MS = 5000  # so that a lock outlasts a restart
_TIMEOUT_MS = 1000


@dataclass(frozen=True)
class PlannedFault:
    title: str
    fault: Partition | Crash | Pause


def outlasting_ms(failover_ms: int | None) -> int:
    return _WITHOUT_FAILOVER_MS if not failover_ms else failover_ms * 5 // 4 + _PAST_FAILOVER_MS


def primaries_of(system: System) -> list[str]:
    """By role, where they have one. In a cluster, in the order of their slots."""
    servers = [node for node in system.nodes if node.program in ("server", CLUSTER)]
    firsts = [shard.nodes[0] for shard in system.shards]
    firsts = firsts or [node.name for node in servers if node.follows is None][:1]
    elected = ((name, system.elected_role_of(name)) for name in firsts or system.names[:1])
    return [name if role is None else role.roles[0] for name, role in elected]


def planned_faults(system: System, primary: str, duration_ms: int) -> Iterator[PlannedFault]:
    """Those likeliest to lose writes come first."""
    proxies = system.running(PROXY)
    if peers := tuple(role for role in system.roles if role not in (primary, *proxies)):
        cut = Partition(host=primary, peers=peers, duration_ms=duration_ms)
        yield PlannedFault("The primary is cut off from its peers, but not from clients", cut)
    brief = Crash(host=primary, duration_ms=AT_ONCE_MS)
    yield PlannedFault("The primary crashes, and restarts at once", brief)
    if system.elected_roles:
        long = Crash(host=primary, duration_ms=duration_ms)
        yield PlannedFault("The primary crashes, and stays down", long)
    yield PlannedFault("The primary is paused", Pause(host=primary, duration_ms=duration_ms))
    if system.entry in proxies and system.entry != primary:
        front = Crash(host=system.entry, duration_ms=AT_ONCE_MS)
        yield PlannedFault("The proxy crashes, and restarts at once", front)


def planned_stories(scenario: Scenario, duration_ms: int, seed: int) -> list[ChaosStory]:
    """One for each fault. Which shard has the clients' keys is not known, so each gets them."""
    system = scenario.system
    settings = Settings(clients=scenario.clients, lease_ms=_LEASE_MS, timeout_ms=_TIMEOUT_MS)
    duration_ms = min(duration_ms, scenario.longest_fault_ms)
    by_primary = [planned_faults(system, each, duration_ms) for each in primaries_of(system)]
    faults = dict.fromkeys(each.fault for alike in zip(*by_primary, strict=True) for each in alike)
    return [
        ChaosStory(
            scenario=scenario.name,
            seed=seed,
            settings=settings,
            steps=with_gaps(_steps_around(fault, scenario)),
        )
        for fault in faults
    ]


def _steps_around(fault: LastingFault, scenario: Scenario) -> Iterator[Timed]:
    """Few enough to read, as they are not shrunk. A workload's first operation takes or writes."""

    first = scenario.workload.operations[0]

    def each_client(at_ms: int, operation: str = first) -> Iterator[Timed]:
        for client in range(scenario.clients):
            yield at_ms + client * _TURN_MS, Operation(client=client, do=operation)

    began_ms = scenario.clients * _TURN_MS + _BEFORE_MS
    over_ms = began_ms + fault.duration_ms
    yield from each_client(0)
    yield began_ms, fault
    if isinstance(fault, Partition):
        yield from each_client(began_ms + _TURN_MS)
    if scenario.system.elected_roles and fault.duration_ms > _PAST_FAILOVER_MS:
        # A client keeps the old primary until it connects anew, as a new process would.
        for left_ms in _RECONNECTS_MS:
            yield over_ms - left_ms, Reset(host=client_name(scenario.clients - 1))
            yield from each_client(over_ms - left_ms + _TURN_MS)
    one_of_each = {name_of(each): each for each in reversed(scenario.workload.operations)}
    in_order = sorted(one_of_each.values(), key=scenario.workload.operations.index)
    for turn, operation in enumerate(in_order * 2, 1):  # twice, as a restart may be slow
        yield from each_client(over_ms + turn * _TIMEOUT_MS, operation)
