"""One node's part in Raft: elections, and following a leader.

Give it the time, messages, proposals and reads; then call `take_work`, and do that work in order.
"""

from dataclasses import dataclass
from enum import StrEnum
from random import Random

from redquake_reference.locks.raft.leadership import Leadership
from redquake_reference.locks.raft.log import Log
from redquake_reference.locks.raft.messages import (
    Accept,
    Append,
    Canvass,
    Commit,
    Elect,
    Install,
    Message,
    Pledge,
    Propose,
    Read,
    Readable,
    Received,
    Reject,
    Vote,
)
from redquake_reference.locks.raft.records import Ballot, Change, Durable, Entry, Snapshot, Tuning


class BrokenPromise(Exception):
    """Some node has voted twice, as it may after its disk lost a sync. To go on is unsafe."""


class Role(StrEnum):
    FOLLOWER = "follower"
    PRE_CANDIDATE = "pre-candidate"
    CANDIDATE = "candidate"
    LEADER = "leader"


@dataclass(slots=True)
class Work:
    """`save` must be synced before any of the rest is done, for the rest vouches for it."""

    save: Change | Durable | None
    messages: list[tuple[int, Message]]
    restore: Snapshot | None  # it takes the place of the caller's state
    committed: list[Entry]  # the next ones to apply
    readable: list[Readable]


