"""A backend server, and the proxy's connections to it.

A connection serves one client at a time, and is never used again after it has missed a reply, so
no reply can reach the wrong client. What was sent on it may still be on its way, though. So the
backend is made to close it before anything else is sent, and a late write never lands on a newer.
"""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from random import Random

from redquake_reference.link import Link
from redquake_reference.proxy.errors import ShardDown, Uncertain
from redquake_reference.proxy.settings import ShardSpec
from redquake_reference.wire import Error, Plain

Words = Sequence[bytes]

# How a proxy answers a connection that bears a name which it gave out itself.
LOOP = "LOOP this connection is the proxy's own"

_MAX_IDLE = 64
_LISTED_CLIENT = re.compile(rb"^id=(\d+) .*?\bname=(\S*)", re.MULTILINE)


def name_prefix(proxy_id: str) -> bytes:
    """How the names of a proxy's connections to its shards begin."""
    return f"redquake-proxy/{proxy_id}/".encode()


class _Link(Link):
    def stop_writing(self) -> None:
        if self.is_open:
            self._transport.write_eof()


class Line:
    """One connection to a shard."""

    def __init__(self, shard: "Shard", link: _Link, name: bytes, protocol: int) -> None:
        self.shard = shard
        self.link = link
        self.name = name
        self.protocol = protocol
        self.client_id = b""  # as the backend knows it
        self.has_timed_out = False
        self.is_owed_replies = False
        self._loop = asyncio.get_running_loop()

    async def exchange(self, commands: Sequence[Words]) -> list[Plain]:
        """Error replies are values. Raises Uncertain."""
        calls = [self.link.call(*words) for words in commands]
        self.is_owed_replies = True
        self._watchdog = self._loop.call_later(self.shard.timeout_s, self._check_silence)
        try:
            replies = [await call for call in calls]
        except ConnectionError:
            raise (self.silence() if self.has_timed_out else self.loss()) from None
        finally:
            self._watchdog.cancel()
        self.is_owed_replies = False
        return replies

    async def ask(self, *words: bytes) -> Plain:
        return (await self.demand([words]))[0]

    async def demand(self, commands: Sequence[Words]) -> list[Plain]:
        """For the proxy's own commands: an error reply is raised."""
        replies = await self.exchange(commands)
        for words, reply in zip(commands, replies, strict=True):
            if isinstance(reply, Error):
                name = words[0].decode()
                raise Error(f"ERR shard {self.shard.name} refused {name}: {reply.message}")
        return replies

    def silence(self) -> Uncertain:
        return Uncertain(f"shard {self.shard.name} was silent for {self.shard.timeout_s:g} s")

    def loss(self) -> Uncertain:
        return Uncertain(f"shard {self.shard.name} closed the connection")

    def _check_silence(self) -> None:
        left_s = self.link.heard_s + self.shard.timeout_s - self._loop.time()
        if left_s > 0.001:  # a long reply is still coming in
            self._watchdog = self._loop.call_later(left_s, self._check_silence)
        else:
            self.time_out()

    def time_out(self) -> None:
        self.has_timed_out = True
        self.link.close()


