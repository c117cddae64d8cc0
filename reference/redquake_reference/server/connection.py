"""One client's bytes, to the engine and back.

A client that cannot be served just now (it is blocked, or does not read its replies) is still
read from: that is how its hang-up is seen, and how a client that writes a whole pipeline before
it reads gets to the end of it. Past a limit it is dropped.
"""

from __future__ import annotations

import asyncio
import logging
from typing import TYPE_CHECKING, cast

from redquake_reference.address import format_address
from redquake_reference.engine import Wait
from redquake_reference.server.outbox import Outbox
from redquake_reference.wire import Error, Push, Reply, RequestParser, Several

if TYPE_CHECKING:
    from redquake_reference.server.server import Server

MAX_UNSERVED_BYTES = 128 * 1024 * 1024
MAX_UNREAD_MESSAGE_BYTES = 32 * 1024 * 1024

_PARSED_AT_ONCE_BYTES = 16 * 1024
_STEPS_PER_TURN = 1000
_TURN_MS = 5

_log = logging.getLogger(__name__)


class ServerConnection(asyncio.Protocol):
    def __init__(self, server: Server) -> None:
        self._server = server
        self._engine = server.engine
        self._loop = asyncio.get_running_loop()
        self._unserved = bytearray()
        self._parser = RequestParser()
        self._timeout: asyncio.TimerHandle | None = None
        self._next_turn: asyncio.Handle | None = None
        self._is_reading = True
        self._saw_eof = False
        self.held_bytes = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        doubles = self._engine.profile.double_format
        self._outbox = Outbox(self._transport, self._server.commit, doubles)
        client = self._client = self._engine.connect(self._deliver)
        client.hang_up = self.abort
        client.address = format_address(transport.get_extra_info("peername"))
        client.local_address = format_address(transport.get_extra_info("sockname"))
        client.connected_ms = client.last_command_ms = self._server.host.wall_clock_ms()
        self._server.connections[self] = None

    def data_received(self, data: bytes) -> None:
        self._unserved += data
        if len(self._unserved) > MAX_UNSERVED_BYTES:
            self.drop("it sends on while it cannot be served")
        elif self._next_turn is None:
            self._take_turn()

    def eof_received(self) -> bool:
        """A client that has only stopped writing still gets its replies, but waits for nothing."""
        self._saw_eof = True
        self.schedule_turn()
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        self._leave_server()
        self._cancel_timeout()
        self._engine.disconnect(self._client)
        self._unserved.clear()
        self._parser = RequestParser()

    def pause_writing(self) -> None:
        self._outbox.is_full = True

    def resume_writing(self) -> None:
        self._outbox.is_full = False
        self.schedule_turn()

    def abort(self) -> None:
        self._transport.abort()
        self._leave_server()

    def close(self) -> None:
        self._outbox.flush()
        self.abort()

    def drop(self, reason: str) -> None:
        _log.warning("Dropped the client at %s: %s.", self._client.address, reason)
        self.abort()

    def schedule_turn(self) -> None:
        if self._next_turn is None:
            self._next_turn = self._loop.call_soon(self._take_turn)

    def _leave_server(self) -> None:
        self._client.closing = True
        self._server.connections.pop(self, None)
        self._hold(0)

    def _account(self) -> None:
        if self not in self._server.connections:
            return
        held_bytes = len(self._unserved) + self._parser.held_bytes + self._outbox.held_bytes
        if self._client.transaction is not None:
            held_bytes += self._client.transaction.queued_bytes
        if held_bytes != self.held_bytes:
            self._hold(held_bytes)

    def _hold(self, held_bytes: int) -> None:
        growth_bytes, self.held_bytes = held_bytes - self.held_bytes, held_bytes
        self._server.account(growth_bytes)

    def _take_turn(self) -> None:
        self._next_turn = None
        if self._transport.is_closing() or self._engine.transfer is not None:
            return
        try:
            has_more = self._serve()
        except Exception as error:
            self._engine.current_client = None
            message = f"The server failed on a command from {self._client.address}"
            self._loop.call_exception_handler({"message": message, "exception": error})
            self.abort()
            return
        self._server.flush_soon(self._outbox)
        if has_more:
            self.schedule_turn()
        elif self._is_finished():
            self._engine.disconnect(self._client)
            self._outbox.flush()
            self._transport.close()
        if has_more == self._is_reading and not (self._saw_eof or self._transport.is_closing()):
            self._is_reading = not has_more
            (self._transport.pause_reading if has_more else self._transport.resume_reading)()
        self._account()
        self._server.keep_timer()

    def _is_finished(self) -> bool:
        if self._client.wait is not None:
            return self._saw_eof
        return (self._client.closing or self._saw_eof) and not self._outbox.is_full

    def _serve(self) -> bool:
        """Run commands for one turn. True if only the turn's end stopped it."""
        client, engine, outbox = self._client, self._engine, self._outbox
        commands, clock_ms = self._parser.commands, self._server.host.wall_clock_ms
        outbox.catch_up()
        started_ms = now_ms = clock_ms()
        for _ in range(_STEPS_PER_TURN):
            if client.closing or client.wait is not None or outbox.is_full:
                return False
            if not commands:
                if not self._parse_more():
                    return False
                continue
            if engine.pause and engine.pause.holds(client, commands[0], now_ms):
                return False
            outbox.awaits_reply = True
            reply = engine.execute(client, commands.popleft(), now_ms)
            if isinstance(reply, Wait):
                self._begin_wait(reply)
            else:
                outbox.add_reply(reply, client.protocol)
            if commands or self._unserved:
                now_ms = clock_ms()
                if now_ms - started_ms >= _TURN_MS:
                    break
        return True

    def _parse_more(self) -> bool:
        parser, unserved = self._parser, self._unserved
        if parser.error is not None:
            self._outbox.add_reply(Error(f"ERR Protocol error: {parser.error}"), 2)
            self._client.closing = True
            return False
        if not unserved:
            return False
        size = _PARSED_AT_ONCE_BYTES
        parser.authenticated = self._client.authenticated
        if not parser.authenticated:  # the limits change with AUTH, so do not read past it
            size = unserved.find(b"\n", 0, size) + 1 or size
        parser.feed(bytes(unserved[:size]))
        del unserved[:size]
        return True

    def _deliver(self, reply: Reply) -> None:
        if self._transport.is_closing():
            return
        if not isinstance(reply, Push):
            self._cancel_timeout()
            self._outbox.add_reply(reply, self._client.protocol)
        elif self._outbox.parked_bytes > MAX_UNREAD_MESSAGE_BYTES:
            self.drop("it does not read its messages")
        else:
            self._outbox.add_message(reply, self._client.protocol)
        self.schedule_turn()
        self._account()

    def _begin_wait(self, wait: Wait) -> None:
        self._outbox.add_reply(Several(), self._client.protocol)  # nothing yet: messages may go
        if self._engine.transfer is not None:
            self._server.courier.send(self._engine.transfer)
        elif wait.timeout_ms and self._client.wait is wait:
            self._timeout = self._loop.call_later(wait.timeout_ms / 1000, self._time_out)

    def _time_out(self) -> None:
        if self._client.wait is not None:
            self._engine.end_wait(self._client)

    def _cancel_timeout(self) -> None:
        if self._timeout is not None:
            self._timeout.cancel()
            self._timeout = None