class Raft:
    def __init__(
        self, node: int, size: int, durable: Durable, tuning: Tuning, random: Random, now_ms: float
    ) -> None:
        """The caller's state starts as `durable.snapshot`."""
        self.node = node
        self.term = durable.ballot.term
        self.role = Role.FOLLOWER
        self.leader: int | None = None
        self.log = Log(durable.snapshot, durable.entries)
        self._peers = [peer for peer in range(size) if peer != node]
        self._tuning = tuning
        self._random = random
        self._voted_for = durable.ballot.voted_for
        self._supporters: set[int] = set()
        self._leadership: Leadership | None = None
        self._heard_leader_ms = now_ms
        # Pre-vote makes an early try harmless, and a system that starts cold is soon ready.
        self._timeout_ms = now_ms + random.uniform(0, tuning.heartbeat_ms)
        self._resend_ms = now_ms
        self._arriving = (0, 0)  # the leader's term and the index of the snapshot in `_arrived`
        self._arrived = bytearray()
        self._saved_ballot = durable.ballot
        self._saved_snapshot = durable.snapshot
        self._applied_index = durable.snapshot.index
        self._outbox: list[tuple[int, Message]] = []
        self._readable: list[Readable] = []

    @property
    def has_voted(self) -> bool:
        return self._voted_for is not None

    @property
    def next_tick_ms(self) -> float:
        if self.role is Role.FOLLOWER:
            return self._timeout_ms
        return min(self._timeout_ms, self._resend_ms)

    def tick(self, now_ms: float) -> None:
        if now_ms >= self._timeout_ms:
            if self._leadership is None:
                self._stand(Role.PRE_CANDIDATE, now_ms)
            elif self._leadership.had_quorum():
                self._timeout_ms = now_ms + self._tuning.election_ms
            else:  # its heartbeats might keep the others from electing one that can hear them
                self._follow(None, now_ms)
        if self.role is not Role.FOLLOWER and now_ms >= self._resend_ms:
            self._resend(now_ms)

    def propose(self, data: bytes) -> None:
        """It enters the log in the present term or never. It is dropped if no leader is known."""
        if self._leadership is not None:
            self._leadership.propose(data)
        elif self.leader is not None:
            self._send(self.leader, Propose(self.term, data))

    def read(self, ticket: bytes) -> None:
        """Ask for a `Readable`, which may never come. No ticket may ever be used twice."""
        if self._leadership is not None:
            self._leadership.read(self.node, ticket)
        elif self.leader is not None:
            self._send(self.leader, Read(self.term, ticket))

    def compact(self, state: bytes) -> None:
        """Drop the entries handed out so far, for the state that applying them gave."""
        term = self.log.term_at(self._applied_index)
        assert term is not None
        self.log.start_from(Snapshot(self._applied_index, term, state))

    def receive(self, sender: int, message: Message, now_ms: float) -> None:
        if message.term > self.term:
            self.term, self._voted_for = message.term, None
            self._follow(None, now_ms)
        if message.term < self.term:
            if isinstance(message, Append | Install | Canvass | Elect):
                self._send(sender, Vote(self.term, granted=False))  # it learns the term from this
            return
        match message:
            case Append():
                self._follow(sender, now_ms)
                self._send(sender, self._append(message))
            case Accept() | Reject() | Received() if self._leadership is not None:
                self._leadership.hear(sender, message)
            case Commit() if self.log.term_at(message.index) == message.index_term:
                self.log.commit(message.index)
            case Propose() if self._leadership is not None:
                self._leadership.propose(message.data)
            case Read() if self._leadership is not None:
                self._leadership.read(sender, message.ticket)
            case Readable():
                self._readable.append(message)
            case Install():
                self._follow(sender, now_ms)
                self._send(sender, self._install(message))
            case Canvass():
                self._send(sender, Pledge(self.term, self._would_vote(message, now_ms)))
            case Elect():
                self._send(sender, Vote(self.term, self._vote(sender, message, now_ms)))
            case Pledge(granted=True) if self.role is Role.PRE_CANDIDATE:
                self._count(sender, now_ms)
            case Vote(granted=True) if self.role is Role.CANDIDATE:
                self._count(sender, now_ms)

    def take_work(self) -> Work:
        if self._leadership is not None:
            self._leadership.flush()
        log, restore = self.log, None
        if self._applied_index < log.snapshot.index:
            restore, self._applied_index = log.snapshot, log.snapshot.index
        committed = log.after(self._applied_index, log.commit_index - self._applied_index)
        self._applied_index = log.commit_index
        work = Work(self._take_unsaved(), self._outbox, restore, committed, self._readable)
        self._outbox, self._readable = [], []
        return work

    def _take_unsaved(self) -> Change | Durable | None:
        log, ballot = self.log, Ballot(self.term, self._voted_for)
        unsaved: Change | Durable
        if log.snapshot is not self._saved_snapshot:
            unsaved = Durable(ballot, log.snapshot, list(log.entries))
        elif log.saved_index < log.last_index or ballot != self._saved_ballot:
            unsaved = Change(ballot, log.saved_index + 1, log.after(log.saved_index))
        else:
            return None
        self._saved_ballot, self._saved_snapshot = ballot, log.snapshot
        log.saved_index = log.last_index
        return unsaved

    def _send(self, node: int, message: Message) -> None:
        if node == self.node:
            assert isinstance(message, Readable)
            self._readable.append(message)
        else:
            self._outbox.append((node, message))

    # Elections (section 5.2).

    def _restart_timeout(self, now_ms: float) -> None:
        self._timeout_ms = now_ms + self._tuning.election_ms * (1 + self._random.random())

    def _stand(self, role: Role, now_ms: float) -> None:
        """A pre-candidate keeps its term, so a node that is cut off disturbs nobody on return."""
        self.role, self.leader, self._supporters = role, None, {self.node}
        if role is Role.CANDIDATE:
            self.term, self._voted_for = self.term + 1, self.node
        self._restart_timeout(now_ms)
        self._resend(now_ms)

    def _resend(self, now_ms: float) -> None:
        self._resend_ms = now_ms + self._tuning.heartbeat_ms
        if self._leadership is not None:
            self._leadership.heartbeat()
            return
        request = Elect if self.role is Role.CANDIDATE else Canvass
        for peer in self._peers:
            if peer not in self._supporters:
                self._send(peer, request(self.term, self.log.last_index, self.log.last_term))

    def _would_vote(self, canvass: Canvass, now_ms: float) -> bool:
        has_leader = self.role is Role.LEADER or (
            self.leader is not None and now_ms < self._heard_leader_ms + self._tuning.election_ms
        )
        return not has_leader and not self.log.is_ahead_of(canvass.last_index, canvass.last_term)

    def _vote(self, candidate: int, request: Elect, now_ms: float) -> bool:
        if self._voted_for not in (None, candidate):
            return False
        if self.log.is_ahead_of(request.last_index, request.last_term):
            return False
        self._voted_for = candidate
        self._restart_timeout(now_ms)
        return True

    def _count(self, supporter: int, now_ms: float) -> None:
        self._supporters.add(supporter)
        if 2 * len(self._supporters) <= len(self._peers) + 1:
            return
        if self.role is Role.PRE_CANDIDATE:
            self._stand(Role.CANDIDATE, now_ms)
            return
        self.role, self.leader = Role.LEADER, self.node
        self._leadership = Leadership(self.term, self.log, self._peers, self._tuning, self._send)
        self._timeout_ms = now_ms + self._tuning.election_ms
        self._resend_ms = now_ms + self._tuning.heartbeat_ms

    # Following (sections 5.3 and 7).

    def _follow(self, leader: int | None, now_ms: float) -> None:
        if leader is not None and self.leader not in (None, leader):
            raise BrokenPromise(f"term {self.term} has two leaders")
        # A new term alone leaves the timeout running, or a node that cannot win could stall all.
        if leader is not None or self.role is Role.LEADER:
            self._heard_leader_ms = now_ms
            self._restart_timeout(now_ms)
        self.role, self.leader, self._leadership = Role.FOLLOWER, leader, None

    def _append(self, append: Append) -> Accept | Reject:
        log, previous = self.log, append.previous_index
        # What is committed is in every later leader's log, even if we have compacted it.
        if previous > log.commit_index and log.term_at(previous) != append.previous_term:
            return Reject(self.term, previous, log.before_conflict(previous), append.round)
        log.merge(previous, append.entries)
        match_index = previous + len(append.entries)
        log.commit(min(append.commit_index, match_index))
        return Accept(self.term, max(match_index, log.commit_index), append.round)

    def _install(self, piece: Install) -> Accept | Received:
        if piece.index > self.log.commit_index:
            if self._arriving != (piece.term, piece.index):
                self._arriving, self._arrived = (piece.term, piece.index), bytearray()
            fits = piece.offset == len(self._arrived)
            if fits:
                self._arrived += piece.chunk
            if not (fits and piece.is_last):
                return Received(self.term, piece.index, len(self._arrived))
            self.log.start_from(Snapshot(piece.index, piece.index_term, bytes(self._arrived)))
            self._arrived = bytearray()
        return Accept(self.term, self.log.commit_index, round=0)
