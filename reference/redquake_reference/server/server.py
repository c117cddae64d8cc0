"""Listens, and keeps what the engine lacks: timers, and a bound on all clients' buffers."""

import asyncio

from redquake_core.host import Host
from redquake_reference.engine import Chooser, Engine
from redquake_reference.engine.admission import Pause
from redquake_reference.engine.config import Config
from redquake_reference.engine.engine import NEVER_MS
from redquake_reference.server.connection import Connection
from redquake_reference.server.outbox import Outbox

MAX_HELD_BYTES = 1024 * 1024 * 1024

_BACKLOG = 511
_EXPIRED_PER_TURN = 1000
_EXPIRY_DELAY_MS = 100  # so that one timer serves many deadlines
_LONGEST_TIMER_MS = 24 * 60 * 60 * 1000


class Server:
    def __init__(self, host: Host, config: Config | None = None) -> None:
        self.host = host
        self.engine = Engine(Chooser(host.random), config=config or Config())
        self.engine.started_ms = host.wall_clock_ms()
        self.connections: dict[Connection, None] = {}
        self._listener: asyncio.Server | None = None
        self._to_flush: list[Outbox] = []
        self._held_bytes = 0
        self._timer: asyncio.TimerHandle | None = None
        self._timed_deadline_ms = NEVER_MS
        self._timed_pause: Pause | None = None

    async def listen(self, address: str, port: int) -> asyncio.Server:
        self._listener = await asyncio.get_running_loop().create_server(
            lambda: Connection(self), address, port, backlog=_BACKLOG
        )
        return self._listener

    def close(self) -> None:
        if self._listener is not None:
            self._listener.close()
        if self._timer is not None:
            self._timer.cancel()
        for connection in list(self.connections):
            connection.abort()

    def flush_soon(self, outbox: Outbox) -> None:
        """Writing after all the reads wakes a client with many connections once: twice the rate."""
        if not self._to_flush:
            asyncio.get_running_loop().call_soon(self._flush)
        self._to_flush.append(outbox)

    def _flush(self) -> None:
        outboxes, self._to_flush = self._to_flush, []
        for outbox in outboxes:
            outbox.flush()

    def account(self, growth_bytes: int) -> None:
        """A connection's buffers have grown, or shrunk."""
        self._held_bytes += growth_bytes
        if growth_bytes > 0 and self._held_bytes > MAX_HELD_BYTES:
            greediest = max(self.connections, key=lambda connection: connection.held_bytes)
            greediest.drop("all clients together hold too much memory, and it holds the most")

    def keep_timer(self) -> None:
        """Call this after running commands. An idle server has no timer but for a deadline."""
        engine = self.engine
        if engine.pause is not self._timed_pause:
            for connection in self.connections:
                connection.schedule_turn()
        elif engine.next_deadline_ms >= self._timed_deadline_ms:
            return
        self._timed_pause, self._timed_deadline_ms = engine.pause, engine.next_deadline_ms
        if self._timer is not None:
            self._timer.cancel()
        expiry_ms = engine.next_deadline_ms + _EXPIRY_DELAY_MS
        due_ms = engine.pause.until_ms if engine.pause else expiry_ms
        if due_ms < NEVER_MS:
            delay_ms = min(max(1, due_ms - self.host.wall_clock_ms()), _LONGEST_TIMER_MS)
            self._timer = asyncio.get_running_loop().call_later(delay_ms / 1000, self._ring)

    def _ring(self) -> None:
        now_ms = self.host.wall_clock_ms()
        if not self.engine.is_paused(now_ms):
            self.engine.expire_due(now_ms, _EXPIRED_PER_TURN)
        self._timed_deadline_ms = NEVER_MS + 1  # so that the timer is set again
        self.keep_timer()
