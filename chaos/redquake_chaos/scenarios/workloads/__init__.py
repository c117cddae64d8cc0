"""A workload says what clients can do, does it through a recipe, and puts it into words."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Protocol

from redquake_chaos.actors.env import Env
from redquake_core.chaos import Settings
from redquake_core.history import Event


@cache
def name_of(operation: str) -> str:
    return operation.partition(" ")[0]


class Client(Protocol):
    def value_for(self, operation: str) -> object | None:
        """The value to record on invoking it, or None if this client would not do that now."""

    async def perform(self, operation: str) -> object:
        """Give the value to record on success. Raise `Refused`, or let `CommandError` pass."""


@dataclass(frozen=True)
class Ending:
    whole: str  # the operation from start to end, for when nothing came between
    end: str
    label: str  # a word or two, for the timeline
    is_routine: bool = False  # of several such in a row, only the last is told


@dataclass(frozen=True)
class Wording:
    """What a client does in an operation. Each phrase follows the client's name."""

    start: str
    outcome: Ending | None  # None if it got no answer
    noun: str | None = None  # for a proof, to follow "client 0's"; the history's `f` by default
    is_idle: bool = False  # a poll that changed nothing is told only if it is slow, or in the proof


@dataclass(frozen=True)
class Holding:
    """A stretch in which a client has something, such as a lock."""

    start: Event
    given_up: Event | None  # unless it lapsed first
    lapses_ns: int | None  # unless it was safely handed back by then
    lapse: str  # what then happens, to follow "Client 0's"


class Workload(Protocol):
    @property
    def description(self) -> str: ...

    @property
    def operations(self) -> tuple[str, ...]:
        """All that a step may `do`. A first word is the history's `f`, and the rest arguments.

        Bursts in saved stories pick from these by position, so they may never change.
        """

    def client(self, env: Env) -> Client: ...

    def final_read(self, settings: Settings) -> Iterable[tuple[int, str]]:
        """What a new client does once all has healed: a wait in milliseconds, and an operation.

        Each is tried until it is answered. If it never is, the system has made no progress.
        """

    def wording(self, invoke: Event, completion: Event) -> Wording: ...

    def holdings(self, history: Sequence[Event]) -> Iterable[Holding]: ...


class BasicWorkload:
    """For a `Workload` whose clients hold nothing."""

    final: tuple[str, ...] = ()  # the operations of a final read that needs no wait

    def final_read(self, settings: Settings) -> Iterable[tuple[int, str]]:
        return [(0, operation) for operation in self.final]

    def holdings(self, history: Sequence[Event]) -> Iterable[Holding]:
        return ()
