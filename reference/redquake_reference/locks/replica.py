"""Gives Raft a disk, a network and a clock, and hands what it commits to a state machine."""

import asyncio
import math
from collections.abc import Callable
from typing import Protocol

from redquake_core.disk import Disk
from redquake_core.host import Host
from redquake_reference.locks.config import NodeConfig
from redquake_reference.locks.peers import Peer
from redquake_reference.locks.raft.core import BrokenPromise, Raft, Work
from redquake_reference.locks.raft.messages import Message, Readable
from redquake_reference.locks.raft.records import Entry, Snapshot
from redquake_reference.locks.store import Store

_SHORTEST_TIMER_MS = 1  # some loops ring a shorter one before their clock has moved


class Machine(Protocol):
    def restore(self, snapshot: Snapshot) -> None: ...

    def advance(self, committed: list[Entry], readable: list[Readable]) -> None:
        """Called after all work, also if both are empty."""

    def snapshot(self) -> bytes: ...

    def tick(self) -> float:
        """Do what is due. Gives the time at which more will be."""


class Replica:
    def __init__(
        self,
        host: Host,
        config: NodeConfig,
        disk: Disk,
        machine: Machine,
        on_failure: Callable[[Exception], None],
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._config = config
        self._machine = machine
        self._on_failure = on_failure
        size = len(config.addresses)
        self._store = Store(disk, config.node, size)
        durable = self._store.load()
        self.raft = Raft(config.node, size, durable, config.tuning, host.random, self.now_ms())
        self._peers = [Peer(address, config.secret, config.node) for address in config.addresses]
        self._timer: asyncio.TimerHandle | None = None
        self._timer_ms = math.inf
        self._work_is_due = False
        self._closed = False

    def start(self) -> None:
        if self.raft.log.snapshot.index:
            self._machine.restore(self.raft.log.snapshot)
        self._work_soon()

    def close(self) -> None:
        self._closed = True
        if self._timer is not None:
            self._timer.cancel()
        for peer in self._peers:
            peer.close()
        self._store.close()

    def now_ms(self) -> float:
        return self._loop.time() * 1000

    def receive(self, sender: int, message: Message) -> None:
        try:
            self.raft.receive(sender, message, self.now_ms())
        except BrokenPromise as error:
            self._fail(error)
        self._work_soon()

    def propose(self, data: bytes) -> None:
        self.raft.propose(data)
        self._work_soon()

    def read(self, ticket: bytes) -> None:
        self.raft.read(ticket)
        self._work_soon()

    def _fail(self, error: Exception) -> None:
        self._closed = True
        self._on_failure(error)

    def _work_soon(self) -> None:
        """All that arrives in one pass of the loop shares a sync."""
        if not self._work_is_due:
            self._work_is_due = True
            self._loop.call_soon(self._work)

    def _ring(self) -> None:
        self._timer_ms = math.inf
        self.raft.tick(self.now_ms())
        self._work()

    def _work(self) -> None:
        self._work_is_due = False
        if self._closed:
            return
        work = self.raft.take_work()
        try:
            if work.save is not None:
                self._store.save(work.save)
        except OSError as error:  # to go on would be to vouch for what the disk may not have
            self._fail(error)
            return
        for node, message in work.messages:
            self._peers[node].send(message)
        self._apply(work)
        self._set_timer(min(self.raft.next_tick_ms, self._machine.tick()))

    def _apply(self, work: Work) -> None:
        if work.restore is not None:
            self._machine.restore(work.restore)
        self._machine.advance(work.committed, work.readable)
        log = self.raft.log
        if (
            work.committed
            and log.commit_index - log.snapshot.index >= self._config.snapshot_entries
        ):
            self.raft.compact(self._machine.snapshot())
            self._work_soon()

    def _set_timer(self, due_ms: float) -> None:
        """One that rings early costs less than moving it with each heartbeat."""
        if due_ms < self._timer_ms:
            if self._timer is not None:
                self._timer.cancel()
            self._timer_ms = due_ms
            delay_ms = max(due_ms - self.now_ms(), _SHORTEST_TIMER_MS)
            self._timer = self._loop.call_later(delay_ms / 1000, self._ring)
