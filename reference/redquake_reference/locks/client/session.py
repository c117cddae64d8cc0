"""A client's session, and the grants that end with it."""

import asyncio
import contextlib
import itertools
import math
from dataclasses import dataclass, field

from redquake_reference.locks.client.errors import LockError
from redquake_reference.locks.client.router import ATTEMPT_S, Router
from redquake_reference.wire import Error, Plain

_KEEPS_PER_TTL = 3


class Session:
    """It keeps itself alive until `end`, or until the service says that it is over."""

    def __init__(self, router: Router, id: bytes, ttl_s: float, asked_s: float) -> None:
        self.id = id
        self.request_ids = itertools.count(1)
        self.clock_s = asyncio.get_running_loop().time
        self.deadline_s = asked_s + ttl_s  # it surely lasts until then
        self.has_ended = False
        self._router = router
        self._ttl_s = ttl_s
        self._chores: dict[asyncio.Task[None], None] = {}
        self._add_chore(asyncio.create_task(self._keep_alive()))

    def notice(self, reply: Plain, asked_s: float) -> None:
        """Any request that the service has applied renews the session."""
        if not isinstance(reply, Error):
            self.deadline_s = max(self.deadline_s, asked_s + self._ttl_s)
        elif reply.code == "NOSESSION":
            self.end()

    def cancel_soon(self, request_id: bytes) -> None:
        """See to it that an acquire which nobody awaits leaves no lock held."""
        if not self.has_ended:
            self._add_chore(asyncio.create_task(self._insist(b"LOCK.CANCEL", self.id, request_id)))

    def end(self) -> None:
        self.has_ended = True
        for chore in self._chores:
            chore.cancel()

    def _add_chore(self, chore: asyncio.Task[None]) -> None:
        self._chores[chore] = None
        chore.add_done_callback(self._chores.pop)

    async def _keep_alive(self) -> None:
        while True:
            due_s = self.deadline_s - self._ttl_s * (1 - 1 / _KEEPS_PER_TTL)
            if self.clock_s() < due_s:
                await asyncio.sleep(due_s - self.clock_s() + 0.001)
            else:
                await self._insist(b"SESSION.KEEP", self.id)

    async def _insist(self, *words: bytes) -> None:
        attempt_s = min(ATTEMPT_S, self._ttl_s / _KEEPS_PER_TTL)
        while True:
            asked_s = self.clock_s()
            with contextlib.suppress(LockError):
                reply = await self._router.call(words, self._ttl_s, attempt_s=attempt_s)
                return self.notice(reply, asked_s)


@dataclass(eq=False)
class Grant:
    """One acquire of a lock. Hand `token` to whatever the lock guards."""

    name: str
    token: int
    depth: int  # above 1 if its owner had the lock already
    session: Session = field(repr=False)
    lease_end_s: float = field(repr=False)
    is_released: bool = field(default=False, repr=False)

    @property
    def deadline_s(self) -> float:
        """Until then nobody else can get the lock. It is on the loop's clock: `time.monotonic`."""
        if self.is_released or self.session.has_ended:
            return -math.inf
        return min(self.lease_end_s, self.session.deadline_s)

    @property
    def is_held(self) -> bool:
        return self.session.clock_s() < self.deadline_s
