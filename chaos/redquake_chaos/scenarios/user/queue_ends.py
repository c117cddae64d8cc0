"""One client's end of a user's queue, delayed or not, on both sides of the actor."""

from collections.abc import Hashable
from typing import Any

from redquake_chaos.actors.choosing import actor_for
from redquake_chaos.actors.env import Env
from redquake_chaos.actors.python.client_env import ClientEnv
from redquake_chaos.actors.python.code import UserCode, then
from redquake_chaos.scenarios.recipes.delay import Turn
from redquake_chaos.scenarios.user.adapting import require_methods, whole_number_or_text


class QueueAdapter:
    """Beside the user's object. Its `ack` is handed the very thing that its `receive` gave."""

    rule = "receive must give a message or None"

    def __init__(self, queue: Any, env: ClientEnv) -> None:
        require_methods(queue, "send", "receive")
        self.acknowledges = callable(getattr(queue, "ack", None))
        self._queue = queue
        self._in_hand: object = None

    def open(self) -> None:
        """By now the user's object is built, which is all that it takes."""

    def send(self, message: int, *args: object, **kwargs: object) -> Any:
        return then(self._queue.send(str(message), *args, **kwargs), lambda result: None)

    def receive(self) -> Any:
        return then(self._queue.receive(), self._take)

    def ack(self) -> Any:
        return then(self._queue.ack(self._in_hand), lambda result: None)

    def message_and_turn(self, got: Any) -> tuple[object, int | None]:
        return got, None

    def _take(self, got: object) -> tuple[Hashable, int | None, bool]:
        self._in_hand = got
        message, turn = self.message_and_turn(got)
        if message is None:
            return None, None, self.acknowledges
        return whole_number_or_text(message, self.rule), turn, self.acknowledges


class ActorConsumer:
    """The workload's side, but for sending."""

    acknowledges = False  # known once it has received

    def __init__(self, code: UserCode, env: Env) -> None:
        self.call = actor_for(code, env).call

    async def open(self) -> None:
        """Or else the time that a process takes to start would count as waiting for a message."""
        await self.call("open")

    async def receive(self) -> Hashable:
        message: Hashable
        message, turn, self.acknowledges = await self.call("receive")
        return Turn(message, turn) if turn else message

    async def ack(self, message: Hashable) -> None:
        await self.call("ack")
