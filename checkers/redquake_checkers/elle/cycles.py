"""Finds the shortest cycle of each kind.

Whether a level is broken is decided exactly, by the components of the graph that the level allows.
Only the search for a shorter or differently named example is bounded.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from redquake_checkers.elle import levels
from redquake_checkers.elle.components import components
from redquake_checkers.elle.graph import ONWARD, PROCESS, REALTIME, RW, WR, WW, Edge, Graph

_EFFORT_PER_KIND = 100_000  # nodes visited


class Hop(NamedTuple):
    """From one transaction to another, through any hubs."""

    before: int
    after: int
    kind: int
    why: Any


class Cycle(NamedTuple):
    anomaly: str
    level: int  # the first that it breaks
    hops: list[Hop]

    def is_detour_of(self, other: "Cycle") -> bool:
        """Whether the other shows as much with only some of these transactions."""
        theirs = {hop.before for hop in other.hops}
        return other.level <= self.level and theirs < {hop.before for hop in self.hops}


class _Kind(NamedTuple):
    name: str
    level: int
    first_edge: int
    other_edges: int
    rw_apart: bool = False  # no two rw edges in a row


_G0 = _Kind("G0", levels.READ_UNCOMMITTED, WW, WW)
_G1C = _Kind("G1c", levels.READ_COMMITTED, WR, WW | WR)
_G_SINGLE = _Kind("G-single", levels.SNAPSHOT, RW, WW | WR, rw_apart=True)
_G_NONADJACENT = _Kind("G-nonadjacent", levels.SNAPSHOT, RW, WW | WR | RW, rw_apart=True)
_G2_ITEM = _Kind("G2-item", levels.REPEATABLE_READ, RW, WW | WR | RW)


def find_cycles(graph: Graph) -> Iterator[Cycle]:
    """Cycles of dependencies alone; then, among the rest, those that need process or real time."""
    nodes = graph.tangled()
    graph.add_order_edges(nodes)
    for orders in (0, PROCESS, PROCESS | REALTIME):
        knots = {state // 2 for state in _View(graph, nodes, WW | WR | RW | orders).component}
        if not knots:
            continue
        for kind in (_G0, _G1C, _G_SINGLE, _G_NONADJACENT, _G2_ITEM):
            allowed = kind.first_edge | kind.other_edges | orders
            view = _View(graph, knots, allowed, kind.rw_apart)
            yield from view.shortest_cycles(kind, kind.other_edges | orders)
        nodes -= {node for node in knots if node < len(graph.transactions)}


class _View:
    """Some of the edges among some nodes. A state is 2 * node, plus 1 if no rw edge may follow."""

    def __init__(self, graph: Graph, nodes: set[int], allowed: int, rw_apart: bool = False) -> None:
        self._graph = graph
        self._effort = 0
        self._moves: dict[int, list[tuple[int, Edge]]] = {}
        for node in graph.limits.paced(sorted(nodes)):
            edges = [e for e in graph.edges[node] if not e[1] & ~allowed and e[0] in nodes]
            self._moves[2 * node] = [(2 * e[0] + (rw_apart and e[1] & RW > 0), e) for e in edges]
            if rw_apart:
                after_rw = [(2 * e[0] + (e[1] == ONWARD), e) for e in edges if not e[1] & RW]
                self._moves[2 * node + 1] = after_rw
        successors = {
            state: [target for target, _ in moves]
            for state, moves in graph.limits.paced(self._moves.items())
        }
        self.component = components(successors, graph.limits)

    def shortest_cycles(self, kind: _Kind, allowed: int) -> Iterator[Cycle]:
        """Ever shorter cycles of this kind, and any others that turn up."""
        longest = len(self._moves)
        for start, target, edge in self._first_edges(kind):
            if walk := self._way_back(start, target, edge, allowed, longest):
                found_kind, cycle = _classify(self._hops(start // 2, walk))
                yield cycle
                if found_kind is kind:
                    longest = min(longest, len(cycle.hops) - 1)
            if longest < 2 or self._effort > _EFFORT_PER_KIND:
                return

    def _first_edges(self, kind: _Kind) -> list[tuple[int, int, Edge]]:
        """Edges that lie on a cycle. Those that point furthest into the past are the likeliest."""
        transactions = self._graph.transactions

        def reach(move: tuple[int, int, Edge]) -> int:
            start, target = move[0] // 2, move[1] // 2
            return transactions[target].ret - transactions[start].call if target < count else 0

        count = len(transactions)
        moves = [
            (start, target, edge)
            for start, number in self._graph.limits.paced(self.component.items())
            for target, edge in self._moves[start]
            if edge[1] & kind.first_edge and self.component.get(target) == number
        ]
        return sorted(moves, key=reach)

    def _way_back(
        self, goal: int, first: int, first_edge: Edge, allowed: int, longest: int
    ) -> list[Edge] | None:
        """Breadth first, where hubs count for nothing."""
        first_hub = 2 * len(self._graph.transactions)
        number = self.component[goal]
        came_by = {first: (goal, first_edge)}
        frontier = [first]
        for _ in range(longest - (first < first_hub)):
            following: list[int] = []
            for state in frontier:  # the list grows
                self._effort += 1
                if self._effort % 1024 == 0:
                    self._graph.limits.check()
                for target, edge in self._moves[state]:
                    if edge[1] & ~allowed or target in came_by:
                        continue
                    came_by[target] = state, edge
                    if target == goal:
                        return _walk_to(goal, came_by)
                    if self.component.get(target) == number:
                        (frontier if target >= first_hub else following).append(target)
            if not (frontier := following):
                break
        return None

    def _hops(self, node: int, walk: list[Edge]) -> list[Hop]:
        """A walk that passes a transaction twice is cut to the loop in between."""
        hops: list[Hop] = []
        arrivals: dict[int, int] = {}
        kind, why = ONWARD, None
        for target, edge_kind, edge_why in walk:
            kind |= edge_kind
            why = edge_why if why is None else why
            if target >= len(self._graph.transactions):
                continue
            hops.append(self._plainest(Hop(node, target, kind, why)))
            if target in arrivals:
                return hops[arrivals[target] :]
            arrivals[target] = len(hops)
            node, kind, why = target, ONWARD, None
        return hops

    def _plainest(self, hop: Hop) -> Hop:
        """A ww or wr edge between the same two makes a stronger case than any other."""
        for wanted in (WW, WR):
            for target, kind, why in self._graph.edges[hop.before]:
                if (target, kind) == (hop.after, wanted):
                    return Hop(hop.before, target, kind, why)
        return hop


def _walk_to(goal: int, came_by: dict[int, tuple[int, Edge]]) -> list[Edge]:
    state, edge = came_by[goal]
    walk = [edge]
    while state != goal:
        state, edge = came_by[state]
        walk.append(edge)
    return walk[::-1]


def _classify(hops: list[Hop]) -> tuple[_Kind, Cycle]:
    is_rw = [bool(hop.kind & RW) for hop in hops]
    if not any(is_rw):
        kind = _G1C if any(hop.kind & WR for hop in hops) else _G0
    elif sum(is_rw) == 1:
        kind = _G_SINGLE
    elif any(rw and is_rw[number - 1] for number, rw in enumerate(is_rw)):
        kind = _G2_ITEM
    else:
        kind = _G_NONADJACENT
    first = hops.index(min(hops, key=lambda hop: hop.before))
    hops = hops[first:] + hops[:first]
    if any(hop.kind & REALTIME for hop in hops):
        return kind, Cycle(f"{kind.name}-realtime", levels.STRICT, hops)
    if any(hop.kind & PROCESS for hop in hops):
        return kind, Cycle(f"{kind.name}-process", levels.SESSION, hops)
    return kind, Cycle(kind.name, kind.level, hops)
