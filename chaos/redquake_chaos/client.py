"""What a workload's client has to work with. Its connections never retry."""

import asyncio
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass

from redquake_core.chaos import Settings
from redquake_core.host import Host
from redquake_reference.wire import INCOMPLETE, Error, Reply, ReplyParser, encode_command
from redquake_worlds.world import Address


class CommandError(Exception):
    """A command got an error for a reply, or no reply."""


@dataclass
class Env:
    client: int
    host: Host
    addresses: Mapping[str, Address]
    settings: Settings
    commands_sent: int = 0

    def connection(self, node: str) -> "Connection":
        return Connection(self, self.addresses[node])


class Connection:
    """Connects when it needs to. After a timeout it starts afresh, so no reply is ever crossed."""

    def __init__(self, env: Env, address: Address) -> None:
        self._env = env
        self._address = address
        self._timeout_s = env.settings.timeout_ms / 1000
        self._socket: _Socket | None = None

    async def call(self, *words: str | bytes | int) -> Reply:
        if self._socket is None or self._socket.transport.is_closing():
            self._socket = await self._connect()
        socket = self._socket
        command = encode_command(
            [word if isinstance(word, bytes) else str(word).encode() for word in words]
        )
        timer = socket.loop.call_later(self._timeout_s, socket.give_up, "timed out")
        self._env.commands_sent += 1
        reply = await socket.send(command)
        timer.cancel()
        if isinstance(reply, Error):
            raise CommandError(reply.message)
        return reply

    async def _connect(self) -> "_Socket":
        try:
            async with asyncio.timeout(self._timeout_s):
                loop = asyncio.get_running_loop()
                return (await loop.create_connection(_Socket, *self._address))[1]
        except OSError:
            raise CommandError("could not connect") from None


class _Socket(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self._parser = ReplyParser()
        self._waiting: deque[asyncio.Future[Reply]] = deque()

    def send(self, command: bytes) -> asyncio.Future[Reply]:
        reply: asyncio.Future[Reply] = self.loop.create_future()
        self._waiting.append(reply)
        self.transport.write(command)
        return reply

    def give_up(self, why: str) -> None:
        self.transport.close()
        while self._waiting:
            self._waiting.popleft().set_exception(CommandError(why))

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self._parser.feed(data)
        while (reply := self._parser.next()) is not INCOMPLETE:
            self._waiting.popleft().set_result(reply)

    def connection_lost(self, exc: Exception | None) -> None:
        self.give_up("connection lost")
