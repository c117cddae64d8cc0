"""The lock service's log entries, and their outcomes.

These are written to disk as arrays. A later release may add a field with a default at the end of
one, or a new kind; it may change nothing that is here.
"""

from enum import StrEnum
from typing import NamedTuple

import msgspec


class Expires(StrEnum):
    SESSION = "session"
    LEASE = "lease"
    WAIT = "wait"


class Timer(NamedTuple):
    kind: Expires
    subject: bytes  # a lock's name for a lease, or else a session
    request_id: int = 0  # for a wait


class _Record(msgspec.Struct, frozen=True, array_like=True, gc=False, tag=str.lower):
    pass


class Open(_Record, frozen=True):
    session: bytes
    ttl_ms: int


class Keep(_Record, frozen=True):
    session: bytes


class Close(_Record, frozen=True):
    session: bytes


class Acquire(_Record, frozen=True):
    session: bytes
    name: bytes
    lease_ms: int
    wait_ms: int = 0
    owner: bytes = b""
    request_id: int = 0  # 0 if the client gave none


class Extend(_Record, frozen=True):
    session: bytes
    name: bytes
    token: int
    lease_ms: int
    request_id: int = 0


class Release(_Record, frozen=True):
    session: bytes
    name: bytes
    token: int
    request_id: int = 0


class Claim(_Record, frozen=True):
    """A waiter whose turn has come takes the lock. Its node has timed the wait so far."""

    session: bytes
    request_id: int
    waited_ms: int


class Cancel(_Record, frozen=True):
    session: bytes
    request_id: int


class Expire(_Record, frozen=True):
    """The leader saw a timer run out. It is void if a later entry has restarted that timer."""

    timer: Timer
    started_index: int


Request = Acquire | Extend | Release
Operation = Open | Keep | Close | Request | Claim | Cancel | Expire


class Refusal(StrEnum):
    HELD = "HELD"
    NOTHELD = "NOTHELD"
    NOSESSION = "NOSESSION"
    CANCELLED = "CANCELLED"
    REUSED = "REUSED"
    FULL = "FULL"
    FORGOTTEN = "FORGOTTEN"


class Granted(_Record, frozen=True):
    """Both times count from when the client first sent its request."""

    token: int
    depth: int
    waited_ms: int  # the lease began no sooner
    safe_ms: int  # neither the lease nor the session ends sooner


class Queued(_Record, frozen=True):
    request_id: int
    has_turn: bool


Outcome = Granted | Queued | Refusal | int
