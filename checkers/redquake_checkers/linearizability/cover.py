"""The moments at which a dequeue cannot happen, because some item is surely in its way."""

from bisect import bisect_left
from collections.abc import Iterable
from operator import attrgetter

from redquake_checkers.linearizability.items import Item, Traffic
from redquake_checkers.operations import NEVER, Operation
from redquake_checkers.witness import NOT_LINEARIZABLE, finding, named
from redquake_core.check import CheckFinding
from redquake_core.text import counted

_MAX_ITEMS_SHOWN = 4


class Cover:
    """A moment is just after an index. Only those when something may first leave can matter."""

    def __init__(self, traffic: Traffic) -> None:
        self._traffic = traffic
        leaving = {item.leaves for item in traffic.items}
        self._moments = sorted(leaving.union((op.call for op in traffic.empty), [NEVER]))
        self._next_free = list(range(len(self._moments)))
        self._items: list[Item] = []

    def _free_from(self, number: int) -> int:
        next_free = self._next_free
        while (later := next_free[number]) != number:
            next_free[number] = next_free[later]
            number = next_free[later]
        return number

    def add(self, item: Item) -> None:
        self._items.append(item)
        number = self._free_from(bisect_left(self._moments, item.enqueue.ret))
        while self._moments[number] < item.leaves:
            self._next_free[number] = number + 1
            number = self._free_from(number + 1)

    def first_free(self, start: int) -> int:
        return self._moments[self._free_from(bisect_left(self._moments, start))]

    def explain(self, culprit: Operation, start: int, own: Iterable[Operation]) -> CheckFinding:
        """For a dequeue that has no free moment from `start` until its return."""
        blockers = self._fewest_covering(start, culprit.ret)
        claim = "nothing" if culprit.value is None else "nothing smaller"
        sentences = [f"{named(culprit)} needs a moment when the queue holds {claim}."]
        operations = list(own)
        for item in blockers[:_MAX_ITEMS_SHOWN]:
            reason, evidence = self._traffic.why_still_there(item, culprit)
            sentences.append(f"{item} was there once {named(item.enqueue)} returned. {reason}")
            operations += [item.enqueue, *evidence]
        if (more := len(blockers) - _MAX_ITEMS_SHOWN) > 0:
            sentences.append(f"The same goes for {counted(more, 'more item')}.")
        sentences.append(f"That leaves no such moment before {culprit} returned.")
        states = [f"a queue holding {item}" for item in blockers[:_MAX_ITEMS_SHOWN]]
        return finding(NOT_LINEARIZABLE, sentences, operations, culprit=culprit, states=states)

    def _fewest_covering(self, start: int, end: int) -> list[Item]:
        waiting = sorted(self._items, key=attrgetter("enqueue.ret"), reverse=True)
        chosen = []
        while start < end:
            arrived = []
            while waiting and waiting[-1].enqueue.ret < start:
                arrived.append(waiting.pop())
            chosen.append(max(arrived, key=attrgetter("leaves")))
            start = chosen[-1].leaves
        return chosen

    def check_empty_dequeues(self) -> CheckFinding | None:
        """Once every item is added."""
        for dequeue in self._traffic.empty:
            if self.first_free(dequeue.call) > dequeue.ret:
                return self.explain(dequeue, dequeue.call, ())
        return None
