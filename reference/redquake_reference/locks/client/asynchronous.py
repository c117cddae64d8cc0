"""The lock service's client for asyncio."""

import asyncio
import contextlib
import itertools
import math
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any, Self
from weakref import WeakKeyDictionary

from redquake_core.errors import UsageError
from redquake_reference.locks.client.errors import (
    LockError,
    LockLost,
    NotAcquired,
    OutcomeUnknown,
    Unavailable,
)
from redquake_reference.locks.client.router import ATTEMPT_S, Router, parse_address
from redquake_reference.locks.client.session import Grant, Session
from redquake_reference.locks.syntax import MAX_DURATION_MS, MAX_NAME_BYTES, MIN_BEAT_MS, MIN_TTL_MS
from redquake_reference.wire import Error, Plain

DEFAULT_SESSION_TTL_S = 10.0
DEFAULT_TIMEOUT_S = 10.0

_USUAL_DELAY_S = 0.1


@dataclass(frozen=True)
class LockState:
    token: int | None  # None if it is free
    depth: int
    waiters: int
    last_token: int  # the highest that the service has given, for any lock


class AsyncLockClient:
    """Give the address of any node, or of several. It opens a session when it needs one.

    A request moves from node to node for up to `timeout_s`, and takes effect once.
    """

    def __init__(
        self,
        *urls: str,
        session_ttl_s: float = DEFAULT_SESSION_TTL_S,
        timeout_s: float = DEFAULT_TIMEOUT_S,
    ) -> None:
        if not urls:
            raise UsageError("a lock client needs an address, such as redis://127.0.0.1:7000")
        _milliseconds("timeout_s", timeout_s)
        self._router = Router([parse_address(url) for url in urls])
        self._ttl_ms = _milliseconds("session_ttl_s", session_ttl_s, MIN_TTL_MS)
        self._timeout_s = timeout_s
        self._beat_ms = max(MIN_BEAT_MS, int(min(timeout_s, ATTEMPT_S) / 2 * 1000))
        self._session: Session | None = None
        self._is_closed = False
        self._opening = asyncio.Lock()
        self._owners: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
        self._owner_numbers = itertools.count(1)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    @contextlib.asynccontextmanager
    async def lock(
        self, name: str, lease_s: float, wait_s: float = math.inf, owner: str | None = None
    ) -> AsyncIterator[Grant]:
        """Hold a lock for a block. Leaving it raises `LockLost` if the lock was lost meanwhile."""
        grant = await self.acquire(name, lease_s, wait_s, owner)
        try:
            yield grant
        except BaseException:
            with contextlib.suppress(LockError):
                await self.release(grant)
            raise
        await self.release(grant)

    async def acquire(
        self, name: str, lease_s: float, wait_s: float = math.inf, owner: str | None = None
    ) -> Grant:
        """Wait in line for up to `wait_s`, or raise `NotAcquired`.

        The lock is reentrant for its owner, which by default is the calling task. An acquire that
        is cancelled, or ends in `OutcomeUnknown`, is withdrawn in the background.
        """
        lease_ms = _milliseconds("lease_s", lease_s)
        if not wait_s >= 0:
            raise UsageError(f"wait_s must be 0 or more, not {wait_s}")
        owner = owner or self.owner_name(asyncio.current_task())
        clock_s = asyncio.get_running_loop().time
        give_up_s = clock_s() + wait_s
        while clock_s() < give_up_s + self._timeout_s:
            left_ms = max(0, give_up_s - clock_s()) * 1000
            wait_ms = math.ceil(min(left_ms, MAX_DURATION_MS))
            with contextlib.suppress(LockLost):  # the session had ended, so a new one tries
                if grant := await self._try_acquire(name, lease_ms, wait_ms, owner):
                    return grant
                if left_ms <= MAX_DURATION_MS:
                    raise NotAcquired(f"another has the lock {name!r}")
        raise Unavailable("the session ended before the lock was granted")

    async def extend(self, grant: Grant, lease_s: float) -> None:
        """Make the lease last at least `lease_s` from now."""
        lease_ms = _milliseconds("lease_s", lease_s)
        asked_s = grant.session.clock_s()
        _expect_held(grant)
        await self._change(grant.session, b"LOCK.EXTEND", grant.name, grant.token, lease_ms)
        grant.lease_end_s = max(grant.lease_end_s, asked_s + lease_ms / 1000)

    async def release(self, grant: Grant) -> int:
        """Gives the depth that is left: 0 once the lock is free."""
        _expect_held(grant)
        grant.is_released = True
        try:
            return int(await self._change(grant.session, b"LOCK.RELEASE", grant.name, grant.token))
        except Unavailable:
            grant.is_released = False
            raise

    async def read(self, name: str, *, sync: bool = True) -> LockState:
        """Without `sync` it is one node's view, which needs no leader and may be old."""
        words = _words(b"LOCK.READ", name, b"SYNC" if sync else b"LOCAL")
        state = _fields(_checked(await self._router.call(words, self._timeout_s)))
        return LockState(state[b"token"], state[b"depth"], state[b"waiters"], state[b"last-token"])

    async def close(self) -> None:
        """End the session, which frees its locks at once. Failing that, it runs out."""
        session, self._is_closed = self._session, True
        with contextlib.closing(self._router), contextlib.suppress(LockError):
            if session is not None and not session.has_ended:
                session.end()
                await self._router.call([b"SESSION.CLOSE", session.id], self._timeout_s)

    def owner_name(self, actor: object) -> str:
        """A name for a task or a thread, which no later one gets."""
        if actor not in self._owners:
            self._owners[actor] = f"#{next(self._owner_numbers)}"
        return self._owners[actor]

    async def _live_session(self) -> Session:
        clock_s = asyncio.get_running_loop().time
        deadline_s = clock_s() + self._timeout_s
        async with self._opening:
            if not self._is_closed and (self._session is None or self._session.has_ended):
                asked_s, words = clock_s(), _words(b"SESSION.OPEN", self._ttl_ms)
                session_id = _checked(await self._router.call(words, deadline_s - asked_s))
                if not self._is_closed:
                    self._session = Session(self._router, session_id, self._ttl_ms / 1000, asked_s)
        if self._is_closed or self._session is None:
            raise Unavailable("this client is closed")
        return self._session

    async def _try_acquire(
        self, name: str, lease_ms: int, wait_ms: int, owner: str
    ) -> Grant | None:
        session = await self._live_session()
        asked_s, lease_s = session.clock_s(), lease_ms / 1000
        options = (b"WAIT", wait_ms, b"OWNER", owner, b"BEAT", self._beat_ms)
        reply = await self._change(
            session, b"LOCK.ACQUIRE", name, lease_ms, *options, wait_s=wait_ms / 1000
        )
        if reply is None:
            return None
        granted = _fields(reply)
        began_s = asked_s + granted[b"waited-ms"] / 1000
        session.notice(reply, began_s)
        grant = Grant(name, granted[b"token"], granted[b"depth"], session, began_s + lease_s)
        if session.clock_s() > began_s + max(lease_s / 2, _USUAL_DELAY_S):
            await self._freshen(grant, lease_s)
        return grant

    async def _freshen(self, grant: Grant, lease_s: float) -> None:
        """After a change of node, little of a lease may be left that can be counted on."""
        try:
            await self.extend(grant, lease_s)
        except LockError as error:
            raise OutcomeUnknown(f"the grant came too late to count on: {error}") from None

    async def _change(
        self, session: Session, command: bytes, *arguments: bytes | str | int, wait_s: float = 0
    ) -> Plain:
        while True:
            request_id = b"%d" % next(session.request_ids)
            words = _words(command, session.id, *arguments, b"ID", request_id)
            asked_s = session.clock_s()
            try:
                reply = await self._router.call(
                    words, self._timeout_s, changes_locks=True, wait_s=wait_s
                )
            except (OutcomeUnknown, asyncio.CancelledError):
                if command == b"LOCK.ACQUIRE":
                    session.cancel_soon(request_id)
                raise
            session.notice(reply, asked_s)
            if not (isinstance(reply, Error) and reply.code == "FORGOTTEN"):  # it was overtaken
                return _checked(reply)


