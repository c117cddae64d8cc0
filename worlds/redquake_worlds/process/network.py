"""The world's network, with relays that let real processes in and out of it."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from weakref import WeakSet

from redquake_worlds.net.loop import HostLoop
from redquake_worlds.net.network import Network
from redquake_worlds.process.host import RealLoop
from redquake_worlds.process.scheduler import RealScheduler
from redquake_worlds.process.sockets import group_that_dialled
from redquake_worlds.process.splice import Splice
from redquake_worlds.process.tree import ProcessTree
from redquake_worlds.world import Address

_BACKLOG = 511

# Connects a protocol to a real node, outside any host.
Dial = Callable[[asyncio.Protocol], Awaitable[object]]


class RealNetwork(Network):
    scheduler: RealScheduler

    def __init__(self, scheduler: RealScheduler, seed: int, latency_us: int) -> None:
        super().__init__(scheduler, seed, latency_us)
        self.nodes_at: dict[Address, str] = {}  # by public address
        self._listeners_outside: dict[Address, socket.socket] = {}
        self._splices: WeakSet[Splice] = WeakSet()
        self._dialling: set[asyncio.Task[object]] = set()

    def add_host(self, name: str) -> RealLoop:
        loop = RealLoop(name, self.scheduler, self)  # type: ignore[abstract]
        self.hosts[name] = loop
        self.loops.append(loop)
        return loop

    async def connect(
        self, loop: HostLoop, protocol_factory: Callable[[], asyncio.Protocol], address: Address
    ) -> tuple[asyncio.Transport, asyncio.Protocol]:
        if address not in self.nodes_at:  # a node may announce any address; we dial only our own
            raise ConnectionRefusedError(f"no node is at {address}")
        return await super().connect(loop, protocol_factory, (self.nodes_at[address], address[1]))

    def forward(self, loop: RealLoop, address: Address, dial: Dial) -> None:
        """While this host lives, pass each connection to its `address` on to the real node."""

        async def connect(splice: Splice) -> None:
            try:
                await dial(splice.outer)
            except OSError:
                loop.call_soon(splice.inner.close)

        def accept() -> asyncio.Protocol:
            # A reset could overtake a command that is meant to run, so the node sees a plain end.
            self._splices.add(splice := Splice(loop, passes_resets=False))
            self._dialling.add(task := self.scheduler.spawn(connect(splice)))
            task.add_done_callback(self._dialling.discard)
            return splice.inner

        self.listen(loop, accept, address[1])

    async def until_forwarded(self) -> None:
        """Outside any host: wait until every connection made so far has reached its node."""
        if self._dialling:
            await asyncio.wait(self._dialling)

    def open_port(self, address: Address) -> None:
        """Outside any host: let adopted processes dial the node at this public address."""
        listener = self._listeners_outside[address] = socket.create_server(
            address, backlog=_BACKLOG
        )
        listener.setblocking(False)
        self.scheduler.outside.add_reader(listener, self._accept, listener, address)

    def close_port(self, address: Address) -> None:
        if listener := self._listeners_outside.pop(address, None):
            self.scheduler.outside.remove_reader(listener)
            # A child that another thread is just starting has a copy, so closing is not enough.
            listener.shutdown(socket.SHUT_RDWR)
            listener.close()

    def close(self) -> None:
        for address in list(self._listeners_outside):
            self.close_port(address)
        for splice in list(self._splices):
            splice.outer.reset()  # which leaves no port waiting to be free

    def _accept(self, listener: socket.socket, address: Address) -> None:
        with suppress(BlockingIOError, ConnectionError):
            accepted, source = listener.accept()
            if (loop := self._host_that_dialled(source, address)) is None:
                accepted.close()
            else:
                loop.connections += 1
                self.scheduler.spawn(self._relay(accepted, loop, address))

    def _host_that_dialled(self, source: Address, address: Address) -> RealLoop | None:
        hosts = {
            process.group: loop
            for loop in self.hosts.values()
            if isinstance(loop, RealLoop) and loop.alive
            for process in loop.processes
            if process.group is not None
        }
        processes = (each for loop in set(hosts.values()) for each in loop.processes)
        trees = (each for each in processes if isinstance(each, ProcessTree))
        descendants = ((pid, tree.group) for tree in trees for pid in tree.members())
        group = group_that_dialled(source, address, hosts, descendants)
        return None if group is None else hosts[group]

    async def _relay(self, accepted: socket.socket, loop: RealLoop, address: Address) -> None:
        async def connect() -> None:
            try:
                await self.connect(loop, lambda: splice.inner, address)
            except OSError:
                splice.outer.reset()

        def give_up_if_cut() -> None:
            """No handshake crosses a cut link, so what was sent after it never was."""
            ends = loop.name, self.nodes_at[address]
            if self._link(*ends).cut or self._link(*reversed(ends)).cut:
                connecting.cancel()

        if not loop.alive:
            accepted.close()
            return
        self._splices.add(splice := Splice(loop, passes_resets=True))
        connecting = loop.create_task(connect())
        splice.on_outer_end = give_up_if_cut
        accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        await self.scheduler.outside.connect_accepted_socket(lambda: splice.outer, accepted)