class Shard:
    def __init__(self, spec: ShardSpec, proxy_id: str, random: Random, timeout_ms: int) -> None:
        self.spec = spec
        self.name = spec.name
        self.timeout_s = timeout_ms / 1000
        self.failures = 0  # in a row
        self._random = random
        self._name_prefix = name_prefix(proxy_id) + f"{spec.name}/".encode()
        self._lines: dict[bytes, Line] = {}
        self._idle: dict[int, list[Line]] = {2: [], 3: []}  # by protocol
        self._abandoned = self._swept = 0
        self._is_closed = False

    async def borrow(self, protocol: int = 2) -> Line:
        """A connection for the caller alone, until `give_back`. Raises ShardDown."""
        line = self._take_idle(protocol) or await self.open(protocol)
        await self.fence(line)
        return line

    @asynccontextmanager
    async def borrowed(self) -> AsyncIterator[Line]:
        line = await self.borrow()
        try:
            yield line
        finally:
            self.give_back(line)

    def give_back(self, line: Line) -> None:
        idle = self._idle[line.protocol]
        if line.is_owed_replies:
            self._abandon(line)
        elif self._is_closed or len(idle) >= _MAX_IDLE:
            self.discard(line)
        else:
            idle.append(line)

    def discard(self, line: Line) -> None:
        line.link.close()
        self._lines.pop(line.name, None)

    def close(self) -> None:
        """Borrowed connections end when they come back."""
        self._is_closed = True
        self._drop_idle()

    def suspect_strays(self) -> None:
        self._abandoned += 1

    async def fence(self, line: Line) -> None:
        """Sweep if there is cause to. On ShardDown the line has been given back."""
        if self._swept == self._abandoned:
            return
        try:
            await self.sweep(line)
        except Uncertain as error:
            self.give_back(line)
            raise ShardDown(error.cause) from None
        except Error:  # a backend that forbids it can still be served, though not resharded
            self._swept = self._abandoned

    async def sweep(self, line: Line) -> None:
        """Have the backend close every connection of ours that we have given up."""
        abandoned = self._abandoned
        listed = _LISTED_CLIENT.findall(await line.ask(b"CLIENT", b"LIST"))
        if all(name != line.name for _, name in listed):
            raise Error(f"ERR shard {self.name} does not keep the names of its clients")
        await line.demand(
            [
                (b"CLIENT", b"KILL", b"ID", client_id)
                for client_id, name in listed
                if name.startswith(self._name_prefix) and name not in self._lines
            ]
        )
        self._swept = max(self._swept, abandoned)

    async def open(self, protocol: int, on_message: Callable[[Plain], None] | None = None) -> Line:
        try:
            async with asyncio.timeout(self.timeout_s):
                link = await _Link.open(self.spec.address, on_message)
        except (OSError, UnicodeError):
            raise ShardDown(f"shard {self.name} cannot be reached") from None
        name = b"%b%016x" % (self._name_prefix, self._random.getrandbits(64))
        line = self._lines[name] = Line(self, link, name, protocol)
        try:
            await self._greet(line)
        except BaseException as error:
            self.discard(line)
            if isinstance(error, Uncertain):
                raise ShardDown(error.cause) from None
            raise
        return line

    async def run_id(self) -> bytes | None:
        """Which server this is, whatever its address."""
        async with self.borrowed() as line:
            found = re.search(rb"^run_id:(\w+)", await line.ask(b"INFO", b"server"), re.MULTILINE)
        return found[1] if found else None

    async def _greet(self, line: Line) -> None:
        user, password = self.spec.user, self.spec.password
        required: list[Words] = [(b"HELLO", b"3")] if line.protocol == 3 else [(b"PING",)]
        if password:
            required.insert(0, (b"AUTH", user, password) if user else (b"AUTH", password))
        optional = [(b"CLIENT", b"SETNAME", line.name), (b"CLIENT", b"ID")]
        *replies, naming, client_id = await line.exchange([*required, *optional])
        for words, reply in zip(required, replies, strict=True):
            if isinstance(reply, Error):  # only its code, as the rest may quote the password
                raise ShardDown(f"shard {self.name} answered {words[0].decode()} with {reply.code}")
        if isinstance(naming, Error) and naming.message == LOOP:
            raise ShardDown(f"shard {self.name} is at the proxy's own address")
        if isinstance(client_id, int):
            line.client_id = b"%d" % client_id

    def _take_idle(self, protocol: int) -> Line | None:
        idle = self._idle[protocol]
        while idle:
            line = idle.pop()
            if line.link.is_open:
                return line
            self.discard(line)
        return None

    def _abandon(self, line: Line) -> None:
        self.discard(line)
        self.suspect_strays()
        if line.has_timed_out:  # the others would each cost a client as long a wait
            self._drop_idle()

    def _drop_idle(self) -> None:
        for idle in self._idle.values():
            while idle:
                self.discard(idle.pop())
