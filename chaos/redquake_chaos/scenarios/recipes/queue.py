from abc import ABC, abstractmethod

from redquake_chaos.actors.env import Env

BLOCK_S = "0.05"  # how long a consumer waits at an empty queue


class QueueRecipe(ABC):
    """One client's use of a queue."""

    key = "queue"
    acknowledges = False

    def __init__(self, env: Env) -> None:
        self.redis = env.primary().call
        self.lease_ms = env.settings.lease_ms  # how long a consumer may keep a message

    async def open(self) -> None:  # noqa: B027
        """One client does this before anything is sent, if the scenario opens so."""

    @abstractmethod
    async def send(self, message: int) -> None: ...

    @abstractmethod
    async def receive(self) -> int | None:
        """None if nothing comes soon."""

    async def receive_leftover(self) -> int | None:
        """For a drain, to which None must mean that no message is waiting anywhere."""
        return await self.receive()

    async def ack(self, message: int) -> None:  # noqa: B027
        """Say that the message just received is dealt with, if the queue `acknowledges`."""
