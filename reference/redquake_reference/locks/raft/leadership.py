"""What a leader does in its term: replicate, commit, and confirm that it still leads."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from redquake_reference.locks.raft.log import Log
from redquake_reference.locks.raft.messages import (
    Accept,
    Append,
    Commit,
    Heartbeat,
    Install,
    Message,
    Readable,
    Received,
    Reject,
)
from redquake_reference.locks.raft.records import Entry, Snapshot, Tuning

_MAX_UNCONFIRMED_READS = 65_536


@dataclass(slots=True)
class _Follower:
    node: int
    sent_index: int
    match_index: int = 0
    probing: bool = False  # where the logs agree is in doubt, so entries are held back
    round: int = 0  # the latest that it has answered
    was_heard: bool = False
    snapshot: Snapshot | None = None  # on its way; compaction meanwhile does not restart it
    snapshot_offset: int = 0


class Leadership:
    def __init__(
        self,
        term: int,
        log: Log,
        peers: list[int],
        tuning: Tuning,
        send: Callable[[int, Message], None],
    ) -> None:
        self._term = term
        self._log = log
        self._tuning = tuning
        self._send = send
        self._followers = {peer: _Follower(peer, log.last_index) for peer in peers}
        self._followers_needed = (len(peers) + 1) // 2  # with the leader, a majority
        self._round = 0
        self._reads: deque[tuple[int, int, Readable]] = deque()  # round, asker, answer
        self._announced_index = log.commit_index
        log.append(Entry(term, b""))  # committing it commits all before it (section 8)
        self._opening_index = log.last_index

    def propose(self, data: bytes) -> None:
        if self._log.last_index - self._log.commit_index < self._tuning.uncommitted_entries:
            self._log.append(Entry(self._term, data))

    def read(self, asker: int, ticket: bytes) -> None:
        """Only a round that starts after now can show that no newer leader had committed more."""
        if len(self._reads) < _MAX_UNCONFIRMED_READS:
            index = max(self._log.commit_index, self._opening_index)
            self._reads.append((self._round + 1, asker, Readable(self._term, ticket, index)))

    def heartbeat(self) -> None:
        self._round += 1
        for follower in self._followers.values():
            self._probe(follower)

    def had_quorum(self) -> bool:
        """Whether a majority was heard since this was last asked."""
        heard = sum(follower.was_heard for follower in self._followers.values())
        for follower in self._followers.values():
            follower.was_heard = False
        return heard >= self._followers_needed

    def flush(self) -> None:
        """Send what has built up, so that many proposals and reads share each message."""
        log = self._log
        for follower in self._followers.values():
            if follower.sent_index < log.last_index and not follower.probing:
                self._replicate(follower)
        if self._reads and self._reads[-1][0] > self._round:
            self.heartbeat()
        if log.commit_index > self._announced_index:
            self._announced_index = log.commit_index
            for node in self._followers:
                self._send(node, Commit(self._term, log.commit_index, self._term))

    def hear(self, sender: int, reply: Accept | Reject | Received) -> None:
        follower = self._followers[sender]
        follower.was_heard = True
        if isinstance(reply, Received):
            self._continue_snapshot(follower, reply)
            return
        if isinstance(reply, Accept):
            self._advance(follower, min(reply.match_index, self._log.last_index))
        else:
            self._back_up(follower, reply)
        follower.round = max(follower.round, reply.round)
        if self._reads:
            self._confirm_reads()

    def _reached_by_majority(self, values: list[int]) -> int:
        return sorted(values)[-self._followers_needed]

    def _advance(self, follower: _Follower, match_index: int) -> None:
        if match_index >= follower.sent_index:
            follower.sent_index, follower.probing, follower.snapshot = match_index, False, None
        if match_index > follower.match_index:
            follower.match_index = match_index
            self._commit()

    def _commit(self) -> None:
        index = self._reached_by_majority([each.match_index for each in self._followers.values()])
        if index >= self._opening_index:  # an older term's entry is never counted (section 5.4.2)
            self._log.commit(index)

    def _back_up(self, follower: _Follower, reject: Reject) -> None:
        if follower.probing and reject.previous_index != follower.sent_index:
            return
        follower.probing = True
        follower.sent_index = min(follower.sent_index, reject.try_index)
        self._probe(follower)

    def _confirm_reads(self) -> None:
        confirmed = self._reached_by_majority([each.round for each in self._followers.values()])
        while self._reads and self._reads[0][0] <= confirmed:
            _, asker, answer = self._reads.popleft()
            self._send(asker, answer)

    def _probe(self, follower: _Follower) -> None:
        index = follower.sent_index
        term = self._log.term_at(index)
        if term is None:
            self._send_snapshot(follower)
        else:
            beat = Heartbeat(self._term, index, term, [], self._log.commit_index, self._round)
            self._send(follower.node, beat)

    def _replicate(self, follower: _Follower) -> None:
        log, index = self._log, follower.sent_index
        term = log.term_at(index)
        if term is None:
            self._send_snapshot(follower)
        elif index < max(
            follower.match_index + self._tuning.entries_in_flight, self._opening_index
        ):
            entries = log.after(index, self._tuning.entries_per_message)
            follower.sent_index += len(entries)
            append = Append(self._term, index, term, entries, log.commit_index, self._round)
            self._send(follower.node, append)

    def _send_snapshot(self, follower: _Follower) -> None:
        follower.probing = True
        if follower.snapshot is None or not follower.snapshot_offset:
            follower.snapshot, follower.snapshot_offset = self._log.snapshot, 0
        snapshot, start = follower.snapshot, follower.snapshot_offset
        end = start + self._tuning.snapshot_chunk_bytes
        chunk, is_last = snapshot.data[start:end], end >= len(snapshot.data)
        self._send(
            follower.node, Install(self._term, snapshot.index, snapshot.term, start, chunk, is_last)
        )

    def _continue_snapshot(self, follower: _Follower, received: Received) -> None:
        if follower.snapshot is None or follower.snapshot.index != received.index:
            return
        if received.size_bytes != follower.snapshot_offset:  # else it answers a repeated chunk
            follower.snapshot_offset = received.size_bytes
            self._send_snapshot(follower)
