"""A server's replicas: what they are sent, how far they have come, and who waits for them."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass

from redquake_core.host import Host
from redquake_reference.engine import Client, Engine
from redquake_reference.wire import Push

_PINGS_PER_TIMEOUT = 6


@dataclass(slots=True)
class Progress:
    heard_ms: int  # on the wall clock, as in Redis
    offset: int | None = None  # until it has loaded what it lacked


class Downstream:
    """A replica is a client that gets messages, so one that stalls is dropped like any other."""

    def __init__(self, host: Host, engine: Engine) -> None:
        self._host = host
        self._engine = engine
        self._replicas: dict[Client, Progress] = {}
        self._waiting: dict[Client, tuple[int, int]] = {}  # an offset, and how many must have it
        self._timer: asyncio.TimerHandle | None = None
        self._is_asked = False

    def __iter__(self) -> Iterator[tuple[Client, Progress]]:
        return (entry for entry in list(self._replicas.items()) if not entry[0].closing)

    def add(self, client: Client) -> None:
        self._replicas[client] = Progress(self._host.wall_clock_ms())
        if self._timer is None:
            self._set_timer()

    def drop_all(self) -> None:
        for client, _ in self:
            client.hang_up()
        self._replicas.clear()
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def send(self, *message: bytes) -> None:
        for client, _ in self:
            client.deliver(Push(message))

    def acknowledge(self, client: Client, offset: int) -> None:
        if client not in self._replicas:
            return
        self._replicas[client] = Progress(self._host.wall_clock_ms(), offset)
        for waiter, (needed, wanted) in self._still_waiting().items():
            if (count := self.count_with(needed)) >= wanted:
                self._engine.end_wait(waiter, count)

    def count_with(self, offset: int) -> int:
        return sum(each.offset is not None and each.offset >= offset for _, each in self)

    def lag_s(self, progress: Progress) -> int:
        return int((self._host.wall_clock_ms() - progress.heard_ms) / 1000)

    def count_good(self) -> int:
        max_lag_s = self._engine.config.min_replicas_max_lag_s
        return sum(each.offset is not None and self.lag_s(each) <= max_lag_s for _, each in self)

    def wait(self, client: Client, offset: int, wanted: int) -> None:
        self._waiting[client] = (offset, wanted)
        self._is_asked = True

    def ask_for_acks(self) -> None:
        """Once the changes that the waiting clients made have been sent."""
        if self._is_asked:
            self._is_asked = False
            self._still_waiting()
            self.send(b"ack?")

    def _still_waiting(self) -> dict[Client, tuple[int, int]]:
        """Of all blocking commands, only WAIT has no keys."""
        self._waiting = {
            client: entry
            for client, entry in self._waiting.items()
            if client.wait is not None and not client.wait.keys
        }
        return self._waiting

    def _set_timer(self) -> None:
        period_s = self._engine.config.replication_timeout_s / _PINGS_PER_TIMEOUT
        self._timer = asyncio.get_running_loop().call_later(period_s, self._ring)

    def _ring(self) -> None:
        for client, progress in self:
            if self.lag_s(progress) > self._engine.config.replication_timeout_s:
                client.hang_up()
        self._replicas, self._timer = dict(iter(self)), None
        if self._replicas:
            self.send(b"ack?")
            self._set_timer()
