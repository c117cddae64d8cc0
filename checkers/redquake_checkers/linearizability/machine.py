"""A model as the search sees it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import Any

import msgspec

from redquake_checkers.operations import Operation
from redquake_checkers.values import show

State = Any  # hashable
Action = Any  # hashable; steps with equal actions can stand in for each other


class Effect(Enum):
    """What an action does in every state. The search's reductions rest on these promises."""

    READ = auto()  # never changes the state
    CHANGE = auto()  # promises nothing
    UPDATE = auto()  # is always legal
    OVERWRITE = auto()  # is always legal, and leaves one state whatever came before


class Step(msgspec.Struct, gc=False):
    """An action that takes effect between `call` and `ret`; or perhaps never, if `ret` is NEVER."""

    action: Action
    effect: Effect
    call: int
    ret: int
    operation: Operation
    optional: bool = False  # it may be left out, though it has a deadline

    @classmethod
    def of(cls, operation: Operation, action: Action, effect: Effect) -> "Step":
        return cls(action, effect, operation.call, operation.ret, operation)


class Machine(ABC):
    initial: State
    finite = False  # repeating actions without end reaches only so many states

    @abstractmethod
    def step(self, state: State, action: Action) -> Sequence[State]:
        """The states that may follow; none if the action is illegal here."""

    def sure_outcome(self, action: Action) -> Sequence[State]:
        """The state after this action, if the action alone tells; otherwise none."""
        return ()

    def is_dead_end(self, state: State) -> bool:
        """Whether only updates can follow this state, until the next overwrite."""
        return False

    def spoils(self, before: State, after: State, now: int, owed: Iterable[Action]) -> bool:
        """A hint that this change dooms a step that is owed, or one invoked after `now`."""
        return False

    def describe(self, state: State) -> str:
        return show(state)
