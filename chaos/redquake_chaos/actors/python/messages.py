"""What a `ProcessActor` and its process say to each other."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from redquake_worlds.systems import System
from redquake_worlds.world import Address


@dataclass(frozen=True)
class Welcome:
    """What a `ClientEnv` is made from."""

    client: int
    system: System
    addresses: Mapping[str, Address]
    run: str


@dataclass(frozen=True)
class Call:
    number: int
    method: str
    args: tuple[object, ...]
    kwargs: dict[str, object]


@dataclass(frozen=True)
class WhereIs:
    """Answered at once, with the stack in which that call is waiting."""

    number: int
    call: int


@dataclass(frozen=True)
class Noted:
    """The last `Effect` is in the history."""


@dataclass(frozen=True)
class Failure:
    """An exception, which itself may not survive a pickle."""

    kind: Literal["refused", "wrong-use", "explained", "unexplained"]
    summary: str
    traceback: str = ""


@dataclass(frozen=True)
class Ready:
    pass


@dataclass(frozen=True)
class Answer:
    number: int
    result: Any = None
    failure: Failure | None = None


@dataclass(frozen=True)
class Effect:
    kind: str
    value: object


@dataclass(frozen=True)
class Unseen:
    """The failures of tasks that nothing has awaited yet. They count if nothing ever does."""

    failures: list[Failure]
