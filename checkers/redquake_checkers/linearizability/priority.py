"""`priority-queue`: the smallest priority leaves first, and equal ones in any order.

With unique items, a history is linearizable if each dequeue has a moment when nothing smaller is
surely there (Lee and Mathur, 2025). Crashed dequeues add a choice: which lost items they took.
If even the kindest reading fails, or a likely choice works, that settles it; else we search.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

from redquake_checkers.checker import Checker, Settings, Shape
from redquake_checkers.judgement import Judgement
from redquake_checkers.limits import Limits
from redquake_checkers.linearizability.cover import Cover
from redquake_checkers.linearizability.items import METHOD, Item, Traffic, follow_items
from redquake_checkers.linearizability.queue_search import Queue, possible_enqueues
from redquake_checkers.operations import NEVER, Operation
from redquake_checkers.values import is_number, is_pair
from redquake_checkers.witness import NOT_LINEARIZABLE, finding, listed, named
from redquake_core.check import CheckFinding
from redquake_core.text import counted

_MAX_SHOWN = 4

Moments = dict[int, int]  # for each dequeue, by its call: the first moment that is free for it


def _priority(enqueue: Operation) -> Any:
    return enqueue.value[0] if is_pair(enqueue.value) else enqueue.value


class _ByPriority(Queue):
    def front(self, now: int, items: tuple[int, ...]) -> Iterator[int]:
        least_sure = None
        for item in items:
            enqueue = self.enqueues[item]
            if least_sure is not None and _priority(enqueue) > least_sure:
                return
            if enqueue.ret <= now:
                least_sure = _priority(enqueue)
            yield item


def search_priority(operations: list[Operation], limits: Limits) -> Judgement:
    enqueues = sorted(possible_enqueues(operations), key=_priority)
    return _ByPriority(enqueues).judge(operations, limits)


def _judge(operations: list[Operation], settings: Settings) -> Judgement:
    traffic = follow_items(operations, settings.limits)
    if traffic.impossible:
        return Judgement.of([traffic.impossible], METHOD)
    direct = _Ranking(traffic, settings.limits).judge() if traffic.is_unique else None
    return direct or search_priority(operations, settings.limits)


class _Ranking:
    def __init__(self, traffic: Traffic, limits: Limits) -> None:
        def priority(item: Item) -> Any:
            return _priority(item.enqueue)

        self._traffic = traffic
        self._limits = limits
        ranked = groupby(sorted(traffic.items, key=priority), priority)
        self._ranks = list(limits.paced(list(equals) for _, equals in ranked))

    def judge(self) -> Judgement | None:
        traffic = self._traffic
        # The kindest reading: the first crashed dequeue takes every lost item.
        for item in traffic.lost if traffic.crashed else ():
            item.leaves = traffic.crashed[0].call
        moments = self._place_dequeues()
        if isinstance(moments, CheckFinding):
            return Judgement.of([moments], METHOD)
        if not (traffic.lost and traffic.crashed):
            return Judgement.of([], METHOD)
        due = self._deadlines(moments, lambda dequeue: dequeue.ret)
        if shortage := self._shortage(due):
            return Judgement.of([shortage], METHOD)
        if self._works(due) or self._works(self._deadlines(moments, lambda op: moments[op.call])):
            return Judgement.of([], METHOD)
        return None

    def _works(self, due: list[tuple[Item, Operation | None]]) -> bool:
        self._traffic.give_crashed_dequeues([item for item, _ in due])
        return not isinstance(self._place_dequeues(), CheckFinding)

    def _place_dequeues(self) -> Moments | CheckFinding:
        cover = Cover(self._traffic)
        moments = {}
        for equals in self._limits.paced(self._ranks):
            for item in equals:
                if item.dequeue is not None:
                    moment = moments[item.dequeue.call] = cover.first_free(item.leaves)
                    if moment > item.dequeue.ret:
                        return cover.explain(item.dequeue, item.leaves, [item.enqueue])
            for item in equals:
                cover.add(item)
        moments.update((op.call, cover.first_free(op.call)) for op in self._traffic.empty)
        return cover.check_empty_dequeues() or moments

    def _deadlines(
        self, moments: Moments, time_of: Callable[[Operation], int]
    ) -> list[tuple[Item, Operation | None]]:
        """Each lost item with the first dequeue that it is in the way of, the most urgent first."""
        arrivals = [item.enqueue.ret for item in self._traffic.lost]
        # A Fenwick tree: the first dequeue among those that come after so many arrivals, or more.
        tree: list[tuple[int, Operation | None]] = [(NEVER, None)] * (len(arrivals) + 1)

        def add(dequeue: Operation) -> None:
            node, time = bisect_left(arrivals, moments[dequeue.call]), time_of(dequeue)
            while node:
                if time < tree[node][0]:
                    tree[node] = time, dequeue
                node &= node - 1

        def first_after(item: Item) -> tuple[int, Operation | None]:
            node, first = bisect_left(arrivals, item.enqueue.ret) + 1, tree[0]
            while node < len(tree):
                if tree[node][0] < first[0]:
                    first = tree[node]
                node += node & -node
            return first

        due = []
        for dequeue in self._limits.paced(self._traffic.empty):
            add(dequeue)
        for equals in self._limits.paced(self._ranks[::-1]):
            due += [(*first_after(item), item) for item in equals if item.dequeue is None]
            for item in equals:
                if item.dequeue is not None:
                    add(item.dequeue)
        due.sort(key=lambda entry: (entry[0], entry[2].enqueue.ret))
        return [(item, dequeue) for _, dequeue, item in due]

    def _shortage(self, due: list[tuple[Item, Operation | None]]) -> CheckFinding | None:
        """More lost items must be gone by some return than crashed dequeues have begun."""
        crashed = self._traffic.crashed
        for number, (item, culprit) in enumerate(due):
            if culprit is None or (number < len(crashed) and crashed[number].call < culprit.ret):
                continue
            shown = [(each, op) for each, op in due[: number + 1][-_MAX_SHOWN:] if op]
            sentences = [f"{each} must have left before {named(op)}." for each, op in shown]
            sentences.append(
                f"No dequeue returned {listed([str(each) for each, _ in due[: number + 1]])}, and "
                f"only {counted(number, 'crashed dequeue')} had begun when {culprit} returned."
            )
            operations = [op for each, dequeue in shown for op in (each.enqueue, dequeue)]
            return finding(
                NOT_LINEARIZABLE,
                sentences,
                [*operations, *crashed[:number][-_MAX_SHOWN:]],
                culprit=culprit,
                states=[f"a queue holding {item}"],
            )
        return None


def _is_item(value: Any) -> bool:
    return is_number(value[0] if is_pair(value) else value)


CHECKER = Checker(
    judge=_judge,
    shapes={"enqueue": Shape(_is_item, "a number, or [number item]"), "dequeue": None},
    queries={"dequeue"},
)
