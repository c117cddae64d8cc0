"""Raft's messages between nodes. Each is a RESP command, such as RAFT.APPEND, with no reply."""

import asyncio
import contextlib
from collections import deque
from typing import get_args

from msgspec import msgpack

from redquake_reference.address import Address
from redquake_reference.link import Link
from redquake_reference.locks.raft.messages import Message
from redquake_reference.wire import Plain

GREETING = b"RAFT.HELLO"  # with the system's secret, and the sender's number
PROBE = b"PING"

_NAMES = {kind: b"RAFT." + kind.__name__.upper().encode() for kind in get_args(Message)}
_DIAL_TIMEOUT_S = 1.0
_REDIAL_S = 0.05
_PROBE_S = 1.0
_MAX_BACKLOG = 256

decode_message = msgpack.Decoder(Message).decode


class Peer:
    """The way to one other node. It connects when it has something to send, and may lose it."""

    def __init__(self, address: Address, secret: bytes, sender: int) -> None:
        self._loop = asyncio.get_running_loop()
        self._address = address
        self._greeting = (GREETING, secret, b"%d" % sender)
        self._link: Link | None = None
        self._dialling: asyncio.Task[None] | None = None
        self._backlog: deque[Message] = deque(maxlen=_MAX_BACKLOG)
        self._probe: asyncio.Future[Plain] | None = None
        self._next_probe_s = 0.0

    def send(self, message: Message) -> None:
        link = self._link
        if link is not None and self._loop.time() >= self._next_probe_s:
            self._check(link)
        if link is not None and link.is_open:
            link.send(_NAMES[type(message)], msgpack.encode(message))
            return
        self._backlog.append(message)
        if self._dialling is None:
            self._link = None
            self._dialling = self._loop.create_task(self._dial())

    def close(self) -> None:
        if self._dialling is not None:
            self._dialling.cancel()
        if self._link is not None:
            self._link.close()

    def _check(self, link: Link) -> None:
        """Drop a link that has gone silent. This also bounds what can pile up in its buffer."""
        if self._probe is not None and not self._probe.done():
            link.close()
        else:
            self._probe = link.call(PROBE)
            self._next_probe_s = self._loop.time() + _PROBE_S

    async def _dial(self) -> None:
        with contextlib.suppress(OSError):
            async with asyncio.timeout(_DIAL_TIMEOUT_S):
                self._link = await Link.open(self._address)
        if self._link is None:
            self._backlog.clear()
            await asyncio.sleep(_REDIAL_S)
            self._dialling = self._loop.create_task(self._dial()) if self._backlog else None
            return
        self._dialling = None
        self._probe = self._link.call(*self._greeting)
        self._next_probe_s = self._loop.time() + _PROBE_S
        for _ in range(len(self._backlog)):
            self.send(self._backlog.popleft())
