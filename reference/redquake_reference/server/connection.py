"""One client's bytes, to the engine and back."""

import asyncio
from typing import cast

from redquake_core.host import Host
from redquake_reference.engine import Engine, Wait
from redquake_reference.wire import Error, Reply, RequestParser, encode_reply


class Connection(asyncio.Protocol):
    def __init__(self, engine: Engine, host: Host, open_ones: dict["Connection", None]) -> None:
        self._engine = engine
        self._host = host
        self._open_ones = open_ones
        self._parser = RequestParser()
        self._timeout: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._client = self._engine.connect(self._deliver)
        self._open_ones[self] = None

    def connection_lost(self, exc: Exception | None) -> None:
        del self._open_ones[self]
        self._parser.commands.clear()
        if self._timeout is not None:
            self._timeout.cancel()
        self._engine.disconnect(self._client)

    def abort(self) -> None:
        self._transport.abort()

    def data_received(self, data: bytes) -> None:
        self._parser.feed(data)
        self._serve()

    def _serve(self) -> None:
        client, commands = self._client, self._parser.commands
        replies = []
        while commands and client.wait is None:
            reply = self._engine.execute(client, commands.popleft(), self._host.wall_clock_ms())
            if not isinstance(reply, Wait):
                replies.append(encode_reply(reply, client.protocol))
            elif reply.timeout_ms:
                self._timeout = asyncio.get_running_loop().call_later(
                    reply.timeout_ms / 1000, self._engine.end_wait, client
                )
        if replies:
            self._transport.write(b"".join(replies))
        if self._parser.error is not None and client.wait is None:
            self._transport.write(encode_reply(Error(f"ERR Protocol error: {self._parser.error}")))
            self._transport.close()

    def _deliver(self, reply: Reply) -> None:
        if self._timeout is not None:
            self._timeout.cancel()
        self._transport.write(encode_reply(reply, self._client.protocol))
        asyncio.get_running_loop().call_soon(self._serve)
