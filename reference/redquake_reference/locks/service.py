"""One node's lock table, kept in step by Raft: it answers requests, and ends what has run out."""

import asyncio
import logging
import math
from collections.abc import Callable
from typing import Any

from msgspec import msgpack

from redquake_core.disk import Disk
from redquake_core.host import Host
from redquake_reference.locks.config import NodeConfig
from redquake_reference.locks.consensus import NO_TICKET, TICKET_BYTES, Consensus, Trouble
from redquake_reference.locks.countdowns import DRIFT, GRAIN_MS, Countdowns
from redquake_reference.locks.operations import (
    Acquire,
    Cancel,
    Claim,
    Expire,
    Expires,
    Operation,
    Outcome,
    Queued,
    Timer,
)
from redquake_reference.locks.raft.core import Role
from redquake_reference.locks.raft.messages import Readable
from redquake_reference.locks.raft.records import Entry, Snapshot
from redquake_reference.locks.replica import Replica
from redquake_reference.locks.table import LockTable

_EXPIRE_AGAIN_MS = 1000  # in case the entry was dropped
_OPERATION = msgpack.Decoder(Operation)

_log = logging.getLogger(__name__)


class Service:
    def __init__(
        self, host: Host, config: NodeConfig, disk: Disk, on_failure: Callable[[Exception], None]
    ) -> None:
        self.replica = Replica(host, config, disk, self, on_failure)
        self.consensus = Consensus(self.replica, host.random, on_cut_off=self._wake_all)
        self._countdowns = Countdowns(self.replica.now_ms)
        self.table = LockTable(self._countdowns)
        self.applied_index = 0
        self._parked: dict[Timer, list[asyncio.Future[Outcome]]] = {}
        self._led_term = 0
        self.replica.start()

    def close(self) -> None:
        self.consensus.close()
        self.replica.close()

    async def write(self, operation: Operation) -> Outcome | Trouble:
        return await self.consensus.write(msgpack.encode(operation))

    async def acquire(self, request: Acquire, hung_up: asyncio.Future[None]) -> Outcome | Trouble:
        """Wait in the queue if need be. A request with an id keeps its place for a repeat."""
        arrived_ms = self.replica.now_ms()
        outcome = await self.write(request)
        if not isinstance(outcome, Queued):
            return outcome
        wait = Timer(Expires.WAIT, request.session, outcome.request_id)
        outcome = self.table.outcome_of(wait)
        while isinstance(outcome, Queued):
            if hung_up.done() and not request.request_id:
                await self.write(Cancel(wait.subject, wait.request_id))
            if hung_up.done() or self.consensus.is_cut_off:
                return Trouble.UNKNOWN
            if outcome.has_turn:
                return await self._claim(wait, arrived_ms)
            outcome = await self._park(wait, hung_up)
        return outcome

    async def _claim(self, wait: Timer, arrived_ms: float) -> Outcome | Trouble:
        waited_ms = (self.replica.now_ms() - arrived_ms) * (1 - DRIFT) - GRAIN_MS
        outcome = await self.write(Claim(wait.subject, wait.request_id, max(0, int(waited_ms))))
        return Trouble.UNKNOWN if isinstance(outcome, Trouble | Queued) else outcome

    async def _park(self, wait: Timer, hung_up: asyncio.Future[None]) -> Outcome:
        woken: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        parked = self._parked.setdefault(wait, [])
        parked.append(woken)
        either: list[asyncio.Future[Any]] = [woken, hung_up]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not woken.done():
            parked.remove(woken)
            if not parked:
                del self._parked[wait]
        elif not isinstance(woken.result(), Queued):
            return woken.result()  # many waits may end together, more than the table remembers
        return self.table.outcome_of(wait)

    def _wake(self, wait: Timer, outcome: Outcome) -> None:
        for woken in self._parked.pop(wait, ()):
            woken.set_result(outcome)

    def _wake_all(self) -> None:
        for wait in list(self._parked):
            self._wake(wait, self.table.outcome_of(wait))

    # The replica's `Machine`.

    def snapshot(self) -> bytes:
        return self.table.snapshot()

    def restore(self, snapshot: Snapshot) -> None:
        self.table.restore(snapshot.data)
        self.applied_index = snapshot.index
        self.consensus.notice_snapshot()
        self._wake_all()

    def advance(self, committed: list[Entry], readable: list[Readable]) -> None:
        for entry in committed:
            self.applied_index += 1
            if entry.data:
                operation = _OPERATION.decode(entry.data[TICKET_BYTES:])
                outcome = self.table.apply(self.applied_index, operation)
                self.consensus.answer(entry.data[:TICKET_BYTES], outcome)
        if committed:
            self.consensus.notice_term(committed[-1].term)
        while self.table.woken:
            self._wake(*self.table.woken.popitem())
        self.consensus.notice_reads(readable, self.applied_index)
        self.consensus.notice_leader()

    def tick(self) -> float:
        raft = self.replica.raft
        if raft.role is not Role.LEADER:
            return math.inf
        if raft.term > self._led_term:
            self._start_leading(raft.term)
        for timer in self._countdowns.ended(_EXPIRE_AGAIN_MS):
            expire = Expire(timer, self.table.state.spans[timer].started_index)
            self.replica.propose(NO_TICKET + msgpack.encode(expire))
        return self._countdowns.next_end_ms()

    def _start_leading(self, term: int) -> None:
        """Sessions get a fresh start, as nobody could keep one alive while there was no leader."""
        self._led_term = term
        _log.info("Elected leader in term %d.", term)
        for session_id, session in self.table.state.sessions.items():
            self._countdowns.start(Timer(Expires.SESSION, session_id), session.ttl_ms)
