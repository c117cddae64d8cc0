"""One node's connection to another, on real sockets or in the simulation."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Any, Self, cast

from redquake_reference.address import Address
from redquake_reference.wire import (
    INCOMPLETE,
    Plain,
    ProtocolError,
    Push,
    ReplyParser,
    encode_command,
)


class Link(asyncio.Protocol):
    """`link = await Link.open(address)`, then `await link.call(b"PING")`. Calls may overlap.

    It never retries or times out: wrap it in `asyncio.timeout`. A reply to a cancelled call is
    dropped, so it never answers a later one.
    """

    def __init__(self, on_message: Callable[[Plain], None] | None) -> None:
        self._loop = asyncio.get_running_loop()
        self._on_message = on_message
        self._parser = ReplyParser()
        self._calls: deque[asyncio.Future[Plain]] = deque()
        self.closed = asyncio.Event()
        self.heard_s = self._loop.time()  # when bytes last arrived, on the loop's clock

    @classmethod
    async def open(
        cls, address: Address, on_message: Callable[[Plain], None] | None = None, source: str = ""
    ) -> Self:
        """`on_message` gets pushes, and any reply that no call awaits. Raises OSError.

        `source` is the address to connect from.
        """
        loop, local = asyncio.get_running_loop(), (source, 0) if source else None
        _, link = await loop.create_connection(lambda: cls(on_message), *address, local_addr=local)
        return link

    @property
    def is_open(self) -> bool:
        return not self._transport.is_closing()

    @property
    def local_address(self) -> Address:
        host, port, *_ = self._transport.get_extra_info("sockname")
        return host, port

    def call(self, *arguments: bytes) -> asyncio.Future[Plain]:
        """Sends at once. An error reply is a value; a lost connection raises ConnectionError."""
        reply: asyncio.Future[Plain] = self._loop.create_future()
        if self.is_open:
            self._calls.append(reply)
            self.send(*arguments)
        else:
            _fail(reply)
        return reply

    def send(self, *arguments: bytes) -> None:
        """A command that gets no reply, or whose reply is for `on_message`."""
        if self.is_open:
            self._transport.write(encode_command(arguments))

    def close(self) -> None:
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.heard_s = self._loop.time()
        self._parser.feed(data)
        try:
            while self.is_open and (reply := self._parser.next()) is not INCOMPLETE:
                self._take(reply)
        except ProtocolError:
            self.close()

    def connection_lost(self, exc: Exception | None) -> None:
        while self._calls:
            _fail(self._calls.popleft())
        self.closed.set()

    def _take(self, reply: Plain) -> None:
        if self._calls and not isinstance(reply, Push):
            call = self._calls.popleft()
            if not call.cancelled():
                call.set_result(reply)
        elif self._on_message is not None:
            self._on_message(reply)


def _fail(call: asyncio.Future[Any]) -> None:
    if not call.cancelled():
        call.set_exception(ConnectionError("the connection has ended"))
        call.exception()  # so that asyncio does not complain of a call that nobody awaits
