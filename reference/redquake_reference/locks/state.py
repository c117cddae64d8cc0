"""What every node agrees on. A snapshot is a `State`, so its format is fixed as the log's is."""

from typing import Self
from zlib import crc32

import msgspec

from redquake_reference.locks.operations import Acquire, Outcome, Request, Timer

# A log replays rightly only under the limits that it was written with.
MAX_SESSIONS = 10_000
MAX_LOCKS_AND_WAITS = 100_000
ANSWERS_KEPT = 128  # for each session


class Lock(msgspec.Struct, array_like=True):
    session: bytes
    owner: bytes
    token: int
    depth: int


class Answer(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Kept for a request that may be repeated."""

    outcome: Outcome
    fingerprint: int | None = None  # None once it is cancelled, which may be before it arrives
    is_acquire: bool = False

    @classmethod
    def to(cls, request: Request, outcome: Outcome) -> Self:
        return cls(outcome, _fingerprint(request), isinstance(request, Acquire))

    def fits(self, request: Request) -> bool:
        return self.fingerprint in (None, _fingerprint(request))


class Session(msgspec.Struct, array_like=True):
    ttl_ms: int
    held: dict[int, bytes] = {}  # names, by token
    waits: dict[int, Acquire] = {}  # by request id
    answers: dict[int, Answer] = {}  # by request id, the oldest first
    forgotten_id: int = 0  # the highest whose answer has been dropped

    def remember(self, request_id: int, answer: Answer) -> None:
        self.answers[request_id] = answer
        if len(self.answers) > ANSWERS_KEPT:
            oldest = next(iter(self.answers))
            del self.answers[oldest]
            self.forgotten_id = max(self.forgotten_id, oldest)


class Span(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """No clock reading is shared. Each node counts from when it applied the entry."""

    started_index: int
    longest_ms: int  # what a node must count if it has only a snapshot to go by


class State(msgspec.Struct, array_like=True):
    index: int = 0  # of the last entry applied
    last_token: int = 0
    sessions: dict[bytes, Session] = {}
    locks: dict[bytes, Lock] = {}  # those that are held
    queues: dict[bytes, dict[Timer, None]] = {}  # each lock's waits, in order
    spans: dict[Timer, Span] = {}


def _fingerprint(request: Request) -> int:
    return crc32(msgspec.msgpack.encode(request))
