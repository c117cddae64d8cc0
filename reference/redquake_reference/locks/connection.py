"""An incoming connection: a client's requests, served in order, or another node's messages."""

import asyncio
import hmac
from typing import cast

from redquake_core.host import Host
from redquake_reference.locks.commands import Caller, execute
from redquake_reference.locks.config import NodeConfig
from redquake_reference.locks.peers import GREETING, PROBE, decode_message
from redquake_reference.locks.service import Service
from redquake_reference.wire import OK, Error, Push, Reply, RequestParser, encode_reply

MAX_CONNECTIONS = 10_000

_MAX_REQUEST_BYTES = 16 * 1024
_MAX_UNSERVED_BYTES = 64 * 1024  # past this, a pipeline waits in the kernel
_ANY_ADDRESS = ("0.0.0.0", "::")


class LockConnection(asyncio.Protocol):
    def __init__(
        self,
        host: Host,
        config: NodeConfig,
        service: Service,
        all_open: dict["LockConnection", None],
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._config = config
        self._service = service
        self._all_open = all_open
        self._caller = Caller(service, host.random, [], self._loop.create_future(), self._push)
        self._parser = RequestParser()
        self._peer: int | None = None
        self._serving: asyncio.Task[None] | None = None
        self._unserved_bytes = 0
        self._writable = asyncio.Event()
        self._writable.set()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._all_open[self] = None
        reached_at = transport.get_extra_info("sockname")[0]
        self._caller.addresses = [
            (reached_at if host in _ANY_ADDRESS else host, port)
            for host, port in self._config.addresses
        ]

    def data_received(self, data: bytes) -> None:
        self._parser.feed(data)
        commands = self._parser.commands
        if self._peer is None and commands and commands[0][0] == GREETING:
            self._greet(commands.popleft())
        if self._peer is not None:
            self._hear_peer(self._peer)
        elif self._parser.held_bytes > _MAX_REQUEST_BYTES:
            self._refuse(f"a request may have at most {_MAX_REQUEST_BYTES} bytes")
        elif len(self._all_open) > MAX_CONNECTIONS:
            self._refuse("max number of clients reached")
        else:
            self._unserved_bytes += len(data)
            if self._unserved_bytes > _MAX_UNSERVED_BYTES:
                self._transport.pause_reading()
            self._serve_soon()

    def eof_received(self) -> bool:
        """A client that has only stopped writing still gets its replies, but waits for nothing."""
        self._hang_up()
        return self._serving is not None

    def connection_lost(self, exc: Exception | None) -> None:
        del self._all_open[self]
        self._hang_up()
        self._writable.set()

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    def abort(self) -> None:
        self._transport.abort()
        if self._serving is not None:
            self._serving.cancel()

    def _hang_up(self) -> None:
        if not self._caller.hung_up.done():
            self._caller.hung_up.set_result(None)

    def _send(self, reply: Reply) -> None:
        if not self._transport.is_closing():
            self._transport.write(encode_reply(reply, self._caller.protocol))

    def _push(self, message: Push) -> None:
        if self._writable.is_set() and not self._transport.is_closing():
            self._transport.write(encode_reply(message, protocol=3))

    def _refuse(self, reason: str) -> None:
        if self._serving is None:  # or it would be taken for the reply to an earlier request
            self._send(Error(f"ERR {reason}"))
        self._transport.close()

    def _serve_soon(self) -> None:
        if self._serving is None:
            self._serving = self._loop.create_task(self._serve())

    async def _serve(self) -> None:
        caller, commands = self._caller, self._parser.commands
        while commands and not caller.is_leaving and not self._transport.is_closing():
            self._send(await execute(caller, commands.popleft()))
            await self._writable.wait()
        self._serving = None
        if self._parser.error is not None:
            self._refuse(f"Protocol error: {self._parser.error}")
        elif caller.is_leaving or caller.hung_up.done():
            self._transport.close()
        elif self._unserved_bytes > _MAX_UNSERVED_BYTES and not self._transport.is_closing():
            self._transport.resume_reading()
        self._unserved_bytes = 0

    def _greet(self, words: list[bytes]) -> None:
        config = self._config
        others = {b"%d" % node for node in range(len(config.addresses)) if node != config.node}
        if len(words) == 3 and hmac.compare_digest(words[1], config.secret) and words[2] in others:
            self._peer = int(words[2])
            self._send(OK)
        else:
            self._refuse("only this system's own nodes may send that")

    def _hear_peer(self, peer: int) -> None:
        commands = self._parser.commands
        while commands:
            words = commands.popleft()
            if words[0] == PROBE:
                self._send(OK)
            else:
                self._service.replica.receive(peer, decode_message(words[-1]))
