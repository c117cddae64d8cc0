"""What both kinds of queue share: items, and the dequeues that took them or found none."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from operator import attrgetter

import msgspec

from redquake_checkers.limits import Limits
from redquake_checkers.operations import NEVER, Operation
from redquake_checkers.values import freeze, show
from redquake_checkers.witness import NOT_LINEARIZABLE, finding, listed, named
from redquake_core.check import CheckFinding
from redquake_core.text import counted

METHOD = "intervals"

_MAX_SHOWN = 3


class Item(msgspec.Struct, gc=False):
    """It is surely in the queue from the return of `enqueue` until `leaves`."""

    enqueue: Operation
    dequeue: Operation | None = None  # None if it is lost: no dequeue returned it
    leaves: int = NEVER  # the earliest that it can

    def __str__(self) -> str:
        return show(self.enqueue.value)


@dataclass
class Traffic:
    """A queue's history, item by item. `items` and `lost` mean something only if `is_unique`."""

    items: list[Item] = field(default_factory=list)  # in order of invocation
    lost: list[Item] = field(default_factory=list)  # in order of return
    empty: list[Operation] = field(default_factory=list)  # dequeues that found nothing
    crashed: list[Operation] = field(default_factory=list)  # dequeues that may have taken anything
    is_unique: bool = True
    impossible: CheckFinding | None = None  # a dequeue that no enqueue accounts for

    def give_crashed_dequeues(self, lost: list[Item]) -> None:
        """Let the crashed dequeues take these items, the first the first."""
        for number, item in enumerate(lost):
            item.leaves = self.crashed[number].call if number < len(self.crashed) else NEVER

    def why_still_there(self, item: Item, culprit: Operation) -> tuple[str, list[Operation]]:
        """A sentence and its operations, for an item that is in the way of `culprit`."""
        if item.dequeue is not None:
            return f"{item} stayed until {named(item.dequeue)} began.", [item.dequeue]
        if not self.crashed or self.crashed[0].call > culprit.ret:
            return f"No dequeue took {item}.", []
        in_time = [op for op in self.crashed if op.call < min(item.leaves, culprit.ret)]
        if not in_time:
            first = self.crashed[0]
            return f"No dequeue returned {item}, so it stayed until {named(first)} began.", [first]
        ahead = self.lost[: len(in_time)]
        sentence = (
            f"No dequeue returned {item}. The {counted(len(in_time), 'crashed dequeue')} that "
            f"began in time cannot have taken both it and {listed([str(each) for each in ahead])}, "
            "which none returned either."
        )
        return sentence, [*in_time[-_MAX_SHOWN:], *(each.enqueue for each in ahead[-_MAX_SHOWN:])]


def follow_items(operations: list[Operation], limits: Limits) -> Traffic:
    traffic = Traffic()
    by_value: dict[Hashable, Item] = {}
    dequeues = []
    for operation in limits.paced(operations):
        if operation.type == "fail":
            continue
        if operation.f == "enqueue":
            item = Item(operation)
            traffic.items.append(item)
            if by_value.setdefault(freeze(operation.value), item) is not item:
                traffic.is_unique = False
        elif operation.type == "info":
            traffic.crashed.append(operation)
        elif operation.value is None:
            traffic.empty.append(operation)
        else:
            dequeues.append(operation)
    accounted_for = traffic.is_unique
    for dequeue in limits.paced(dequeues if traffic.is_unique else []):
        taken = by_value.get(freeze(dequeue.value))
        if taken is None or taken.dequeue is not None or dequeue.ret < taken.enqueue.call:
            accounted_for = False
            break
        taken.dequeue = dequeue
        taken.leaves = max(dequeue.call, taken.enqueue.call)
    if not accounted_for:
        traffic.impossible = _unaccounted(operations, dequeues, limits)
    # A crashed enqueue whose item nobody saw is best taken never to have happened.
    traffic.items = [item for item in traffic.items if item.dequeue or item.enqueue.type == "ok"]
    traffic.lost = [item for item in traffic.items if item.dequeue is None]
    traffic.lost.sort(key=attrgetter("enqueue.ret"))
    return traffic


def _unaccounted(
    operations: list[Operation], dequeues: list[Operation], limits: Limits
) -> CheckFinding | None:
    """The first dequeue that returns a value more often than it had been enqueued."""
    enqueues: defaultdict[Hashable, list[Operation]] = defaultdict(list)
    taken: defaultdict[Hashable, list[Operation]] = defaultdict(list)
    for operation in limits.paced(operations):
        if operation.f == "enqueue" and operation.type != "fail":
            enqueues[freeze(operation.value)].append(operation)
    for dequeue in limits.paced(sorted(dequeues, key=attrgetter("ret"))):
        value = freeze(dequeue.value)
        supply, earlier = enqueues[value], taken[value]
        if len(earlier) < len(supply) and supply[len(earlier)].call < dequeue.ret:
            earlier.append(dequeue)
            continue
        tries = [op for op in operations if op.f == "enqueue" and freeze(op.value) == value]
        shown = [*tries[: len(earlier) + 1][-_MAX_SHOWN:], *earlier[-_MAX_SHOWN:]]
        sentences = [
            f"When {named(dequeue)} returned, {counted(len(earlier), 'enqueue')} of {show(value)} "
            "had begun, not counting any that failed."
        ]
        if earlier:
            sentences.append(f"{listed([named(op) for op in earlier])} had already taken it.")
        return finding(
            NOT_LINEARIZABLE,
            sentences,
            shown,
            culprit=dequeue,
            states=[f"a queue without {show(value)}"],
        )
    return None
