"""`cas-register`: read, write, and compare-and-set."""

from collections.abc import Hashable, Sequence

from redquake_checkers.checker import ANYTHING, Checker, Settings, Shape
from redquake_checkers.judgement import Judgement
from redquake_checkers.limits import Limits
from redquake_checkers.linearizability.access import NOTHING, Access
from redquake_checkers.linearizability.decide import decide
from redquake_checkers.linearizability.machine import Action, Effect, Machine, State, Step
from redquake_checkers.linearizability.stale import refute_by_stale_read
from redquake_checkers.linearizability.zones import judge_by_zones
from redquake_checkers.operations import Operation
from redquake_checkers.values import freeze, is_pair


class _Register(Machine):
    finite = True

    def __init__(self, initial: Hashable) -> None:
        self.initial = initial

    def step(self, state: State, action: Action) -> Sequence[State]:
        found, left = action
        if found is NOTHING or found == state:
            return (state if left is NOTHING else left,)
        return ()

    def sure_outcome(self, action: Action) -> Sequence[State]:
        found, left = action
        return (found if left is NOTHING else left,)


def judge_register(accesses: list[Access], initial: Hashable, limits: Limits) -> Judgement:
    """`accesses` has no reads but those that succeeded. Failed writes serve to explain."""
    return (
        judge_by_zones(accesses, initial, limits)
        or refute_by_stale_read(accesses, initial, limits)
        or search_register(accesses, initial, limits)
    )


def search_register(accesses: list[Access], initial: Hashable, limits: Limits) -> Judgement:
    wanted = {found for operation, found, _ in accesses if operation.type != "fail"}
    steps = [
        Step.of(operation, (found, left), _effect(found, left))
        for operation, found, left in limits.paced(accesses)
        if operation.type == "ok" or (operation.type == "info" and left in wanted)
    ]
    return decide(_Register(initial), steps, limits)


def _effect(found: Hashable, left: Hashable) -> Effect:
    if left is NOTHING:
        return Effect.READ
    return Effect.OVERWRITE if found is NOTHING else Effect.CHANGE


def _judge(operations: list[Operation], settings: Settings) -> Judgement:
    accesses: list[Access] = []
    for operation in settings.limits.paced(operations):
        found: Hashable = NOTHING
        left: Hashable = NOTHING
        if operation.f == "read":
            found = freeze(operation.value)
        elif operation.f == "write":
            left = freeze(operation.value)
        else:
            found, left = freeze(operation.value[0]), freeze(operation.value[1])
            if found == left:
                left = NOTHING
        if left is not NOTHING or operation.type == "ok":
            accesses.append((operation, found, left))
    return judge_register(accesses, freeze(settings.initial), settings.limits)


CHECKER = Checker(
    judge=_judge,
    shapes={"read": None, "write": None, "cas": Shape(is_pair, "[old new]")},
    queries={"read"},
    observers={"cas"},
    initial=ANYTHING,
)
