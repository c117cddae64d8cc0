"""What Raft keeps, and what it asks of its caller. Nodes are numbered from 0."""

from dataclasses import dataclass, field

import msgspec


class Entry(msgspec.Struct, frozen=True, array_like=True, gc=False):
    term: int
    data: bytes  # empty in the entry with which a leader opens its term


class Ballot(msgspec.Struct, frozen=True, array_like=True):
    term: int = 0
    voted_for: int | None = None


class Snapshot(msgspec.Struct, frozen=True, array_like=True):
    """The state once every entry up to `index` has been applied."""

    index: int = 0
    term: int = 0
    data: bytes = b""


class Change(msgspec.Struct, frozen=True, array_like=True):
    """A new ballot, and entries that take the place of all from `first_index` on."""

    ballot: Ballot
    first_index: int
    entries: list[Entry]


@dataclass
class Durable:
    """All that must outlive a power loss."""

    ballot: Ballot = field(default_factory=Ballot)
    snapshot: Snapshot = field(default_factory=Snapshot)
    entries: list[Entry] = field(default_factory=list)  # those after the snapshot

    def update(self, change: Change) -> None:
        self.ballot = change.ballot
        self.entries[change.first_index - self.snapshot.index - 1 :] = change.entries


@dataclass(frozen=True)
class Tuning:
    heartbeat_ms: int = 200
    election_ms: int = 600  # a follower waits between one and two of these
    entries_per_message: int = 256
    entries_in_flight: int = 2048
    uncommitted_entries: int = 16_384
    snapshot_chunk_bytes: int = 256 * 1024
