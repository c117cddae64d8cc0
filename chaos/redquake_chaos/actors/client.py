"""A workload's connections. They never retry, and never reuse a socket that timed out."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from redquake_reference.wire import INCOMPLETE, Error, Reply, ReplyParser, encode_command
from redquake_worlds.world import Address

Word = str | bytes | int


class Refused(Exception):
    """The system said no, and the operation surely had no effect."""


class CommandError(Exception):
    """A request got no reply, or an error for one."""


class ErrorReply(CommandError):
    def __init__(self, command: Word, message: str) -> None:
        super().__init__(message)
        self.command = command
        self.code = message.partition(" ")[0]


@dataclass(slots=True)
class Traffic:
    """How many requests a client has sent that may change something."""

    requests: int = 0


class Connection:
    """To one node. It connects when it needs to."""

    def __init__(self, address: Address, timeout_ms: int, traffic: Traffic) -> None:
        self._address = address
        self._timeout_s = timeout_ms / 1000
        self._traffic = traffic
        self._session: Session | None = None

    def call(self, *words: Word) -> Awaitable[Reply]:
        if self._session is None or self._session.transport.is_closing():
            return self._connect_and_call(words)
        return self._session.call(*words)

    async def transaction(self, *commands: Sequence[Word]) -> list[Reply] | None:
        return await (await self.session()).transaction(*commands)

    async def session(self) -> "Session":
        """For commands that mean nothing on another socket, such as WATCH and then EXEC."""
        if self._session is None or self._session.transport.is_closing():
            session = await self._open()
            if self._session is None or self._session.transport.is_closing():
                self._session = session
            else:  # another task was quicker
                session.transport.close()
            self._session.traffic = self._traffic
        return self._session

    async def _connect_and_call(self, words: Sequence[Word]) -> Reply:
        return await (await self.session()).call(*words)

    async def _open(self) -> "Session":
        return await self._dial(self._address)

    async def _dial(self, address: Address) -> "Session":
        loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout(self._timeout_s):
                return (await loop.create_connection(lambda: Session(self._timeout_s), *address))[1]
        except OSError:
            raise CommandError("could not connect") from None


class Session(asyncio.Protocol):
    """One socket. Once it has ended, every request fails."""

    transport: asyncio.Transport

    def __init__(self, timeout_s: float) -> None:
        self.traffic = Traffic()
        self._timeout_s = timeout_s
        self._loop = asyncio.get_running_loop()
        self._parser = ReplyParser()
        self._waiting: deque[tuple[asyncio.Future[Reply], float]] = deque()  # with deadlines
        self._watching = False
        self._news = asyncio.Event()

    async def call(self, *words: Word) -> Reply:
        self._begin_requests(1)
        reply = await self._send(words)
        if isinstance(reply, Error):
            raise self._error(words[0], reply)
        return reply

    async def pipeline(self, *commands: Sequence[Word]) -> list[Reply]:
        self._begin_requests(len(commands))
        return await self._send_all(commands)

    async def transaction(self, *commands: Sequence[Word]) -> list[Reply] | None:
        """The replies from MULTI/EXEC, or None if a watched key had changed."""
        self._begin_requests(1)
        *_, replies = await self._send_all([["MULTI"], *commands, ["EXEC"]])
        return executed(replies)

    async def request(self, *commands: Sequence[Word]) -> list[Reply]:
        """Commands of which one at most changes anything. Errors are given as replies."""
        self._begin_requests(1)
        return await asyncio.gather(*map(self._send, commands))

    async def next_push(self) -> Reply:
        """What a subscriber is sent next, however long that takes."""
        while (push := self._parser.next()) is INCOMPLETE:
            if self.transport.is_closing():
                raise CommandError("connection lost")
            self._news.clear()
            await self._news.wait()
        return push

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self._parser.feed(data)
        self._news.set()
        while self._waiting and (reply := self._parser.next()) is not INCOMPLETE:
            waiter, _ = self._waiting.popleft()
            if not waiter.cancelled():
                waiter.set_result(reply)

    def connection_lost(self, exc: Exception | None) -> None:
        self._give_up("connection lost")

    def _begin_requests(self, count: int) -> None:
        if self.transport.is_closing():
            raise CommandError("connection lost")
        self.traffic.requests += count

    async def _send_all(self, commands: Sequence[Sequence[Word]]) -> list[Reply]:
        """At once. The last error among the replies is raised."""
        replies = await asyncio.gather(*map(self._send, commands))
        for words, reply in zip(reversed(commands), reversed(replies), strict=True):
            if isinstance(reply, Error):
                raise self._error(words[0], reply)
        return replies

    def _send(self, words: Sequence[Word]) -> asyncio.Future[Reply]:
        reply: asyncio.Future[Reply] = self._loop.create_future()
        self._waiting.append((reply, self._loop.time() + self._timeout_s))
        if not self._watching:
            self._watch()
        self.transport.write(encode_command(list(map(as_bytes, words))))
        return reply

    def _error(self, command: Word, reply: Error) -> ErrorReply:
        error = ErrorReply(command, reply.message)
        if error.code in ("READONLY", "EXECABORT"):  # it may no longer be the primary
            self.transport.close()
        return error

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
        self._news.set()
        while self._waiting:
            waiter, _ = self._waiting.popleft()
            if not waiter.cancelled():
                waiter.set_exception(CommandError(why))


def executed(replies: Reply) -> list[Reply] | None:
    """What EXEC gave. The first error inside it is raised."""
    if not isinstance(replies, list):
        return None
    for reply in replies:
        if isinstance(reply, Error):
            raise ErrorReply("EXEC", reply.message)
    return replies


@lru_cache(maxsize=1024)
def as_bytes(word: Word) -> bytes:
    return word if isinstance(word, bytes) else str(word).encode()
