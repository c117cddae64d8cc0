"""Who listens where, who is connected, and which links are cut. A host's address is its name."""

import asyncio
import errno
import itertools
import os
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from redquake_worlds.net.connection import End, Tap, TcpConnection
from redquake_worlds.net.link import Link
from redquake_worlds.net.loop import HostLoop
from redquake_worlds.net.scheduler import Scheduler
from redquake_worlds.world import Address

_FIRST_CLIENT_PORT = 40_000
_KEEPALIVE_S = 10

Cut = Callable[[str, str], bool]  # does it stop bytes from this host to that one?
_ProtocolFactory = Callable[[], asyncio.Protocol]


@dataclass
class Listener:
    loop: HostLoop
    protocol_factory: _ProtocolFactory
    closed: bool = False

    def close(self) -> None:
        self.closed = True

    def is_serving(self) -> bool:
        return self.loop.alive and not self.closed

    async def wait_closed(self) -> None:
        pass


class Network:
    tap: Tap
    # Gets the caller and the command, and gives what to do once that call has taken effect.
    before_shared_call: Callable[[str, str], Callable[[], None]]

    def __init__(self, scheduler: Scheduler, seed: int, latency_us: int) -> None:
        self.scheduler = scheduler
        self.seed = seed
        self._latency_us = latency_us
        self._links: dict[tuple[str, str], Link] = {}
        self._listeners: dict[Address, Listener] = {}
        self._connections: list[TcpConnection] = []
        self._cuts: list[Cut] = []
        self._client_ports = itertools.count(_FIRST_CLIENT_PORT)
        self.on_partition: Callable[[], None] = lambda: None  # links were cut, or mended
        self.hosts: dict[str, HostLoop] = {}
        self.loops: list[HostLoop] = []  # with those of nodes that have since restarted

    def add_host(self, name: str) -> HostLoop:
        # What it leaves out of asyncio's interface (pipes, signals, raw sockets) raises.
        loop = HostLoop(name, self.scheduler, self)  # type: ignore[abstract]
        self.hosts[name] = loop
        self.loops.append(loop)
        return loop

    def ends_on(self, loop: HostLoop) -> list[End]:
        ends = (end for each in self.connections() for end in (each.client, each.server))
        return [end for end in ends if end.loop is loop]

    def end_process(self, loop: HostLoop) -> None:
        for end in self.ends_on(loop):
            end.send_eof()  # the kernel outlives the process, and closes its sockets
        loop.kill()

    def end_hosts(self) -> None:
        """All die first, so that none hears another's clean-up."""
        for loop in self.loops:
            loop.kill()
        for loop in self.loops:
            loop.dismantle()
        asyncio._set_running_loop(None)

    def keep_alive(self, loop: HostLoop) -> None:
        """As TCP's keepalive does, or a client without a timeout could wait for ever."""

        def probe() -> None:
            for end in self.ends_on(loop):
                if end.is_abandoned:
                    end.receive_reset()
            self.keep_alive(loop)

        loop.call_later(_KEEPALIVE_S, probe)

    def connections(self) -> list[TcpConnection]:
        self._connections = [each for each in self._connections if not each.ended]
        return self._connections

    def cut(self, cut: Cut) -> None:
        self._cuts.append(cut)
        self._partitions_changed()

    def mend(self, cut: Cut) -> None:
        self._cuts.remove(cut)
        self._partitions_changed()

    def is_cut(self, sender: str, receiver: str) -> bool:
        return any(cut(sender, receiver) for cut in self._cuts)

    def listen(self, loop: HostLoop, protocol_factory: _ProtocolFactory, port: int) -> Listener:
        if self._listener((loop.name, port)):
            raise OSError(errno.EADDRINUSE, os.strerror(errno.EADDRINUSE))
        listener = self._listeners[loop.name, port] = Listener(loop, protocol_factory)
        return listener

    async def connect(
        self, loop: HostLoop, protocol_factory: _ProtocolFactory, address: Address
    ) -> tuple[asyncio.Transport, asyncio.Protocol]:
        if (peer := address[0]) not in self.hosts:
            loop.refuse(f"tried to reach {peer}, outside the simulation")
        links = self._link(loop.name, peer), self._link(peer, loop.name)
        for link in links:  # the handshake is the kernels' work, so a paused peer completes it
            await self._cross(link, loop)
        listener = self._listener(address)
        if listener is None:
            raise ConnectionRefusedError(errno.ECONNREFUSED, os.strerror(errno.ECONNREFUSED))
        addresses = (loop.name, next(self._client_ports)), address
        connection = TcpConnection(
            self.scheduler, (loop, listener.loop), addresses, links, self.tap
        )
        self._connections.append(connection)
        listener.loop.call_soon(lambda: connection.server.attach(listener.protocol_factory()))
        protocol = protocol_factory()
        connection.client.attach(protocol)
        return connection.client, protocol

    def _listener(self, address: Address) -> Listener | None:
        listener = self._listeners.get(address)
        return listener if listener and listener.is_serving() else None

    def _cross(self, link: Link, loop: HostLoop) -> asyncio.Future[None]:
        crossed = loop.create_future()

        def arrive() -> None:
            if link.cut:
                link.hold(loop, arrive)
            elif not crossed.cancelled():
                crossed.set_result(None)

        loop.call_at_ns(self.scheduler.now_ns + link.latency_ns(), arrive)
        return crossed

    def _link(self, sender: str, receiver: str) -> Link:
        if (sender, receiver) not in self._links:
            self._links[sender, receiver] = Link(
                Random(f"{self.seed} link {sender} {receiver}"),
                self._latency_us,
                is_cut=lambda: self.is_cut(sender, receiver),
            )
        return self._links[sender, receiver]

    def _partitions_changed(self) -> None:
        self.on_partition()
        for link in self._links.values():
            link.partitions_changed(self.scheduler.now_ns)
