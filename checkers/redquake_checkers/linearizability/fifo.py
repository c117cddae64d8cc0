"""`queue`: first in, first out. A dequeue that returns nil found it empty.

With unique items, a history is linearizable unless an item leaves that never came, one overtakes
another, or a dequeue finds nothing while something is surely there (Henzinger, Sezgin and
Vafeiadis, 2013). Crashed dequeues do the most good by taking the lost items in order.
"""

from collections.abc import Iterator
from operator import attrgetter

from redquake_checkers.checker import Checker, Settings, Shape
from redquake_checkers.judgement import Judgement
from redquake_checkers.limits import Limits
from redquake_checkers.linearizability.cover import Cover
from redquake_checkers.linearizability.items import METHOD, Item, Traffic, follow_items
from redquake_checkers.linearizability.queue_search import Queue, possible_enqueues
from redquake_checkers.operations import NEVER, Operation
from redquake_checkers.witness import NOT_LINEARIZABLE, finding, named
from redquake_core.check import CheckFinding


class _Fifo(Queue):
    def front(self, now: int, items: tuple[int, ...]) -> Iterator[int]:
        first_return = NEVER
        for item in items:
            enqueue = self.enqueues[item]
            if enqueue.call > first_return:
                return
            first_return = min(first_return, enqueue.ret)
            yield item


def search_fifo(operations: list[Operation], limits: Limits) -> Judgement:
    return _Fifo(possible_enqueues(operations)).judge(operations, limits)


def _judge(operations: list[Operation], settings: Settings) -> Judgement:
    limits = settings.limits
    traffic = follow_items(operations, limits)
    if traffic.impossible is None and not traffic.is_unique:
        return search_fifo(operations, limits)
    traffic.give_crashed_dequeues(traffic.lost)
    found = traffic.impossible or _overtaking(traffic, limits) or _false_empty(traffic, limits)
    return Judgement.of([found] if found else [], METHOD)


def _overtaking(traffic: Traffic, limits: Limits) -> CheckFinding | None:
    waiting = sorted(traffic.items, key=attrgetter("enqueue.ret"), reverse=True)
    slowest = None  # of the items that are surely ahead, the one that leaves last
    for item in limits.paced(traffic.items):
        while waiting[-1].enqueue.ret < item.enqueue.call:
            ahead = waiting.pop()
            if slowest is None or ahead.leaves > slowest.leaves:
                slowest = ahead
        if slowest and item.dequeue and item.dequeue.ret < slowest.leaves:
            return _explain_overtaking(traffic, slowest, item, item.dequeue)
    return None


def _explain_overtaking(
    traffic: Traffic, ahead: Item, behind: Item, culprit: Operation
) -> CheckFinding:
    reason, evidence = traffic.why_still_there(ahead, culprit)
    sentences = [
        f"{named(ahead.enqueue)} returned before {named(behind.enqueue)} began, "
        f"so {ahead} is ahead of {behind}.",
        reason,
        f"So {named(culprit)} cannot be placed: {ahead} was still there when it returned.",
    ]
    return finding(
        NOT_LINEARIZABLE,
        sentences,
        [ahead.enqueue, behind.enqueue, *evidence],
        culprit=culprit,
        states=[f"a queue with {ahead} ahead of {behind}"],
    )


def _false_empty(traffic: Traffic, limits: Limits) -> CheckFinding | None:
    if not traffic.empty:
        return None
    cover = Cover(traffic)
    for item in limits.paced(traffic.items):
        cover.add(item)
    return cover.check_empty_dequeues()


CHECKER = Checker(
    judge=_judge,
    shapes={
        "enqueue": Shape(lambda value: value is not None, "an item (nil stands for none)"),
        "dequeue": None,
    },
    queries={"dequeue"},
)
