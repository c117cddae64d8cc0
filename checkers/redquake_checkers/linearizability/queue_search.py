"""Both kinds of queue, for the search.

The search never orders enqueues. An item enters when its enqueue begins, and is sure to be there
once that returns; a dequeue may take any item that no other is sure to be ahead of.
"""

from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Hashable, Iterator, Sequence
from operator import attrgetter

from redquake_checkers.judgement import Judgement
from redquake_checkers.limits import Limits
from redquake_checkers.linearizability.decide import decide
from redquake_checkers.linearizability.machine import Action, Effect, Machine, State, Step
from redquake_checkers.operations import NEVER, Operation
from redquake_checkers.values import freeze, show

_ENTER, _SETTLE, _TAKE, _TAKE_ANY, _FIND_NONE = range(5)


class Queue(Machine):
    """The state is the latest return of an enqueue, and the sorted numbers of the items."""

    initial = (-1, ())

    def __init__(self, enqueues: list[Operation]) -> None:
        """An item's number is its place in `enqueues`, where those that leave first come first."""
        self.enqueues = enqueues
        self._values = [freeze(enqueue.value) for enqueue in enqueues]

    @abstractmethod
    def front(self, now: int, items: tuple[int, ...]) -> Iterator[int]:
        """The items that may leave next."""

    def step(self, state: State, action: Action) -> Sequence[State]:
        now, items = state
        verb, argument = action
        if verb == _ENTER:
            at = bisect_left(items, argument)
            return ((now, (*items[:at], argument, *items[at:])),)
        if verb == _SETTLE:
            return ((argument, items),)
        if verb == _FIND_NONE:
            return () if any(self.enqueues[item].ret <= now for item in items) else (state,)
        # Of equal items, the one whose enqueue returns first is the most in the way.
        choices: dict[Hashable, int] = {}
        for item in sorted(self.front(now, items), key=lambda item: self.enqueues[item].ret):
            if verb == _TAKE_ANY or self._values[item] == argument:
                choices.setdefault(self._values[item], item)
        places = (bisect_left(items, item) for item in choices.values())
        return [(now, items[:at] + items[at + 1 :]) for at in places]

    def describe(self, state: State) -> str:
        now, items = state
        sure = [self._values[item] for item in items if self.enqueues[item].ret <= now]
        return f"a queue holding {show(sure)}" if sure else "an empty queue"

    def judge(self, operations: list[Operation], limits: Limits) -> Judgement:
        steps = []
        for number, enqueue in limits.paced(enumerate(self.enqueues)):
            call, ret = enqueue.call, enqueue.ret
            steps.append(Step((_ENTER, number), Effect.CHANGE, call, call, enqueue))
            if ret != NEVER:
                steps.append(Step((_SETTLE, ret), Effect.CHANGE, ret, ret, enqueue))
        for operation in limits.paced(operations):
            if operation.f != "dequeue" or operation.type == "fail":
                continue
            if operation.type == "info":
                steps.append(Step.of(operation, (_TAKE_ANY, None), Effect.CHANGE))
            elif operation.value is None:
                steps.append(Step.of(operation, (_FIND_NONE, None), Effect.READ))
            else:
                steps.append(Step.of(operation, (_TAKE, freeze(operation.value)), Effect.CHANGE))
        return decide(self, sorted(steps, key=attrgetter("call")), limits)


def possible_enqueues(operations: list[Operation]) -> list[Operation]:
    """Those that succeeded, and the crashed ones whose value some dequeue returned."""
    returned = {freeze(op.value) for op in operations if op.f == "dequeue" and op.type == "ok"}
    return [
        op
        for op in operations
        if op.f == "enqueue"
        and (op.type == "ok" or (op.type == "info" and freeze(op.value) in returned))
    ]
