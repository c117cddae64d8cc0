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
        command = encode_command(
            [word if isinstance(word, bytes) else str(word).encode() for word in words]
        )
        self._env.commands_sent += 1
        reply = await self._socket.send(command, self._timeout_s)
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
        self._loop = asyncio.get_running_loop()
        self._parser = ReplyParser()
        self._waiting: deque[tuple[asyncio.Future[Reply], float]] = deque()  # with deadlines
        self._watching = False

    def send(self, command: bytes, timeout_s: float) -> asyncio.Future[Reply]:
        reply: asyncio.Future[Reply] = self._loop.create_future()
        self._waiting.append((reply, self._loop.time() + timeout_s))
        if not self._watching:
            self._watch()
        self.transport.write(command)
        return reply

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self._parser.feed(data)
        while self._waiting and (reply := self._parser.next()) is not INCOMPLETE:
            waiter, _ = self._waiting.popleft()
            if not waiter.cancelled():
                waiter.set_result(reply)

    def connection_lost(self, exc: Exception | None) -> None:
        self._give_up("connection lost")

    def _watch(self, overdue: asyncio.Future[Reply] | None = None) -> None:
        """One timer follows the oldest command, which costs less than a timer for each."""
        self._watching = bool(self._waiting)
        if self._waiting:
            oldest, deadline_s = self._waiting[0]
            if oldest is overdue:
                self._give_up("timed out")
            else:
                self._loop.call_at(deadline_s, self._watch, oldest)

    def _give_up(self, why: str) -> None:
        self.transport.close()
        while self._waiting:
            waiter, _ = self._waiting.popleft()
            if not waiter.cancelled():
                waiter.set_exception(CommandError(why))
