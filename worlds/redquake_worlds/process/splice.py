"""Joins a real socket to one end of a connection in the world's network."""

import asyncio
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from redquake_worlds.process.host import RealLoop

_LINGER_NOT = struct.pack("ii", 1, 0)


class Splice:
    """Either side may be connected first; what it sends meanwhile waits for the other.

    The inner side runs on the host that stands for the socket's process, and pauses with it.
    """

    def __init__(self, loop: RealLoop, *, passes_resets: bool) -> None:
        self.inner = _Inner(self)
        self.outer = _Outer(self)
        self.loop = loop
        self.passes_resets = passes_resets
        self.on_outer_end: Callable[[], object] = lambda: None


class _Side(asyncio.Protocol):
    def __init__(self, splice: Splice) -> None:
        self._splice = splice
        self._transport: asyncio.Transport | None = None
        self._waiting: list[Callable[[asyncio.Transport], object]] = []

    def do(self, action: Callable[[asyncio.Transport], object]) -> None:
        if self._transport is None:
            self._waiting.append(action)
        elif not self._transport.is_closing():
            with suppress(OSError):  # the peer has gone, as the transport will soon hear
                action(self._transport)

    def close(self) -> None:
        self.do(lambda transport: transport.close())

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        for action in self._waiting:
            self.do(action)
        self._waiting.clear()


class _Inner(_Side):
    def data_received(self, data: bytes) -> None:
        self._splice.outer.do(lambda transport: transport.write(data))

    def eof_received(self) -> bool:
        self._splice.outer.do(lambda transport: transport.write_eof())
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        if exc is not None and self._splice.passes_resets:
            self._splice.outer.reset()
        else:
            self._splice.outer.close()


class _Outer(_Side):
    def reset(self) -> None:
        def abort(transport: asyncio.Transport) -> None:
            real = transport.get_extra_info("socket")
            real.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _LINGER_NOT)
            transport.abort()

        self.do(abort)

    def data_received(self, data: bytes) -> None:
        self._splice.loop.call_soon(self._splice.inner.do, lambda end: end.write(data))

    def connection_lost(self, exc: Exception | None) -> None:
        self._splice.on_outer_end()
        self._splice.loop.call_soon(self._splice.inner.close)
