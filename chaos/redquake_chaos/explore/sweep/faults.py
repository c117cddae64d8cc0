"""Lists the faults that can strike at a site, each with a cost: the higher, the less likely.

Durations lie on both sides of each lease and timeout. Of symmetric hosts, one stands for all.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement, pairwise
from typing import Any, NamedTuple

from redquake_chaos.execute.setup import Setup
from redquake_chaos.explore.sweep.points import CLIENT, Site, kind_of
from redquake_core.chaos import Settings
from redquake_core.steps import (
    DISK_SYNC,
    EVERY_NODE,
    MAX_DURATION_MS,
    OPERATOR,
    SHARED,
    ClientCrash,
    ClockJump,
    ConnectionFault,
    Crash,
    Delay,
    DropReply,
    Fault,
    GracefulStop,
    Partition,
    Pause,
    PowerLoss,
    Reset,
    Trigger,
)

LONG_TIMEOUT_MS = 5000  # also the guess at a timeout of a user's own

_SPLIT_AT = 9  # bytes: within a command's name


class Variant(NamedTuple):
    cost: float
    fault: Fault
    outlasts_lease_only: bool = False  # clients are to have a timeout that is longer still


class Variants:
    """For one scenario, in one world and of one size."""

    def __init__(self, setup: Setup, settings: Settings) -> None:
        self._setup = setup
        self._scenario = scenario = setup.scenario
        self._system = system = scenario.systems[settings.nodes]
        self._clients = scenario.client_hosts(settings)
        self._lease_ms = lease_ms = scenario.lease_ms or settings.lease_ms
        limits_ms = {lease_ms, LONG_TIMEOUT_MS if scenario.is_users_code else settings.timeout_ms}
        of_nodes = {
            int(value)
            for node in system.nodes
            for name, value in node.settings.items()
            if name.endswith(("timeout", "milliseconds"))
        }
        self._client_durations = self._around(limits_ms)
        self._node_durations = self._around(limits_ms | of_nodes)
        self._known: dict[Site, list[Variant]] = {}
        self._usual: dict[Site, list[Variant]] = {}

    def at(self, site: Site) -> list[Variant]:
        """The likeliest come first."""
        if site not in self._known:
            cheapest: dict[object, Variant] = {}
            for each in sorted(self._at(site), key=lambda each: each.cost):
                if each.fault.kind in self._setup.faults:
                    cheapest.setdefault(each[1:], each)
            self._known[site] = list(cheapest.values())
        return self._known[site]

    def with_usual_timeout(self, site: Site) -> list[Variant]:
        if site not in self._usual:
            self._usual[site] = [each for each in self.at(site) if not each.outlasts_lease_only]
        return self._usual[site]

    def _around(self, limits_ms: set[int]) -> list[tuple[float, int]]:
        """Costs and durations: below all limits, between each two, and beyond all."""
        limits = sorted(limits_ms)
        between = (min((low + high) // 2, low * 3) for low, high in pairwise(limits))
        durations = [max(limits[0] // 10, 1), *between, limits[-1] * 5 // 4 + 1]
        past_lease = min(each for each in durations if each > self._lease_ms)
        within_lease = max(each for each in durations if each < self._lease_ms or each == 1)
        costs = {durations[0]: 3, within_lease: 1.5, past_lease: 1}
        longest_ms = self._scenario.longest_fault_ms
        return [(costs.get(each, 4), min(each, longest_ms)) for each in durations]

    def _at(self, site: Site) -> Iterator[Variant]:
        if site.awaits_reply:
            return iter([Variant(1, Reset(host=site.sender))])
        if site.command is None:
            return self._at_moment(site)
        if site.command == DISK_SYNC:
            return self._at_sync(site.sender)
        if site.receiver == SHARED:  # no link carries it, so only its caller can be struck
            of_caller = (each for each in self._at_command(site) if each.fault.host == site.sender)
            return (each for each in of_caller if not isinstance(each.fault, ConnectionFault))
        return self._at_command(site)

    def _at_command(self, site: Site) -> Iterator[Variant]:
        sender, receiver = site.sender, site.receiver
        assert receiver is not None
        before = Trigger(when="before", command=site.command, peer=receiver)
        after = Trigger(when="after", command=site.command, peer=receiver)
        is_client = kind_of(sender, self._system) == CLIENT
        if is_client or not self._scenario.client_links_only:
            yield Variant(1.2, DropReply(host=sender, trigger=after, then="reset"))
            yield Variant(2, DropReply(host=sender, trigger=after, then="silence"))
            yield Variant(1.5, Reset(host=sender, trigger=before))
            yield Variant(4, Reset(host=sender, trigger=after))
            yield from self._lasting(1.2, Delay, [sender], trigger=before)
            yield from self._lasting(2.5, Delay, [sender], trigger=after)
            brief_ms = self._client_durations[0][1]
            split = Delay(host=sender, trigger=before, duration_ms=brief_ms, split_at=_SPLIT_AT)
            yield Variant(8, split)
            for duration_ms in site.stages_ahead_ms:
                duration_ms = min(duration_ms, self._scenario.longest_fault_ms)
                yield Variant(2, Delay(host=sender, trigger=before, duration_ms=duration_ms))
        if sender in self._scenario.worker_hosts:
            yield Variant(1.5, GracefulStop(host=sender, trigger=after))
        if is_client:
            yield Variant(0.5, ClientCrash(host=sender, trigger=before))
            yield Variant(2.5, ClientCrash(host=sender, trigger=after))
        elif sender != OPERATOR:
            yield from self._restarts(2, [sender], before)
            yield from self._restarts(2, [sender], after)
        if sender != OPERATOR:
            yield from self._lasting(1, Pause, [sender], trigger=before)
            yield from self._lasting(2.5, Pause, [sender], trigger=after)
            peers = () if is_client else (receiver,)
            yield from self._lasting(2, Partition, [sender], trigger=before, peers=peers)
            one_way = {"trigger": after, "peers": peers, "direction": "inbound"}
            yield from self._lasting(3, Partition, [sender], **one_way)
        # To its receiver, a command on its way is much the same as one about to be sent.
        arriving = Trigger(when="after", command=site.command, peer=sender)
        yield from self._restarts(2.5, [receiver], arriving)
        if is_client:
            yield from self._lasting(5, Pause, [receiver], trigger=arriving)
            yield from self._jumps(3, [receiver], arriving)

    def _at_sync(self, node: str) -> Iterator[Variant]:
        trigger = Trigger(command=DISK_SYNC)
        yield from self._restarts(1, [node], trigger)
        yield from self._lasting(5, Pause, [node], trigger=trigger)
        if len(alike := self._alike(node, self._system.roles)) > 1:
            yield from self._restarts(3, alike, trigger)

    def _at_moment(self, site: Site) -> Iterator[Variant]:
        other = [each for each in self._clients if each != site.sender][:1]
        for cost, client in zip((2.0, 4.0), (site.sender, *other), strict=False):
            yield Variant(cost, ClientCrash(host=client))
            if client in self._scenario.worker_hosts:
                yield Variant(cost, GracefulStop(host=client))
            yield Variant(cost, Reset(host=client))
            yield from self._lasting(cost * 1.5, Pause, [client])
            yield from self._lasting(cost * 1.5, Partition, [client])
        nodes = list(dict.fromkeys([*site.involved, *self._system.roles]))
        for cost, group in self._groups(nodes, site.involved):
            yield from self._restarts(cost, group)
            yield from self._jumps(cost, group)
            yield from self._lasting(cost * 2, Pause, group)
            if len(group) == 1 and not self._scenario.client_links_only:
                yield Variant(cost * 2, Reset(host=group[0]))
            if len(group) < len(nodes):
                yield from self._cuts(cost, group, nodes, site.sender)

    def _groups(
        self, nodes: Sequence[str], involved: Sequence[str]
    ) -> Iterator[tuple[float, list[str]]]:
        """One node of each kind, two, a bare minority and majority of each kind, and all."""
        system = self._system
        by_kind = {kind_of(node, system): node for node in reversed(nodes)}
        firsts = [node for node in nodes if node in by_kind.values()]
        leaders = {elected_role.roles[0] for elected_role in system.elected_roles}
        cost = {node: 1 if node in involved or node in leaders else 2 for node in nodes}
        for node in (*firsts, *(involved if len(involved) == 2 else ())):  # a move's two ends
            yield cost[node], [node]
        for one, other in combinations_with_replacement(firsts, 2):
            near = [each for each in self._alike(one, nodes) if each != one]
            seconds = [each for each in (*near, *nodes) if each != one]
            for second in seconds:
                if kind_of(second, system) == kind_of(other, system):
                    yield (1.5 if second in near else 3) * cost[one], [one, second]
                    break
        for node in firsts:
            alike = self._alike(node, nodes)
            yield 1.5 * cost[node], alike[: len(alike) // 2 + 1]
        if nodes:
            yield 3, list(nodes)

    def _alike(self, node: str, nodes: Sequence[str]) -> list[str]:
        """It, and those that can take its place."""
        system = self._system
        alike = next(
            (each.roles for each in system.elected_roles if node in each.roles),
            [each for each in nodes if kind_of(each, system) == kind_of(node, system)],
        )
        return [node, *(each for each in nodes if each in alike and each != node)]

    def _cuts(
        self, cost: float, side: list[str], nodes: Sequence[str], client: str
    ) -> Iterator[Variant]:
        others = tuple(node for node in nodes if node not in side)
        yield from self._lasting(cost, Partition, side, peers=(EVERY_NODE,))
        yield from self._lasting(cost * 3, Partition, [client], peers=tuple(side))
        yield from self._lasting(cost * 3, Partition, [*side, client])
        if len(side) == 1:
            yield from self._lasting(cost * 2, Partition, side)
            for direction in ("outbound", "inbound"):
                yield from self._lasting(cost * 4, Partition, side, direction=direction)
        if len(others) > 1:  # a bridge: one node still reaches both sides
            yield from self._lasting(cost * 5, Partition, side, peers=others[1:])

    def _lasting(
        self, cost: float, make: type[Pause | Partition | Delay], hosts: list[str], **fields: Any
    ) -> Iterator[Variant]:
        is_node = hosts[0] in self._system.roles
        if is_node and make is Pause and not self._setup.world.pauses_nodes:
            return
        for factor, duration_ms in self._node_durations if is_node else self._client_durations:
            fault = make(host=hosts[0], also=tuple(hosts[1:]), duration_ms=duration_ms, **fields)
            yield Variant(cost * factor, fault)
            is_between = self._lease_ms < duration_ms < LONG_TIMEOUT_MS
            if is_between and not is_node and not self._scenario.is_users_code:
                yield Variant(cost * factor * 1.2, fault, outlasts_lease_only=True)

    def _restarts(
        self, cost: float, nodes: list[str], trigger: Trigger | None = None
    ) -> Iterator[Variant]:
        """A quick one is likeliest to matter: nobody has noticed, and leases are still running."""
        for position, (factor, duration_ms) in enumerate(self._node_durations):
            for make in (Crash, PowerLoss):
                fault = make(
                    host=nodes[0], also=tuple(nodes[1:]), trigger=trigger, duration_ms=duration_ms
                )
                yield Variant(cost * (factor * 2 if position else 1), fault)

    def _jumps(
        self, cost: float, nodes: list[str], trigger: Trigger | None = None
    ) -> Iterator[Variant]:
        past_ms = min(self._lease_ms * 5 // 4, MAX_DURATION_MS)
        for factor, by_ms in ((1, past_ms), (3, past_ms // 2), (3, -past_ms), (4, MAX_DURATION_MS)):
            jump = ClockJump(host=nodes[0], also=tuple(nodes[1:]), trigger=trigger, by_ms=by_ms)
            yield Variant(cost * factor, jump)
