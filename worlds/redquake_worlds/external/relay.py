"""Relays one client connection from the world's network to the target, adding the prefix."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import cast

from redquake_core.text import printable
from redquake_reference.wire import (
    INCOMPLETE,
    Error,
    ProtocolError,
    ReplyParser,
    RequestParser,
    encode_command,
)
from redquake_worlds.external.address import Address
from redquake_worlds.external.confining import Confinement
from redquake_worlds.external.connection import PATIENT_SECONDS
from redquake_worlds.external.footprint import CONNECTION_BYTES, HISTOGRAM_BYTES, request_bytes
from redquake_worlds.external.memory import MemoryGuard
from redquake_worlds.external.scripts import STRAYED
from redquake_worlds.net.connection import End
from redquake_worlds.process.host import RealLoop
from redquake_worlds.world import Disturbed, WorldError

_READ_BYTES = 1 << 16

# The target will not or cannot do the work. That is no finding, though a checker could make it one.
_REFUSAL = re.compile(
    r"NOPERM|NOAUTH|MISCONF|NOREPLICAS|ERR The user executing|ERR ACL failure"
    r"|ERR (unknown command|the proxy does not support)|ERR max number of clients"
)
_ROLE_OR_SLOT_CHANGED = re.compile(
    r"(MOVED|ASK|TRYAGAIN|CLUSTERDOWN|MASTERDOWN|READONLY|LOADING|BUSY)\b"
)
_OF_A_GREETING = re.compile(r"['`\s](client|hello)\b", re.IGNORECASE)  # clients do without these

Action = Callable[[], Awaitable[object]]


class PrefixingRelay(asyncio.Protocol):
    """As a protocol it is on the target's host. Its actions run outside any host, in turn."""

    end: End
    _writer: asyncio.StreamWriter

    def __init__(
        self, host: RealLoop, target: Address, confinement: Confinement, memory: MemoryGuard
    ) -> None:
        self.is_busy = True
        self._host = host
        self._target = target
        self._confinement = confinement
        self._memory = memory
        self._requests = RequestParser()
        self._actions: asyncio.Queue[Action] = asyncio.Queue()
        self._may_end = False
        self._last_command = ""

    def do(self, action: Action) -> None:
        """After all that the client has sent so far has been passed on."""
        self.is_busy = True
        self._actions.put_nowait(action)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.end = cast(End, transport)
        self._host.scheduler.spawn(self._serve())

    def data_received(self, data: bytes) -> None:
        self._requests.feed(data)
        commands = [self._confinement.outward(command) for command in self._requests.commands]
        self._requests.commands.clear()
        if commands:
            self._last_command = commands[0][0].decode("latin-1").upper()
            self._may_end |= commands[-1][0].upper() == b"QUIT"
            self.do(partial(self._spend, HISTOGRAM_BYTES + sum(map(request_bytes, commands))))
            self.do(partial(self._write, b"".join(map(encode_command, commands))))
        if self._requests.error is not None:
            self.end.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self._may_end = True
        self.do(self._hang_up)

    async def _route(self) -> Address:
        return self._target

    async def _serve(self) -> None:
        await self._spend(CONNECTION_BYTES)
        route = await self._route()
        try:
            async with asyncio.timeout(PATIENT_SECONDS):
                reader, self._writer = await _dial(route)
                await self._greet(reader)
        except (OSError, EOFError) as error:
            reason = getattr(error, "strerror", None) or "no answer"
            raise Disturbed(f"cannot reach {self._target.shown}: {reason}") from None
        self._host.scheduler.spawn(self._pass_replies(reader))
        try:
            while True:
                self.is_busy = not self._actions.empty()
                await (await self._actions.get())()
        finally:
            self._may_end = True
            self._writer.transport.abort()

    async def _greet(self, reader: asyncio.StreamReader) -> None:
        """No reply is quoted, since a server may repeat the password that it was sent."""
        target, greeting = self._target, []
        if target.password is not None:
            greeting.append([b"AUTH", *([target.user] if target.user else []), target.password])
        if target.database:
            greeting.append([b"SELECT", b"%d" % target.database])
        self._writer.write(b"".join(map(encode_command, greeting)))
        for command in greeting:
            if not (await reader.readuntil()).startswith(b"+"):
                raise Disturbed(f"{target.shown} now refuses our {command[0].decode()}")

    async def _spend(self, size_bytes: int) -> None:
        if not self._memory.try_spend(size_bytes):
            await asyncio.to_thread(self._memory.spend, size_bytes)

    async def _write(self, data: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(data)

    async def _hang_up(self) -> None:
        self._writer.close()

    async def _pass_replies(self, reader: asyncio.StreamReader) -> None:
        replies, unfinished = ReplyParser(), b""
        with suppress(OSError):
            while data := await reader.read(_READ_BYTES):
                unfinished += data
                replies.feed(data)
                self._check_replies(replies)
                if not replies.has_part:
                    self._host.call_soon(self.end.write, self._confinement.inward(unfinished))
                    unfinished = b""
        if not self._may_end:
            raise Disturbed(
                f"{self._target.shown} closed a connection by itself, after {self._last_command}; "
                "a proxy may do so for a command that it lacks"
            )
        self._host.call_soon(self.end.close)

    def _check_replies(self, replies: ReplyParser) -> None:
        shown = self._target.shown
        try:
            while (reply := replies.next()) is not INCOMPLETE:
                self._memory.raise_if_oom(reply)
                for each in reply if isinstance(reply, list) else [reply]:
                    if isinstance(each, Error):
                        _check_error(shown, printable(each.message))
        except ProtocolError as error:
            raise WorldError(f"{shown} sent what is not RESP: {error}") from None


async def _dial(route: Address) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    if isinstance(route.endpoint, str):
        return await asyncio.open_unix_connection(route.endpoint)
    name = route.tls_name if route.tls else None
    return await asyncio.open_connection(*route.endpoint, ssl=route.tls, server_hostname=name)


def _check_error(shown: str, message: str) -> None:
    if STRAYED in message:
        raise WorldError(f"{message.partition(STRAYED)[0]}{STRAYED}; try --on local")
    if _ROLE_OR_SLOT_CHANGED.match(message):
        raise Disturbed(f"{shown} changed during a story: {message}")
    what = message.partition(", with args")[0]
    if _REFUSAL.match(message) and not _OF_A_GREETING.search(what):
        raise WorldError(f"{shown} refused what this scenario needs: {what}")
