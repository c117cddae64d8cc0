"""The lock service's client: what it gives back, and what it raises."""

from redquake_reference.locks.client.asynchronous import AsyncLockClient, LockState
from redquake_reference.locks.client.blocking import LockClient
from redquake_reference.locks.client.errors import (
    LockError,
    LockLost,
    NotAcquired,
    OutcomeUnknown,
    Unavailable,
)
from redquake_reference.locks.client.session import Grant

__all__ = [
    "AsyncLockClient",
    "Grant",
    "LockClient",
    "LockError",
    "LockLost",
    "LockState",
    "NotAcquired",
    "OutcomeUnknown",
    "Unavailable",
]
