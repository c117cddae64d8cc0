"""Searches the version orders that reads leave open. The constraints are Cobra's and PolySI's.

1. A transaction is one event. Under snapshot isolation it is two: its start and its commit.
2. A blind write and the updates that build on it are a chain. Nothing can come inside a chain,
   so of two chains of one key, one is over, with all its readers, before the other begins.
3. We keep one sequence of events that fits every edge so far, and sweep it. Where two chains
   overlap we choose their order, and move events to fit. A sweep that ends is a legal execution.
4. A choice that closes a cycle reverses the latest choice that the cycle rests on. Choices that
   had no part in it stay (Ginsberg's dynamic backtracking).
5. Real time and process order are assumed, since they keep the search local. A cycle that rests on
   them alone rules out their level. Those that it used are dropped, and the search goes on.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from redquake_checkers.elle import levels
from redquake_checkers.elle.accesses import INITIAL, Accesses
from redquake_checkers.elle.graph import PROCESS, REALTIME
from redquake_checkers.limits import Limits
from redquake_checkers.operations import NEVER

READS = 0  # the cause of an edge that follows from the reads alone

# What an edge adds to a cycle's cost. The cheapest cycle rests on the least.
_COSTS = {READS: 1, PROCESS: 30, REALTIME: 100}
_CHOICE_COST = 10_000
_STEPS_BETWEEN_CHECKS = 5000


@dataclass(eq=False, slots=True)
class Chain:
    key: Hashable
    first: int  # the transactions that wrote its first and last versions
    last: int
    ends: Sequence[int]  # the starts of the last version's readers, or else its writer's


@dataclass(eq=False, slots=True)
class Order:
    """One chain precedes another: by choice, or because the reverse led to a conflict."""

    earlier: Chain
    later: Chain
    # The choices (from 1 up, in order) and the assumptions (below 0) that it rests on.
    support: frozenset[int]
    reverse: "Conflict | None" = None
    is_active: bool = False


class Link(NamedTuple):
    before: int
    after: int
    cause: int | Order


Conflict = list[Link]  # a cycle of events


class Search:
    def __init__(self, accesses: Accesses, limits: Limits, *, snapshots: bool) -> None:
        self.accesses = accesses
        self.conflicts: dict[int, Conflict] = {}  # the first for each level that is ruled out
        self.is_done = False
        self.snapshots = snapshots
        self.shift = int(snapshots)  # a start is `node << shift`, and its commit `shift` more
        self.level = levels.SNAPSHOT if snapshots else levels.REPEATABLE_READ
        self.updaters: dict[tuple[Hashable, int], int] = {}  # by key and the earlier writer
        self.steps = 0
        self._limits = limits
        self._size = size = len(accesses.transactions) << self.shift
        self._sequence: list[int] = []
        self._places = [-1] * size
        self._calls = [-1] * size
        self._returns = [NEVER] * size
        self._previous = [-1] * size  # in its process
        self._sources: list[list[int]] = [[] for _ in range(size)]
        self._ordered: dict[int, dict[Order, Sequence[int]]] = {}  # more sources, by their cause
        self._opens: list[tuple[tuple[Chain, list[Chain]], ...]] = [()] * size
        self._swept = 0
        self._choices: dict[int, Order] = {}
        self._numbers = count(1)
        self._dependents: defaultdict[int, list[Order]] = defaultdict(list)
        self._work = self._search()

    def run(self, steps: float, until: int = -1) -> None:
        """Go on for about so many steps, or until the level `until` is ruled out."""
        last_step = self.steps + steps
        while not self.is_done and self.steps < last_step and not self.rules_out(until):
            self._limits.check()
            self.is_done = next(self._work, True)

    @property
    def progress(self) -> int:
        """How many transactions the sweep has passed."""
        return self._swept >> self.shift

    def rules_out(self, level: int) -> bool:
        return any(broken <= level for broken in self.conflicts)

    def _search(self) -> Iterator[bool]:
        """Yields every few thousand steps, so that `run` can stop and resume it."""
        pause = _STEPS_BETWEEN_CHECKS
        for before, after in self._build():
            while conflict := self._move([before], after, READS):
                self._drop_assumptions(conflict, self._support(conflict))
                if self.level in self.conflicts:
                    return
            self._sources[after].append(before)
            if self.steps > pause:
                pause = self.steps + _STEPS_BETWEEN_CHECKS
                yield False
        while overlap := self._sweep():
            conflict = self._choose(*overlap)
            while conflict:
                self._limits.check()
                conflict = self._backtrack(conflict)
            if self.level in self.conflicts:
                return
            if self.steps > pause:
                pause = self.steps + _STEPS_BETWEEN_CHECKS
                yield False

    def _build(self) -> list[tuple[int, int]]:
        """Set up the events and the chains. Gives the edges that the first sequence violates."""
        shift, written, paced = self.shift, self.accesses.written, self._limits.paced
        updaters, places, sources = self.updaters, self._places, self._sources
        readers: defaultdict[tuple[Hashable, int], list[int]] = defaultdict(list)
        for node, found in paced(enumerate(self.accesses.found)):
            for version in found.items():
                readers[version].append(node << shift)
                if version[0] in written[node]:
                    updaters[version] = node
        nodes = self._place_by_time()
        violated = []
        for version, starts in paced(readers.items()):
            if version[1] != INITIAL:
                commit = (version[1] << shift) + shift
                for start in starts:
                    if places[commit] < places[start]:
                        sources[start].append(commit)
                    else:
                        violated.append((commit, start))
            if version in updaters:
                commit = (updaters[version] << shift) + shift
                for start in starts:
                    if places[start] < places[commit]:
                        sources[commit].append(start)
                    elif start != commit:
                        violated.append((start, commit))

        def chain_from(key: Hashable, first: int) -> Chain:
            version = key, first
            while version in updaters:
                version = key, updaters[version]
            last = version[1]
            ends = readers.get(version) or (() if last == INITIAL else (last << shift,))
            return Chain(key, first, last, ends)

        swept: dict[Hashable, list[Chain]] = {}  # each key's chains, as far as the sweep has come
        for node in paced(nodes):
            found = self.accesses.found[node]
            for key in written[node]:
                if key not in found:
                    if key not in swept:
                        swept[key] = [chain_from(key, INITIAL)]
                    self._opens[(node << shift) + shift] += ((chain_from(key, node), swept[key]),)
        return sorted(violated, key=lambda edge: places[edge[1]])

    def _place_by_time(self) -> list[int]:
        """Each as late as it can be. A crashed one that nobody read from is best left out."""
        transactions, shift = self.accesses.transactions, self.shift
        times = [transaction.ret for transaction in transactions]
        if crashed := {node for node, time in enumerate(times) if time == NEVER}:
            for node, found in self._limits.paced(enumerate(self.accesses.found)):
                if found:  # so it is known to have committed
                    times[node] = min(times[node], NEVER - 1)
                for writer in crashed.intersection(found.values()):
                    seen = min(times[writer], transactions[node].ret - 1)
                    times[writer] = max(seen, transactions[writer].call)
        nodes = [node for node, time in enumerate(times) if time != NEVER]
        last_of_process: dict[object, int] = {}
        for node in self._limits.paced(nodes):
            transaction, start = transactions[node], node << shift
            self._calls[start] = transaction.call
            self._returns[start + shift] = transaction.ret
            self._previous[start] = last_of_process.get(transaction.process, -1)
            if transaction.ret != NEVER:
                last_of_process[transaction.process] = start + shift
            if shift:
                self._sources[start + 1].append(start)
        nodes.sort(key=times.__getitem__)
        self._sequence = [2 * node + half for node in nodes for half in (0, 1)] if shift else nodes
        for place, event in enumerate(self._sequence):
            self._places[event] = place
        return nodes

    def _sweep(self) -> tuple[Chain, Chain] | None:
        """The next two chains that overlap."""
        sequence, places, opens, shift = self._sequence, self._places, self._opens, self.shift
        for place in range(self._swept, len(sequence)):
            if opened := opens[sequence[place]]:
                for chain, swept in opened:
                    earlier = swept[-1]
                    for end in earlier.ends:
                        if places[end] > place:
                            self._swept = place
                            return earlier, chain
                    if (
                        shift
                        and earlier.last != INITIAL
                        and places[2 * earlier.last + 1] > places[2 * chain.first]
                    ):
                        self._swept = place
                        return earlier, chain
                for chain, swept in opened:
                    swept.append(chain)
        return None

    def _choose(self, earlier: Chain, later: Chain) -> Conflict | None:
        if earlier.first == INITIAL:
            return self._impose(Order(earlier, later, frozenset()))
        place = self._places.__getitem__
        if max(map(place, later.ends)) < max(map(place, earlier.ends)):
            earlier, later = later, earlier
        number = next(self._numbers)
        self._choices[number] = order = Order(earlier, later, frozenset([number]))
        return self._impose(order)

    def _impose(self, order: Order) -> Conflict | None:
        start = order.later.first << self.shift
        edges = [(order.earlier.ends, start + self.shift)]
        if self.shift and order.earlier.last != INITIAL:
            edges.append(([2 * order.earlier.last + 1], start))
        order.is_active = True
        for sources, target in edges:
            if conflict := self._move(sources, target, order):
                self._retract(order)
                return conflict
            self._ordered.setdefault(target, {})[order] = sources
        for number in order.support:
            self._dependents[number].append(order)
        return None

    def _retract(self, order: Order) -> None:
        if order.is_active:
            order.is_active = False
            start = order.later.first << self.shift
            for target in (start, start + self.shift):
                self._ordered.get(target, {}).pop(order, None)

    def _backtrack(self, conflict: Conflict) -> Conflict | None:
        support = self._support(conflict)
        latest = max(support, default=0)
        if latest <= 0:
            self._drop_assumptions(conflict, support)
            return None
        choice = self._choices.pop(latest)
        for order in self._dependents.pop(latest, ()):
            self._retract(order)
        return self._impose(Order(choice.later, choice.earlier, support - {latest}, conflict))

    def _support(self, conflict: Conflict) -> frozenset[int]:
        """An event's call time is assumption `~event`, and its process order `~(size + event)`."""
        support: set[int] = set()
        for _, after, cause in conflict:
            if isinstance(cause, Order):
                support |= cause.support
            elif cause == REALTIME:
                support.add(~after)
            elif cause == PROCESS:
                support.add(~(self._size + after))
        return frozenset(support)

    def _drop_assumptions(self, conflict: Conflict, support: frozenset[int]) -> None:
        times = [number for number in support if ~number < self._size]
        level = levels.STRICT if times else levels.SESSION if support else self.level
        dropped = list(times or support)
        if dropped and level not in self.conflicts:
            # Stale reads are the usual cause, so drop this assumption for every read-only
            # transaction at once. The writers keep theirs, which keeps the search local.
            readers = [
                ~((node << self.shift) + (0 if times else self._size))
                for node, keys in enumerate(self.accesses.written)
                if not keys
            ]
            dropped = readers if support.intersection(readers) else readers + dropped
        self.conflicts.setdefault(level, conflict)
        for number in dropped:
            if times:
                self._calls[~number] = -1
            else:
                self._previous[~number - self._size] = -1
            for order in self._dependents.pop(number, ()):
                self._retract(order)

    def _move(self, sources: Sequence[int], target: int, cause: int | Order) -> Conflict | None:
        """Move the sources, and all that must precede them, to just before the target."""
        sequence, places, calls, returns = self._sequence, self._places, self._calls, self._returns
        low, high = places[target], max(map(places.__getitem__, sources))
        if high < low:
            return None
        self.steps += high - low + len(sources)
        wanted = set(sources)
        latest_call = -1
        moved, stayed = [], []
        for event in reversed(sequence[low : high + 1]):
            if event in wanted or returns[event] < latest_call:
                moved.append(event)
                wanted.update(self._sources[event])
                wanted.add(self._previous[event])
                if event in self._ordered:
                    wanted.update(*self._ordered[event].values())
                if calls[event] > latest_call:
                    latest_call = calls[event]
            else:
                stayed.append(event)
        if moved[-1] == target:
            return self._cheapest_cycle(moved, sources, cause)
        if self._swept > low:
            self.steps += self._swept - low
            for event in sequence[low : self._swept]:
                for _, swept in self._opens[event]:
                    swept.pop()
            self._swept = low
        sequence[low : high + 1] = events = (stayed + moved)[::-1]
        for place, event in enumerate(events, low):
            places[event] = place
        return None

    def _cheapest_cycle(
        self, events: list[int], sources: Sequence[int], cause: int | Order
    ) -> Conflict:
        """`events` are latest first. Each leads to a source, and the last is the target."""
        self.steps += 5 * len(events)
        target = events[-1]
        ways = dict.fromkeys(sources, (0, target, cause))  # the cost, next event and cause
        timed: list[tuple[int, int, int]] = []  # a Pareto front of cost and call, with events
        for event in events:
            returned = self._returns[event]
            for cost, call, after in timed:
                if returned < call and (event not in ways or cost < ways[event][0]):
                    ways[event] = cost, after, REALTIME
            cost, call = ways[event][0], self._calls[event]
            edges: list[tuple[int | Order, Sequence[int]]] = [
                (READS, self._sources[event]),
                (PROCESS, [self._previous[event]]),
                *self._ordered.get(event, {}).items(),
            ]
            for why, befores in edges:
                total = cost + _cost(why)
                for before in befores:
                    if before not in ways or total < ways[before][0]:
                        ways[before] = total, event, why
            cost += _COSTS[REALTIME]
            if not any(other[0] <= cost and other[1] >= call for other in timed):
                timed = [other for other in timed if other[0] < cost or other[1] > call]
                timed.append((cost, call, event))
        conflict = [Link(target, *ways[target][1:])]
        while (event := conflict[-1].after) != target:
            conflict.append(Link(event, *ways[event][1:]))
        return conflict


def _cost(cause: int | Order) -> int:
    if isinstance(cause, Order):
        return 2 + sum(_CHOICE_COST if n > 0 else _COSTS[REALTIME] for n in cause.support)
    return _COSTS[cause]
