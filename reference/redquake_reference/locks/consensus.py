"""Writes and reads through the log, from any node.

A follower forwards a write to the leader, and answers its client on applying the entry.
An entry enters the log only in the term in which it was proposed. So once a later term's entry is
applied, a write that has not appeared never will, and may be proposed again.
"""

import asyncio
import contextlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from random import Random
from typing import TypeVar

from redquake_reference.locks.operations import Outcome
from redquake_reference.locks.raft.messages import Readable
from redquake_reference.locks.replica import Replica

T = TypeVar("T")

REQUEST_TIMEOUT_S = 2.0
TICKET_BYTES = 16  # each entry starts with one
NO_TICKET = bytes(TICKET_BYTES)

_ELECTION_PATIENCE_S = 1.5


class Trouble(Enum):
    TRYAGAIN = "surely had no effect"
    UNKNOWN = "may have taken effect, or may yet"


@dataclass(slots=True)
class _Write:
    term: int
    outcome: asyncio.Future[Outcome | Trouble]


@dataclass(slots=True)
class _Read:
    confirmed: asyncio.Future[bool]
    index: int | None = None


class Consensus:
    def __init__(self, replica: Replica, random: Random, on_cut_off: Callable[[], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._replica = replica
        self._raft = replica.raft
        self._on_cut_off = on_cut_off
        self._tickets = itertools.count(random.getrandbits(8 * TICKET_BYTES - 1) + 1)
        self._writes: dict[bytes, _Write] = {}
        self._reads: dict[bytes, _Read] = {}
        self._applied_term = 0
        self._reign: tuple[int, int] | None = None  # the term and its leader
        self._settled = asyncio.Event()  # there is a leader, or none has been found in time
        self._patience = self._loop.call_later(_ELECTION_PATIENCE_S, self._give_up)

    @property
    def is_cut_off(self) -> bool:
        return self._reign is None and self._settled.is_set()

    async def write(self, data: bytes) -> Outcome | Trouble:
        outcome: Outcome | Trouble = Trouble.TRYAGAIN
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(REQUEST_TIMEOUT_S):
                while outcome is Trouble.TRYAGAIN and await self._find_leader():
                    outcome = Trouble.UNKNOWN  # if time runs out now
                    outcome = await self._propose(data)
        return outcome

    async def catch_up(self) -> bool:
        """Wait until every write that has been answered, on any node, is applied here."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(REQUEST_TIMEOUT_S):
                while await self._find_leader():
                    if await self._confirm():
                        return True
        return False

    def close(self) -> None:
        self._patience.cancel()

    # What the log brings.

    def answer(self, ticket: bytes, outcome: Outcome) -> None:
        if write := self._writes.get(ticket):
            _settle(write.outcome, outcome)

    def notice_term(self, applied_term: int) -> None:
        if applied_term > self._applied_term:
            self._applied_term = applied_term
            for write in self._writes.values():
                if write.term < applied_term:
                    _settle(write.outcome, Trouble.TRYAGAIN)

    def notice_snapshot(self) -> None:
        """It may hold any of the writes that are waiting."""
        for write in self._writes.values():
            _settle(write.outcome, Trouble.UNKNOWN)

    def notice_reads(self, readable: list[Readable], applied_index: int) -> None:
        for answer in readable:
            if read := self._reads.get(answer.ticket):
                read.index = answer.index
        for read in self._reads.values():
            if read.index is not None and read.index <= applied_index:
                _settle(read.confirmed, True)

    def notice_leader(self) -> None:
        reign = None if self._raft.leader is None else (self._raft.term, self._raft.leader)
        if reign == self._reign:
            return
        self._reign = reign
        self._patience.cancel()
        if reign is None:
            self._settled.clear()
            self._patience = self._loop.call_later(_ELECTION_PATIENCE_S, self._give_up)
        else:
            self._settled.set()
        for read in self._reads.values():
            _settle(read.confirmed, False)

    def _give_up(self) -> None:
        self._settled.set()
        self._on_cut_off()

    async def _find_leader(self) -> bool:
        self.notice_leader()  # Raft may have lost it within this pass of the loop
        while not self._settled.is_set():
            await self._settled.wait()
            self.notice_leader()
        return self._raft.leader is not None

    async def _propose(self, data: bytes) -> Outcome | Trouble:
        ticket = next(self._tickets).to_bytes(TICKET_BYTES)
        write = self._writes[ticket] = _Write(self._raft.term, self._loop.create_future())
        self._replica.propose(ticket + data)
        try:
            return await write.outcome
        finally:
            del self._writes[ticket]

    async def _confirm(self) -> bool:
        ticket = next(self._tickets).to_bytes(TICKET_BYTES)
        read = self._reads[ticket] = _Read(self._loop.create_future())
        self._replica.read(ticket)
        try:
            return await read.confirmed
        finally:
            del self._reads[ticket]


def _settle(future: asyncio.Future[T], result: T) -> None:
    if not future.done():
        future.set_result(result)
