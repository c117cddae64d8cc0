"""One client's bytes, to its session and back. What is held for it is bounded either way."""

from __future__ import annotations

import asyncio
import logging
from collections import deque
from typing import TYPE_CHECKING, cast

from redquake_reference.address import format_address
from redquake_reference.server.connection import MAX_UNREAD_MESSAGE_BYTES, MAX_UNSERVED_BYTES
from redquake_reference.server.outbox import Outbox
from redquake_reference.wire import Error, Reply, RequestParser, Several

if TYPE_CHECKING:
    from redquake_reference.proxy.proxy import Proxy

_READ_AHEAD_BYTES = 1024 * 1024
_PARSED_AT_ONCE_BYTES = 16 * 1024

_log = logging.getLogger(__name__)


class ProxyConnection(asyncio.Protocol):
    def __init__(self, proxy: Proxy) -> None:
        self._proxy = proxy
        self._loop = asyncio.get_running_loop()
        self._parser = RequestParser()
        self._unserved: deque[tuple[float, memoryview]] = deque()  # with its time of arrival
        self._unserved_bytes = 0
        self._news = asyncio.Event()
        self._flush_is_due = False
        self._ended: asyncio.Future[None] = self._loop.create_future()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        doubles = self._proxy.front.profile.double_format
        self._outbox = Outbox(self._transport, commit=lambda: True, doubles=doubles)
        client = self._client = self._proxy.front.connect(self._deliver)
        client.hang_up = self._kill
        client.address = format_address(transport.get_extra_info("peername"))
        client.local_address = format_address(transport.get_extra_info("sockname"))
        client.connected_ms = client.last_command_ms = self._proxy.host.wall_clock_ms()
        self._session = self._proxy.new_session(client)
        self._proxy.spawn(self._serve())

    def data_received(self, data: bytes) -> None:
        self._unserved.append((self._loop.time(), memoryview(data)))
        self._unserved_bytes += len(data)
        if self._unserved_bytes > MAX_UNSERVED_BYTES:
            self.drop("it sends on while it does not read its replies")
        self._pace_reading()
        self._account()
        self._news.set()

    def eof_received(self) -> bool:
        """A client that has only stopped writing still gets its replies, but waits for nothing."""
        self._note_hang_up()
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        self._account()
        self._note_hang_up()

    def pause_writing(self) -> None:
        self._outbox.is_full = True
        self._pace_reading()

    def resume_writing(self) -> None:
        self._outbox.is_full = False
        self._loop.call_soon(self._catch_up)

    def drop(self, reason: str) -> None:
        _log.warning("Dropped the client at %s: %s.", self._client.address, reason)
        self._transport.abort()

    async def _serve(self) -> None:
        """A command under way is seen through even if its client has gone: a move must know."""
        try:
            while await self._await_command():
                self._outbox.awaits_reply = True
                self._flush_soon()
                more_is_unparsed = self._unserved_bytes + self._parser.held_bytes > 0
                replies = await self._session.serve(self._parser.commands, more_is_unparsed)
                if self._proxy.killed:
                    await self._await_killed()
                for reply in replies:
                    await self._reply(reply)
            self._outbox.flush()
            self._transport.close()
        except BaseException:
            self._transport.abort()
            raise
        finally:
            self._session.close()
            self._ended.set_result(None)

    def _kill(self) -> None:
        self._transport.abort()
        self._proxy.killed.append(self._ended)

    async def _await_killed(self) -> None:
        """Until its shard has dropped it, a killed client's wait could still take an element."""
        killed, self._proxy.killed = self._proxy.killed, []
        if others := [each for each in killed if each is not self._ended]:
            await asyncio.wait(others, timeout=self._proxy.router.settings.timeout_ms / 1000)

    async def _await_command(self) -> bool:
        parser = self._parser
        while not (self._client.closing or self._transport.is_closing()):
            if parser.commands:
                return True
            if parser.error is not None:
                await self._reply(Error(f"ERR Protocol error: {parser.error}"))
                break
            if self._unserved:
                await self._parse_more()
            elif self._session.caller.hung_up.done():
                break
            else:
                await self._await_news()
        return False

    async def _parse_more(self) -> None:
        arrived_s, data = self._unserved.popleft()
        piece = bytes(data[:_PARSED_AT_ONCE_BYTES])
        self._parser.authenticated = self._client.authenticated
        if not self._client.authenticated:  # the limits change with AUTH, so do not read past it
            piece = piece[: piece.find(b"\n") + 1 or None]
        self._parser.feed(piece)
        self._session.caller.arrived_s = arrived_s
        self._unserved_bytes -= len(piece)
        self._pace_reading()
        if len(piece) < len(data):
            self._unserved.appendleft((arrived_s, data[len(piece) :]))
            await asyncio.sleep(0)  # other clients have a turn

    async def _reply(self, reply: Reply) -> None:
        self._outbox.add_reply(reply, self._client.protocol)
        self._flush_soon()
        while self._outbox.is_full and not self._transport.is_closing():
            await self._await_news()

    async def _await_news(self) -> None:
        self._news.clear()
        await self._news.wait()

    def _deliver(self, message: Reply) -> None:
        if self._transport.is_closing():
            return
        if self._outbox.parked_bytes > MAX_UNREAD_MESSAGE_BYTES:
            self.drop("it does not read its messages")
        else:
            self._outbox.add_message(message, self._client.protocol)
            self._flush_soon()

    def _catch_up(self) -> None:
        self._outbox.catch_up()
        self._flush_soon()
        self._news.set()

    def _flush_soon(self) -> None:
        if not self._flush_is_due:
            self._flush_is_due = True
            self._loop.call_soon(self._flush)

    def _flush(self) -> None:
        self._flush_is_due = False
        if self._outbox.awaits_reply:  # which is left to a shard, so messages need not wait
            self._outbox.add_reply(Several(), self._client.protocol)
        self._outbox.flush()
        self._account()

    def _account(self) -> None:
        held_bytes = 0
        if not self._transport.is_closing():
            held_bytes = self._unserved_bytes + self._parser.held_bytes + self._outbox.held_bytes
            if self._client.transaction is not None:
                held_bytes += self._client.transaction.queued_bytes
        self._proxy.holdings.update(self, held_bytes)

    def _pace_reading(self) -> None:
        """A client that does not read may be writing all its pipeline first, so it is read from."""
        if self._transport.is_closing() or self._session.caller.hung_up.done():
            return
        should_read = self._outbox.is_full or self._unserved_bytes < _READ_AHEAD_BYTES
        if should_read != self._transport.is_reading():
            (self._transport.resume_reading if should_read else self._transport.pause_reading)()

    def _note_hang_up(self) -> None:
        if not (hung_up := self._session.caller.hung_up).done():
            hung_up.set_result(None)
        self._news.set()
