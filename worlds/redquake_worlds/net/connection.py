"""A TCP connection, as asyncio's transports show it."""

import asyncio
import copy
import errno
import os
from collections.abc import Callable, Iterable
from typing import Any

from redquake_worlds.net.framing import CommandSplitter, split_at_stages, stage_of
from redquake_worlds.net.link import Link, Pipe
from redquake_worlds.net.loop import HostLoop
from redquake_worlds.net.scheduler import Scheduler
from redquake_worlds.world import Address

# Gets each command that the connection's client writes (connection, name, bytes), and must send it.
Tap = Callable[["TcpConnection", str, bytes], None]


class End(asyncio.Transport):
    """The kernel takes every write at once, so there is no write buffer to fill or discard."""

    outgoing: Pipe
    incoming: Pipe
    _protocol: Any = asyncio.Protocol()  # until `attach`

    def __init__(self, loop: HostLoop, address: Address, peer_address: Address) -> None:
        super().__init__({"sockname": address, "peername": peer_address})
        self.loop = loop
        self.peer = self
        self.closing = False
        self._reading = True

    @property
    def is_abandoned(self) -> bool:
        """It is open, yet nothing can come: a fault has silenced it, or taken its peer's power."""
        return not self.closing and (self.incoming.is_severed or not self.peer.loop.alive)

    def attach(self, protocol: asyncio.Protocol) -> None:
        if not self.closing:
            self._protocol = protocol
            protocol.connection_made(self)

    def receive(self, data: bytes) -> None:
        if not self.closing:
            self._protocol.data_received(data)

    def receive_eof(self) -> None:
        if not self.closing and not self._protocol.eof_received():
            self.close()

    def receive_reset(self) -> None:
        self.lose(ConnectionResetError(errno.ECONNRESET, os.strerror(errno.ECONNRESET)))

    def lose(self, error: Exception | None) -> None:
        if not self.closing:
            self.closing = True
            self.loop.call_soon(self._protocol.connection_lost, error)

    def send_eof(self) -> None:
        self.outgoing.then(self.peer.receive_eof)

    def forget(self, restarted: HostLoop) -> None:
        """Its machine has restarted, and answers whatever still comes with a reset."""
        self.closing = True
        self.incoming.redirect(restarted, lambda _: self.outgoing.then(self.peer.receive_reset))

    def write(self, data: Any) -> None:
        if not data or self.closing:
            return
        if self.loop.awake:
            self.outgoing.send(bytes(data))
        else:
            self.loop.when_awake(self.outgoing.send, bytes(data))

    def writelines(self, list_of_data: Iterable[Any]) -> None:
        self.write(b"".join(list_of_data))

    def write_eof(self) -> None:
        self.loop.when_awake(self.send_eof)

    def can_write_eof(self) -> bool:
        return True

    def close(self) -> None:
        if not self.closing:
            self.write_eof()
            self.lose(None)

    abort = close

    def is_closing(self) -> bool:
        return self.closing

    def pause_reading(self) -> None:
        self._reading = False
        self.incoming.set_reading(False)

    def resume_reading(self) -> None:
        self._reading = True
        self.incoming.set_reading(True)

    def is_reading(self) -> bool:
        return self._reading and not self.closing

    def get_write_buffer_size(self) -> int:
        return 0

    def set_write_buffer_limits(self, high: int | None = None, low: int | None = None) -> None:
        pass


class _TappedEnd(End):
    connection: "TcpConnection"  # of which it is the client
    split: Callable[[bytes], list[tuple[str | None, bytes]]] | None = None

    def __init__(self, tap: Tap, loop: HostLoop, *addresses: Address) -> None:
        super().__init__(loop, *addresses)
        self._tap = tap

    def write(self, data: Any) -> None:
        if self.closing or self.split is None:
            super().write(data)
            return
        for name, piece in self.split(bytes(data)):
            if name == "CLUSTER" and (stage := stage_of(piece)):
                name = stage
                self.connection.tap_both_ends()
            if name is None:
                super().write(piece)
            elif self.loop.awake:
                self._tap(self.connection, name, piece)
            else:
                self.loop.when_awake(self._tap, self.connection, name, piece)


class TcpConnection:
    def __init__(
        self,
        scheduler: Scheduler,
        loops: tuple[HostLoop, HostLoop],
        addresses: tuple[Address, Address],
        links: tuple[Link, Link],
        tap: Tap,
    ) -> None:
        """Each pair has the dialling side first."""
        self.client = client = _TappedEnd(tap, loops[0], *addresses)
        self.server = server = _TappedEnd(tap, loops[1], addresses[1], addresses[0])
        client.connection, client.split = self, CommandSplitter().feed
        client.peer, server.peer = server, client
        self.requests = Pipe(links[0], scheduler, server.loop, server.receive)
        self.replies = Pipe(links[1], scheduler, client.loop, client.receive)
        client.outgoing = server.incoming = self.requests
        server.outgoing = client.incoming = self.replies
        self.hosts = loops[0].name, loops[1].name
        self.was_reset = False

    @property
    def ended(self) -> bool:
        return all(end.closing or not end.loop.alive for end in (self.client, self.server))

    def tap_both_ends(self) -> None:
        """In an atomic slot migration the end that was dialled sends commands too."""
        if self.server.split is None:
            mirror = copy.copy(self)
            mirror.client, mirror.server = self.server, self.client
            mirror.requests, mirror.replies = self.replies, self.requests
            mirror.hosts = self.hosts[1], self.hosts[0]
            self.server.connection, self.server.split = mirror, split_at_stages

    def silence(self) -> None:
        self.requests.sever()
        self.replies.sever()

    def reset(self) -> None:
        self.was_reset = True
        self.silence()
        for end in (self.client, self.server):
            end.receive_reset()
