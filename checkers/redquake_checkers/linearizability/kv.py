"""`kv`: get, put and append, on strings. A missing key reads as "" or as nil."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from redquake_checkers.checker import ANYTHING, Checker, Settings, Shape
from redquake_checkers.entry import BadHistory
from redquake_checkers.judgement import Judgement
from redquake_checkers.linearizability.access import NOTHING, Access
from redquake_checkers.linearizability.decide import decide
from redquake_checkers.linearizability.machine import Action, Effect, Machine, State, Step
from redquake_checkers.linearizability.register import judge_register
from redquake_checkers.operations import Operation
from redquake_checkers.values import freeze, show

_EFFECTS = {"get": Effect.READ, "put": Effect.OVERWRITE, "append": Effect.UPDATE}


@dataclass(frozen=True, slots=True)
class _Unread:
    """Any text that no get's result starts with. All are alike until the next put."""

    example: str = field(compare=False)


class _Text(Machine):
    def __init__(self, initial: str, results: set[str]) -> None:
        self._results = sorted(results)
        self.initial = self._state(initial)

    def _state(self, text: str) -> str | _Unread:
        at = bisect_left(self._results, text)
        is_read = at < len(self._results) and self._results[at].startswith(text)
        return text if is_read else _Unread(text)

    def step(self, state: State, action: Action) -> Sequence[State]:
        f, text = action
        if f == "get":
            return (state,) if state == text else ()
        if f == "put":
            return (self._state(text),)
        return (state if isinstance(state, _Unread) else self._state(state + text),)

    def sure_outcome(self, action: Action) -> Sequence[State]:
        f, text = action
        return () if f == "append" else (self._state(text),)

    def is_dead_end(self, state: State) -> bool:
        return isinstance(state, _Unread)

    def describe(self, state: State) -> str:
        if isinstance(state, _Unread):
            return f"text that no get saw, such as one starting {show(state.example)}"
        return show(state)


def _or_empty(value: Any) -> Any:
    return "" if value is None else value


def _judge(operations: list[Operation], settings: Settings) -> Judgement:
    initial, limits = _or_empty(settings.initial), settings.limits
    operations = [op for op in operations if op.type == "ok" or op.f != "get"]
    if not any(operation.f == "append" for operation in operations):
        accesses = [_access(operation) for operation in limits.paced(operations)]
        return judge_register(accesses, freeze(initial), limits)
    steps = []
    for operation in limits.paced(operations):
        text = _or_empty(operation.value)
        if not isinstance(text, str) or not isinstance(initial, str):
            cause = "on a key with appends, every value and the initial one must be strings"
            raise BadHistory(operation.value_line, cause)
        if operation.type != "fail":
            steps.append(Step.of(operation, (operation.f, text), _EFFECTS[str(operation.f)]))
    results = {step.action[1] for step in steps if step.effect is Effect.READ}
    return decide(_Text(initial, results), steps, limits)


def _access(operation: Operation) -> Access:
    value = freeze(_or_empty(operation.value))
    return (operation, value, NOTHING) if operation.f == "get" else (operation, NOTHING, value)


CHECKER = Checker(
    judge=_judge,
    shapes={
        "get": None,
        "put": None,
        "append": Shape(lambda value: isinstance(value, str), "a string"),
    },
    queries={"get"},
    initial=ANYTHING,
)
