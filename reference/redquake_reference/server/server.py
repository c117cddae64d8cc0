"""Listens, and keeps what the engine lacks: a disk, replicas, timers, and a bound on buffers."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from redquake_core.disk import Disk
from redquake_core.errors import UsageError
from redquake_core.host import Host
from redquake_reference.engine import Chooser, Engine
from redquake_reference.engine.admission import Pause
from redquake_reference.engine.config import Config
from redquake_reference.engine.engine import NEVER_MS
from redquake_reference.identity import new_id
from redquake_reference.replication import Replicator
from redquake_reference.server.connection import ServerConnection
from redquake_reference.server.courier import Courier
from redquake_reference.server.outbox import Outbox
from redquake_reference.storage.records import Changes
from redquake_reference.storage.store import DATA_FILE, Store
from redquake_reference.wire import Plain

MAX_HELD_BYTES = 1024 * 1024 * 1024

_BACKLOG = 511
_EXPIRED_PER_TURN = 1000
_EXPIRY_DELAY_MS = 100  # so that one timer serves many deadlines
_LONGEST_TIMER_MS = 24 * 60 * 60 * 1000


class Server:
    """`Server(host, config, disk)`, then `await listen(address, port)`, and at last `close()`.

    With a disk it loads its data at once, or raises UsageError. Its role is `engine.is_replica`.
    `on_stop` is called if it stops by itself: on SHUTDOWN, or with the reason if its disk fails.
    """

    def __init__(
        self,
        host: Host,
        config: Config | None = None,
        disk: Disk | None = None,
        on_stop: Callable[[UsageError | None], None] = lambda failure: None,
        make_engine: Callable[..., Engine] = Engine,
    ) -> None:
        config = config or Config()
        if disk is None:
            config = replace(config, appendonly=False)
        self.host = host
        self.port = 0
        self.connections: dict[ServerConnection, None] = {}
        self.courier = Courier(self._end_transfer)
        self._on_stop = on_stop
        self._is_closed = self._has_failed = self._flush_is_due = False
        self._listener: asyncio.Server | None = None
        self._to_flush: list[Outbox] = []
        self._held_bytes = 0
        self._timer: asyncio.TimerHandle | None = None
        self._timed_deadline_ms = NEVER_MS
        self._timed_pause: Pause | None = None

        engine = self.engine = make_engine(Chooser(host.random), config=config)
        engine.started_ms, engine.run_id = host.wall_clock_ms(), new_id(host)
        engine.flush_effects, engine.shut_down = self._flush_effects, self._shut_down
        self._replicator = Replicator(host, engine, self.commit, self._store_received)
        self._store = None if disk is None else Store(host, disk, engine, self.commit)
        engine.replication, engine.storage = self._replicator, self._store
        if self._store is not None:
            try:
                self._store.open()
            except OSError as error:
                raise UsageError(f"cannot open {DATA_FILE}: {error.strerror}") from None
            engine.keep_effects()

    async def listen(self, address: str, port: int) -> asyncio.Server:
        self._listener = await asyncio.get_running_loop().create_server(
            lambda: ServerConnection(self), address, port, backlog=_BACKLOG
        )
        self.port = port or self._listener.sockets[0].getsockname()[1]
        self._replicator.start(self.port)
        self.keep_timer()
        return self._listener

    def close(self, *, save: bool = True) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        if self._listener is not None:
            self._listener.close()
        if self._timer is not None:
            self._timer.cancel()
        self.commit()
        for connection in list(self.connections):
            connection.close()
        self.courier.close()
        self._replicator.close()
        if self._store is not None and not self._has_failed:
            try:
                self._store.close(save=save)
            except OSError as error:
                self._fail(error)

    def commit(self) -> bool:
        """Take what has changed to the disk, and then to replicas. True if replies may now leave.

        In the middle of a transaction or a script they may not, if there is a disk: half of one
        is never written.
        """
        engine = self.engine
        if engine.effects is None:
            return True
        if engine.current_client is not None:
            return self._store is None
        self._flush_effects()
        return not self._has_failed

    def _flush_effects(self) -> None:
        engine, store, changes = self.engine, self._store, None
        if self._has_failed:
            return
        if engine.effects:
            changes = Changes.of(engine, engine.effects)
            engine.effects.clear()
            self._replicator.add(changes)
        try:
            if store is not None:
                if changes is not None:
                    store.write(changes)
                store.settle()
        except OSError as error:
            self._fail(error)
        else:
            self._replicator.send()

    def _store_received(self, changes: Changes | None) -> None:
        self._commit_soon()
        if self._store is None:
            return
        try:
            if changes is None:
                self._store.start_over()
            else:
                self._store.write(changes)
        except OSError as error:
            self._fail(error)

    def _end_transfer(self, replies: list[Plain] | None) -> None:
        self.engine.end_transfer(replies, self.host.wall_clock_ms())
        self._commit_soon()
        for connection in self.connections:
            connection.schedule_turn()

    def _fail(self, error: OSError) -> None:
        """Memory now holds what the disk may not, so no reply at all can be trusted."""
        self._has_failed = True
        for connection in list(self.connections):
            connection.abort()
        self.close()
        self._on_stop(UsageError(f"stopped, since {DATA_FILE} cannot be written: {error.strerror}"))

    def _shut_down(self, save: bool) -> None:
        def stop() -> None:
            self.close(save=save)
            self._on_stop(None)

        asyncio.get_running_loop().call_soon(stop)

    def flush_soon(self, outbox: Outbox) -> None:
        """Writing after all the reads wakes a client with many connections once: twice the rate.

        All the writes of those reads share one sync, too.
        """
        self._to_flush.append(outbox)
        self._commit_soon()

    def _commit_soon(self) -> None:
        if not self._flush_is_due:
            self._flush_is_due = True
            asyncio.get_running_loop().call_soon(self._flush)

    def _flush(self) -> None:
        outboxes, self._to_flush, self._flush_is_due = self._to_flush, [], False
        if not self._is_closed and self.commit():
            for outbox in outboxes:
                outbox.send()

    def account(self, growth_bytes: int) -> None:
        """A connection's buffers have grown, or shrunk."""
        self._held_bytes += growth_bytes
        if growth_bytes > 0 and self._held_bytes > MAX_HELD_BYTES:
            greediest = max(self.connections, key=lambda connection: connection.held_bytes)
            greediest.drop("all clients together hold too much memory, and it holds the most")

    def keep_timer(self) -> None:
        """Call this after running commands. An idle server has no timer but for a deadline."""
        engine = self.engine
        deadline_ms = NEVER_MS if engine.is_replica else engine.next_deadline_ms
        if engine.pause is not self._timed_pause:
            for connection in self.connections:
                connection.schedule_turn()
        elif deadline_ms >= self._timed_deadline_ms:
            return
        self._timed_pause, self._timed_deadline_ms = engine.pause, deadline_ms
        if self._timer is not None:
            self._timer.cancel()
        expiry_ms = deadline_ms + _EXPIRY_DELAY_MS
        due_ms = engine.pause.until_ms if engine.pause else expiry_ms
        if due_ms < NEVER_MS:
            delay_ms = min(max(1, due_ms - self.host.wall_clock_ms()), _LONGEST_TIMER_MS)
            self._timer = asyncio.get_running_loop().call_later(delay_ms / 1000, self._ring)

    def _ring(self) -> None:
        now_ms = self.host.wall_clock_ms()
        if not self.engine.is_paused(now_ms):
            self.engine.expire_due(now_ms, _EXPIRED_PER_TURN)
            self._commit_soon()
        self._timed_deadline_ms = NEVER_MS + 1  # so that the timer is set again
        self.keep_timer()
