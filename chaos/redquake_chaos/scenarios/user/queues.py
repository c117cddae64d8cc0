"""`queue_scenario`: clients that send and receive through a user's own queue."""

import dataclasses
from collections.abc import Hashable
from functools import partial
from typing import Any, Unpack

from redquake_chaos.actors.choosing import actor_for
from redquake_chaos.actors.env import Env
from redquake_chaos.actors.python.client_env import ClientEnv
from redquake_chaos.actors.python.code import UserCode, then
from redquake_chaos.scenarios.claims import delivered
from redquake_chaos.scenarios.recipes.delay import Turn
from redquake_chaos.scenarios.user.checks import int_or_text, require_methods
from redquake_chaos.scenarios.user.defining import Factory, Options, name_of_function, own_scenario
from redquake_chaos.scenarios.user.sources import OwnScenario
from redquake_chaos.scenarios.workloads.queues import QueueWorkload
from redquake_checkers.checking import settle_terms
from redquake_checkers.delivery.promises import Promise
from redquake_core.errors import UsageError

_QUIET_WITHOUT_A_LEASE_MS = 500


def queue_scenario(
    make_queue: Factory,
    *,
    promise: Promise = "at-least-once",
    ordered: bool = False,
    lease_s: float | None = None,
    **options: Unpack[Options],
) -> OwnScenario:
    """Claim that a queue delivers each message as promised.

    `make_queue(env)` gives each client's end of it: anything with `send(message)` and `receive()`,
    and perhaps `ack(message)`, plain or async. A message is a short string, and `receive` gives
    None if there is none. `lease_s` is the longest until one that is not acknowledged comes again.
    """
    settle_terms("delivery", {"promise": promise, "ordered": ordered})

    def workload(code: UserCode) -> QueueWorkload:
        adapted = dataclasses.replace(code, adapter=partial(_Queue, has_lease=lease_s is not None))
        return QueueWorkload(
            partial(_ActorQueue, adapted),
            f"the queue from {name_of_function(make_queue)}",
            quiet_ms=_QUIET_WITHOUT_A_LEASE_MS if lease_s is None else None,
        )

    claim = delivered(promise, ordered)
    return own_scenario(make_queue, workload, claim, lease_s=lease_s, **options)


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
        return int_or_text(message, self.rule), turn, self.acknowledges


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


class _Queue(QueueAdapter):
    def __init__(self, queue: Any, env: ClientEnv, has_lease: bool) -> None:
        super().__init__(queue, env)
        if self.acknowledges and not has_lease:
            raise UsageError(
                "this queue has an ack, so give lease_s=: "
                "the longest until a message that is not acknowledged comes again"
            )


class _ActorQueue(ActorConsumer):
    receive_leftover = ActorConsumer.receive

    async def send(self, message: int) -> None:
        await self.call("send", message)
