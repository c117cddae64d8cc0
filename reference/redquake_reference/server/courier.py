"""Carries MIGRATE's keys to their target."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from redquake_reference.address import Address
from redquake_reference.engine.transfer import Transfer
from redquake_reference.link import Link
from redquake_reference.wire import Plain

_KEEP_LINK_S = 10


class Courier:
    """One transfer at a time. The last link is kept for a while, as a slot move makes many."""

    def __init__(self, on_done: Callable[[list[Plain] | None], None]) -> None:
        """`on_done` gets the replies that came in time, or None if the target was not reached."""
        self._on_done = on_done
        self._task: asyncio.Task[None] | None = None
        self._kept: tuple[Address, Link] | None = None
        self._idle_timer: asyncio.TimerHandle | None = None

    def send(self, transfer: Transfer) -> None:
        if self._idle_timer is not None:
            self._idle_timer.cancel()
        self._task = asyncio.get_running_loop().create_task(self._carry(transfer))

    def close(self) -> None:
        for pending in (self._task, self._idle_timer):
            if pending is not None:
                pending.cancel()
        self._unlink()

    async def _carry(self, transfer: Transfer) -> None:
        timeout_s = transfer.timeout_ms / 1000
        replies: list[Plain] | None = None
        with suppress(OSError):
            async with asyncio.timeout(timeout_s):
                link = await self._link_to(transfer.target)
            replies = []
            for call in [link.call(*command) for command in transfer.commands]:
                async with asyncio.timeout(timeout_s):
                    replies.append(await call)
        if replies is None or len(replies) < len(transfer.commands):
            self._unlink()
        else:
            self._idle_timer = asyncio.get_running_loop().call_later(_KEEP_LINK_S, self._unlink)
        self._on_done(replies)

    async def _link_to(self, target: Address) -> Link:
        if self._kept is None or self._kept[0] != target or not self._kept[1].is_open:
            self._unlink()
            self._kept = target, await Link.open(target)
        return self._kept[1]

    def _unlink(self) -> None:
        if self._kept is not None:
            self._kept[1].close()
            self._kept = None
