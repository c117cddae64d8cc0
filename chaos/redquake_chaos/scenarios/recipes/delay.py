from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any, NamedTuple

from redquake_chaos.actors.env import Env
from redquake_checkers.delays.schedule import Schedule

LEASE_MS = 1000  # how long a consumer may keep a message


class Turn(NamedTuple):
    """One delivery of a message that recurs."""

    id: Hashable
    turn: int  # from 1


class DelayRecipe(ABC):
    """One client's use of a delay queue. These go by the clients' clocks, which must agree."""

    key = "delayed"
    acknowledges = True

    def __init__(self, env: Env) -> None:
        self.redis = env.primary().call
        self.now_ms = env.host.wall_clock_ms

    async def open(self) -> None:  # noqa: B027
        """A client does this before it first receives."""

    @abstractmethod
    async def send(self, message: int, schedule: Schedule) -> None: ...

    @abstractmethod
    async def receive(self) -> int | Turn | None:
        """None if nothing is due."""

    async def ack(self, message: Any) -> None:  # noqa: B027
        """Say that the message just received is dealt with, if the queue `acknowledges`."""
