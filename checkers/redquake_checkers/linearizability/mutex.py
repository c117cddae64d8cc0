"""`mutex`: acquire and release. Anyone may release it, but only while it is held."""

from collections.abc import Sequence

from redquake_checkers.checker import Checker, Settings
from redquake_checkers.judgement import Judgement
from redquake_checkers.linearizability.decide import decide
from redquake_checkers.linearizability.machine import Action, Effect, Machine, State, Step
from redquake_checkers.operations import Operation
from redquake_core.text import counted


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
    judgement = decide(_Mutex(), steps, settings.limits)
    for finding in judgement.findings:
        culprit = next(step for step in steps if step.call == finding.culprit)
        finding.sentences += _tally(steps, culprit)
    return judgement


def _tally(steps: list[Step], culprit: Step) -> list[str]:
    """Where the counts alone are wrong, they are the plainest proof."""
    done = sum(step.action == culprit.action and step.ret <= culprit.ret for step in steps)
    begun = sum(step.action != culprit.action and step.call < culprit.ret for step in steps)
    ours, theirs = ("acquire", "release") if culprit.action else ("release", "acquire")
    if done <= begun + culprit.action:
        return []
    return [
        f"By its return, {counted(done, ours)} had succeeded, against {counted(begun, theirs)} "
        "that had begun, not counting any that failed."
    ]


_SHAPES: dict[str | None, None] = {"acquire": None, "release": None}

CHECKER = Checker(judge=_judge, shapes=_SHAPES, valueless=_SHAPES)
