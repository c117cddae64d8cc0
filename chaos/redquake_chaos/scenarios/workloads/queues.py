"""Clients that send messages, receive them and acknowledge them, in the words of `delivery`."""

import asyncio
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, Protocol

from redquake_chaos.actors.client import CommandError
from redquake_chaos.actors.env import Env
from redquake_chaos.scenarios.workloads import BasicWorkload, Client, Ending, Wording
from redquake_checkers.values import show
from redquake_checkers.witness import listed
from redquake_core.history import Event

_QUIET_POLLS = 5
_POLL_MARGIN_MS = 10
_MAX_REPEATS_IN_A_DRAIN = 100


class Queue(Protocol):
    """See `QueueRecipe`."""

    acknowledges: bool

    async def open(self) -> None: ...

    async def send(self, message: int) -> None: ...

    async def receive(self) -> Hashable: ...

    async def receive_leftover(self) -> Hashable: ...

    async def ack(self, message: Any) -> None: ...


class QueueClient:
    """A careful consumer: it acknowledges a message at once, but only after it has it in hand."""

    def __init__(self, workload: "QueueWorkload", env: Env) -> None:
        self._queue = workload.recipe(env)
        self._do_next = env.do_next
        self._messages = env.unique_values()
        self._sending = 0
        self._in_hand: Hashable = None
        self._drained: list[Hashable] = []  # kept from try to try
        quiet_ms = env.settings.lease_ms if workload.quiet_ms is None else workload.quiet_ms
        self._poll_s = (quiet_ms / (_QUIET_POLLS - 1) + _POLL_MARGIN_MS) / 1000

    def value_for(self, operation: str) -> object:
        if operation == "send":
            self._sending = next(self._messages)
            return self._sending
        return self._in_hand if operation == "ack" else "?"

    async def perform(self, operation: str) -> object:
        if operation == "send":
            await self._queue.send(self._sending)
            return self._sending
        if operation == "drain":
            return await self._drain()
        if operation == "open":
            await self._queue.open()
        elif operation == "ack":
            await self._queue.ack(self._in_hand)
        else:
            self._in_hand = await self._queue.receive()
            if self._in_hand is not None and self._queue.acknowledges:
                self._do_next("ack")
        return self._in_hand

    async def _drain(self) -> list[Hashable]:
        """Poll until nothing has come for the quiet time, and once more.

        A queue may need one poll to notice an abandoned message, and one to put it back.
        """
        quiet_polls, different = 0, set(self._drained)
        while True:
            if (message := await self._queue.receive_leftover()) is None:
                if quiet_polls == _QUIET_POLLS:
                    return self._drained
                quiet_polls += 1
                await asyncio.sleep(self._poll_s)
                continue
            quiet_polls = 0
            self._drained.append(message)
            different.add(message)
            if len(self._drained) - len(different) > _MAX_REPEATS_IN_A_DRAIN:
                raise CommandError(f"the queue never empties: {show(message)} keeps coming back")
            if self._queue.acknowledges:
                await self._queue.ack(message)


@dataclass(frozen=True)
class QueueWorkload(BasicWorkload):
    recipe: Callable[[Env], Queue]
    description: str
    # The longest that a message may be out of sight and still come. None is the story's lease.
    quiet_ms: int | None = None
    operations: tuple[str, ...] = ("send", "receive")
    final = ("drain",)

    def client(self, env: Env) -> Client:
        return QueueClient(self, env)

    def wording(self, invoke: Event, completion: Event) -> Wording:
        if invoke.f == "open":
            ready = Ending("gets ready for messages", "is ready for messages", "ready")
            wording = Wording("starts to get ready for messages", ready)
        else:
            wording = message_wording(invoke.f, completion.value)
        return wording if completion.type == "ok" else replace(wording, outcome=None)


def message_wording(f: str, value: Any, due: str = "") -> Wording:
    """For a send, receive, ack or drain, as if it succeeded. `due` follows a message being sent."""
    if f == "drain":
        got = "no message" if value in ([], "?") else listed([spoken(each) for each in value])
        drained = Ending(
            f"drains the queue and gets {got}", f"has drained it, and got {got}", "drained"
        )
        return Wording("starts to drain the queue", drained)
    if value is None:
        nothing = Ending("finds no message", "finds none", "nothing", is_routine=True)
        return Wording("asks for a message", nothing)
    message, id = spoken(value), show(value["id"] if isinstance(value, dict) else value)
    if f == "send":
        sent = Ending(f"sends {message}{due}", f"hears that {message} is sent", f"sent {id}")
        return Wording(f"starts to send {message}{due}", sent)
    if f == "ack":
        done = Ending(f"acknowledges {message}", f"has acknowledged {message}", "ack")
        return Wording(f"starts to acknowledge {message}", done)
    received = Ending(f"receives {message}", f"receives {message}", f"got {id}")
    return Wording("asks for a message", received)


def spoken(value: Any) -> str:
    """Such as "message 1", or "turn 2 of message 1"."""
    if not isinstance(value, dict):
        return f"message {show(value)}"
    return (f"turn {value['turn']} of " if "turn" in value else "") + spoken(value["id"])
