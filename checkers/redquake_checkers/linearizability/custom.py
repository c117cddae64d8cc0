"""A user's own model: an initial state and a step function."""

import copy
import inspect
import traceback
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import partial
from typing import Any, cast

from redquake_checkers.checker import ANYTHING, Checker, Settings
from redquake_checkers.entry import BadHistory
from redquake_checkers.judgement import Judgement
from redquake_checkers.limits import LimitReached, Limits
from redquake_checkers.linearizability.decide import decide
from redquake_checkers.linearizability.machine import Action, Effect, Machine, State, Step
from redquake_checkers.operations import Operation
from redquake_checkers.values import SELF_FROZEN, freeze, keyword, show


@dataclass(frozen=True, slots=True)
class Call:
    """An operation, as a step function sees it. Those that failed never reach it."""

    f: str | None
    input: Any  # the invocation's value
    output: Any  # the completion's value; None if it crashed
    crashed: bool  # then any result is possible: say what it does if it takes effect
    process: int | str | None
    key: Any


@dataclass(frozen=True)
class Model:
    """`step(state, call)` lists, or yields, the states that may follow: none if it is illegal.

    `operations`, if given, are the only ones known. Naming those that never change the state in
    `reads` makes the search much faster.
    """

    initial: Any
    step: Callable[[Any, Call], Iterable[Any] | None]
    operations: Collection[str] | None = None
    reads: Collection[str] = ()


@dataclass(frozen=True, slots=True)
class _Keyed:
    """A user's object, compared and hashed by a stand-in."""

    identity: Hashable
    content: Any = field(compare=False)


def _fingerprint(state: Any) -> Hashable:
    """Equal only for states that no step could tell apart, even by the order of a dict."""
    if type(state) in SELF_FROZEN or isinstance(state, bool | float):
        return freeze(state)
    if isinstance(state, set | frozenset):
        return frozenset(map(_fingerprint, state))
    if isinstance(state, dict):
        return "dict", _fingerprint(list(state.items()))
    if isinstance(state, list | tuple | Iterator):
        return type(state).__name__, *map(_fingerprint, state)
    if isinstance(state, type | Enum) or inspect.isroutine(state):
        return cast(Hashable, state)
    return _fingerprint(state.__reduce_ex__(4))  # what `copy` would rebuild it from


def describe_error(error: BaseException) -> str:
    """An error in a user's code, with the place where it was raised."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})"


def _call(action: Action) -> Call:
    return cast(Call, action.content[0])


class _UserMachine(Machine):
    def __init__(self, model: Model, limits: Limits) -> None:
        self._model = model
        self._limits = limits
        self._known: dict[tuple[State, Action], list[State]] = {}
        self.initial = _Keyed(_fingerprint(model.initial), model.initial)

    def step(self, state: State, action: Action) -> Sequence[State]:
        following = self._known.get((state, action))
        if following is None:
            following = self._known[state, action] = self._limits.run(self._ask, state, action)
        return following

    def _ask(self, state: State, action: Action) -> list[State]:
        call, line, is_read = action.content
        try:
            # A copy, so that a step function may change the state in place.
            states = self._model.step(copy.deepcopy(state.content), call)
            if not isinstance(states, list | set | frozenset | Iterator | None):
                raise BadHistory(
                    line, f"the model's step must give a list of next states, not {show(states)}"
                )
            following = [_Keyed(_fingerprint(each), copy.deepcopy(each)) for each in states or ()]
        except (BadHistory, MemoryError):
            raise
        except (Exception, SystemExit) as error:
            raise BadHistory(line, f"the model raised {describe_error(error)}") from error
        if is_read and any(each != state for each in following):
            raise BadHistory(line, f"the model lists {call.f} in reads, but it changed the state")
        return following

    def could_have_refused(self) -> bool:
        """Whether some call that succeeded is illegal with another result, or in another state."""
        tried = [(pair, after) for pair, after in self._known.items() if not _call(pair[1]).crashed]
        if any(not after or action.content[2] for (_, action), after in tried):
            return True
        for (state, action), after in tried:
            call = _call(action)
            other = not call.output if isinstance(call.output, bool | None) else None
            trials = [(state, replace(call, output=output)) for output in (other, object())]
            trials += [(each, call) for each in (self.initial, after[0], tried[-1][1][0])]
            if any(self._limits.run(self._refuses, *trial) for trial in trials):
                return True
        return False

    def _refuses(self, state: State, call: Call) -> bool:
        try:
            return not list(self._model.step(copy.deepcopy(state.content), call) or ())
        except (LimitReached, MemoryError):
            raise
        except (Exception, SystemExit):  # so the model does look at the made-up result or state
            return True

    def describe(self, state: State) -> str:
        return show(state.content)


def _judge(model: Model, operations: list[Operation], settings: Settings) -> Judgement:
    reads = set(map(keyword, model.reads))
    steps = []
    for op in settings.limits.paced(operations):
        if op.type != "fail":
            crashed, is_read = op.type == "info", op.f in reads
            call = Call(op.f, op.input, op.output, crashed, op.process, op.key)
            identity = freeze((op.f, op.input, op.output, crashed, op.process))
            action = _Keyed(identity, (call, op.line, is_read))
            steps.append(Step.of(op, action, Effect.READ if is_read else Effect.CHANGE))
            if op.output is not None and freeze(op.output) != freeze(op.input):
                op.value = op.output if op.input is None else {"in": op.input, "out": op.output}
    if settings.initial is not None:
        model = replace(model, initial=settings.initial)
    machine = _UserMachine(model, settings.limits)
    judgement = decide(machine, steps, settings.limits)
    if judgement.verdict == "valid" and not machine.could_have_refused():
        return Judgement.unknown("nothing was observed: no result or state could have been wrong")
    return judgement


def checker_for(model: Model) -> Checker:
    known = None if model.operations is None else dict.fromkeys(map(keyword, model.operations))
    return Checker(
        judge=partial(_judge, model),
        shapes=known,
        reads_every_value=True,
        initial=ANYTHING,
        tells_pairs=False,
    )
