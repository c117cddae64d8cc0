"""`queue_scenario`: clients that send and receive through a user's own queue."""

import dataclasses
from collections.abc import Hashable
from functools import partial
from typing import Any, Unpack

from redquake_chaos.claims import delivered
from redquake_chaos.env import Env
from redquake_chaos.own.adapting import require_methods, whole_number_or_text
from redquake_chaos.own.client_env import ClientEnv
from redquake_chaos.own.defining import Factory, Options, name_of_function, own_scenario
from redquake_chaos.own.guest import UserCode, guest_for, then
from redquake_chaos.own.sources import OwnScenario
from redquake_chaos.workloads.queues import QueueWorkload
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
            partial(_GuestQueue, adapted),
            f"the queue from {name_of_function(make_queue)}",
            quiet_ms=_QUIET_WITHOUT_A_LEASE_MS if lease_s is None else None,
        )

    claim = delivered(promise, ordered)
    return own_scenario(make_queue, workload, claim, lease_s=lease_s, **options)


class _Queue:
    """Beside the user's object. Its `ack` is handed the very thing that its `receive` gave."""

    def __init__(self, queue: Any, env: ClientEnv, has_lease: bool) -> None:
        require_methods(queue, "send", "receive")
        self._queue = queue
        self._acknowledges = callable(getattr(queue, "ack", None))
        self._in_hand: object = None
        if self._acknowledges and not has_lease:
            raise UsageError(
                "this queue has an ack, so give lease_s=: "
                "the longest until a message that is not acknowledged comes again"
            )

    def send(self, message: int) -> Any:
        return then(self._queue.send(str(message)), lambda result: None)

    def receive(self) -> Any:
        return then(self._queue.receive(), self._take)

    def ack(self) -> Any:
        return then(self._queue.ack(self._in_hand), lambda result: None)

    def _take(self, message: object) -> tuple[Hashable, bool]:
        self._in_hand = message
        if message is not None:
            message = whole_number_or_text(message, "receive must give a message or None")
        return message, self._acknowledges


class _GuestQueue:
    """The workload's side."""

    acknowledges = False  # known once it has received

    def __init__(self, code: UserCode, env: Env) -> None:
        self._call = guest_for(code, env).call

    async def open(self) -> None:
        """The user's factory does any setting up."""

    async def send(self, message: int) -> None:
        await self._call("send", message)

    async def receive(self) -> Hashable:
        received: tuple[Hashable, bool] = await self._call("receive")
        message, self.acknowledges = received
        return message

    receive_leftover = receive

    async def ack(self, message: Hashable) -> None:
        await self._call("ack")
