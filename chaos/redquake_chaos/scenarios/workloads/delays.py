"""Clients that send messages for later, and listen for them, in the words of the `delay` model.

Faults strike during the steps, so a long delay is stored under faults and falls due after them. A
real world cannot wait for one: it is sent all the same, and checked only for coming early.
"""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import msgspec

from redquake_chaos.actors.client import CommandError
from redquake_chaos.actors.env import Env
from redquake_chaos.scenarios.recipes.delay import Turn
from redquake_chaos.scenarios.workloads import BasicWorkload, Client, Ending, Wording
from redquake_chaos.scenarios.workloads.polling import POLLS_A_BOUND, PollSchedule
from redquake_chaos.scenarios.workloads.queues import message_wording, spoken
from redquake_checkers.delays.schedule import Schedule
from redquake_core.history import NS_PER_MS, Event

BOUND_MS = 3000

_LINGER_MS = 1200  # after the last step, so that its faults find deliveries to strike
_MAX_DRAINED = 1000
_UNITS_MS = {"h": 3_600_000, "min": 60_000, "s": 1000, "ms": 1}


class DelayQueue(Protocol):
    """See `DelayRecipe`."""

    acknowledges: bool

    async def open(self) -> None: ...

    async def send(self, message: int, schedule: Schedule) -> None: ...

    async def receive(self) -> Hashable: ...

    async def ack(self, message: Any) -> None: ...


class DelayClient:
    """Once it listens, it polls. It acknowledges a message as soon as it has it in hand."""

    def __init__(self, workload: "DelayWorkload", queue: DelayQueue, env: Env) -> None:
        self._workload = workload
        self._queue = queue
        self._env = env
        self._ids = env.unique_values()
        self._sending: dict[str, Any] = {}
        self._in_hand: Hashable = None
        self._seen: set[Hashable] = {None}
        self._drained: list[object] = []  # kept from try to try
        self._listens = False
        self._stops_ms = math.inf
        self._polls: PollSchedule | None = None

    def value_for(self, operation: str) -> object:
        if schedule := self._workload.sends.get(operation):
            self._sending = {"id": next(self._ids), "delay_ms": 0, **msgspec.to_builtins(schedule)}
            if schedule.cron:
                self._sending["clock_ms"] = self._env.host.wall_clock_ms()
            return self._sending
        if operation == "listen" and self._listens:
            return None
        return _recorded(self._in_hand) if operation == "ack" else "?"

    async def perform(self, operation: str) -> object:
        if schedule := self._workload.sends.get(operation):
            await self._queue.send(self._sending["id"], schedule)
            return self._sending
        if operation == "listen":
            await self._queue.open()
            self._listen()
            return None
        if operation == "drain":
            return await self._drain()
        if operation == "ack":
            await self._queue.ack(self._in_hand)
        else:
            await self._receive()
        return _recorded(self._in_hand)

    def _listen(self) -> None:
        env, workload = self._env, self._workload
        self._listens = True
        if env.client == env.settings.clients:  # the client that starts after healing
            longest_ms = math.inf if env.world == "sim" else workload.longest_real_wait_ms
            history = env.recorder.recording.history
            self._polls = PollSchedule(history, self._now_ms(), workload.bound_ms, longest_ms)
        env.do_next("receive")

    async def _receive(self) -> None:
        self._in_hand = None
        try:
            self._in_hand = await self._queue.receive()
        except CommandError:
            self._poll_again()
            raise
        if self._in_hand is not None and self._queue.acknowledges:
            self._env.do_next("ack")
        self._poll_again()

    def _poll_again(self) -> None:
        """At once after a new message. Not after an old one, which may never stop coming."""
        now_ms, polls = self._now_ms(), self._polls
        if polls is None and self._env.steps_are_over():
            self._stops_ms = min(self._stops_ms, now_ms + _LINGER_MS)
        if now_ms >= self._stops_ms or (polls and polls.is_over(now_ms)):
            return
        if self._in_hand not in self._seen:
            self._seen.add(self._in_hand)
            rest_ms = 0.0
        elif polls:
            rest_ms = polls.rest_ms(now_ms)
        else:
            rest_ms = (
                self._workload.bound_ms / POLLS_A_BOUND * self._env.host.random.uniform(0.5, 1)
            )
        self._env.do_later(rest_ms, "receive")

    async def _drain(self) -> list[object]:
        while (message := await self._queue.receive()) is not None:
            self._drained.append(_recorded(message))
            if len(self._drained) > _MAX_DRAINED:
                raise CommandError(f"the queue never empties: {spoken(self._drained[-1])} is back")
            if self._queue.acknowledges:
                await self._queue.ack(message)
        return self._drained

    def _now_ms(self) -> float:
        return self._env.now_ns() / NS_PER_MS


@dataclass(frozen=True)
class DelayWorkload(BasicWorkload):
    recipe: Callable[[Env], DelayQueue]
    description: str
    schedules: tuple[Schedule, ...]  # each has an end
    bound_ms: int = BOUND_MS
    longest_real_wait_ms: int = 5000  # in real time, a story ends before what is due later
    final: tuple[str, ...] = ("listen", "drain")

    @cached_property
    def sends(self) -> Mapping[str, Schedule]:
        return {_operation_for(schedule): schedule for schedule in self.schedules}

    @property
    def operations(self) -> tuple[str, ...]:
        """Half are to listen, so that consumers are at work before the faults have passed."""
        return (*self.sends, *["listen"] * len(self.sends))

    def client(self, env: Env) -> Client:
        return DelayClient(self, self.recipe(env), env)

    def wording(self, invoke: Event, completion: Event) -> Wording:
        wording = _wording(invoke.f, completion.value)
        if completion.type == "ok":
            return wording
        return replace(
            wording, outcome=None, is_idle=(invoke.f, completion.type) == ("receive", "fail")
        )


def _wording(f: str, value: Any) -> Wording:
    if f == "listen":
        return Wording("starts to listen", Ending("starts to listen", "is listening", "listens"))
    if f == "send":
        return message_wording(f, value, due=f", due {msgspec.convert(value, Schedule)}")
    return replace(message_wording(f, value), is_idle=value is None)


def _recorded(message: Hashable) -> object:
    return message._asdict() if isinstance(message, Turn) else message


def _operation_for(schedule: Schedule) -> str:
    """Such as "send after 1s every 10min repeat 2". Saved stories hold these words."""
    words = ["send"]
    if schedule.delay_ms or not schedule.cron:
        words += ["after", _in_one_unit(schedule.delay_ms)]
    if schedule.recurs:
        words += ["every", schedule.cron or _in_one_unit(schedule.period_ms)]
        words += ["repeat", str(schedule.repeat)]
    return " ".join(words)


def _in_one_unit(time_ms: int) -> str:
    unit = next(unit for unit, unit_ms in _UNITS_MS.items() if time_ms % unit_ms == 0)
    return f"{time_ms // _UNITS_MS[unit]}{unit}" if time_ms else "0s"