def _expect_held(grant: Grant) -> None:
    if grant.is_released:
        raise LockLost(f"this grant of {grant.name!r} has been released")
    if grant.session.has_ended:
        raise LockLost(f"the session that held {grant.name!r} has ended")


def _milliseconds(name: str, seconds: float, least_ms: int = 1) -> int:
    if not least_ms <= seconds * 1000 <= MAX_DURATION_MS:
        raise UsageError(
            f"{name} must be from {least_ms / 1000} to {MAX_DURATION_MS // 1000}, not {seconds}"
        )
    return math.ceil(seconds * 1000)


def _words(*words: bytes | str | int) -> list[bytes]:
    encoded = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    if not all(0 < len(word) <= MAX_NAME_BYTES for word in encoded):
        raise UsageError(f"a lock's name and its owner must have 1 to {MAX_NAME_BYTES} bytes")
    return encoded


def _fields(reply: list[Any]) -> dict[bytes, Any]:
    return dict(zip(reply[::2], reply[1::2], strict=True))


def _checked(reply: Plain) -> Plain:
    if not isinstance(reply, Error):
        return reply
    errors = {"NOTHELD": LockLost, "NOSESSION": LockLost, "FULL": Unavailable, "ERR": UsageError}
    raise errors.get(reply.code, LockError)(reply.message.partition(" ")[2])
