"""`mutex`: acquire and release. Anyone may release it, but only while it is held."""

from collections.abc import Sequence

from redquake_checkers.checker import Checker, Settings
from redquake_checkers.judgement import Judgement
from redquake_checkers.linearizability.decide import decide
from redquake_checkers.linearizability.machine import Action, Effect, Machine, State, Step
from redquake_checkers.operations import Operation


class _Mutex(Machine):
    """The state is whether it is held, and an action is the state that it leaves."""

    initial = False
    finite = True

    def step(self, state: State, action: Action) -> Sequence[State]:
        return () if state == action else (action,)

    def sure_outcome(self, action: Action) -> Sequence[State]:
        return (action,)

    def describe(self, state: State) -> str:
        return "a held lock" if state else "a free lock"


def _judge(operations: list[Operation], settings: Settings) -> Judgement:
    steps = [
        Step.of(operation, operation.f == "acquire", Effect.CHANGE)
        for operation in settings.limits.paced(operations)
        if operation.type != "fail"
    ]
    return decide(_Mutex(), steps, settings.limits)


CHECKER = Checker(judge=_judge, shapes={"acquire": None, "release": None})
