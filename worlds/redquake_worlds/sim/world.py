"""One run in the simulation."""

import asyncio
import functools
import logging
import sys
from collections.abc import Collection, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from redquake_core.steps import FAULT_KINDS, Fault
from redquake_worlds.net.connection import TcpConnection
from redquake_worlds.net.faults import Nemesis
from redquake_worlds.net.loop import HostLoop
from redquake_worlds.net.network import Network
from redquake_worlds.net.roles import Roles
from redquake_worlds.net.scheduler import Scheduler
from redquake_worlds.resharding import ReshardError
from redquake_worlds.resharding.forming import form_cluster
from redquake_worlds.sim.host import SimHost
from redquake_worlds.sim.machine import SimMachine
from redquake_worlds.sim.programs import PROGRAMS
from redquake_worlds.systems import System
from redquake_worlds.systems.sharded import CLUSTER
from redquake_worlds.world import Address, NodeState, Observer, WorldKind

T = TypeVar("T")

_NODE_PORT = 7000
_READY_POLL_S = 0.01
_READY_POLLS = 3000

_NODES_LOG = logging.getLogger("redquake_reference")
_REACHING_OUT = frozenset(
    {
        "socket.bind",
        "socket.connect",
        "socket.getaddrinfo",
        "socket.gethostbyaddr",
        "socket.gethostbyname",
        "socket.getnameinfo",
        "socket.sendto",
    }
)


class SimWorld:
    restart_proxy = None  # the bundled one takes commands
    is_restarting = False
    _roles: Roles
    _nemesis: Nemesis

    def __init__(self, seed: int, latency_us: int, observer: Observer) -> None:
        self._observer = observer
        self._scheduler = Scheduler()
        self._network = Network(self._scheduler, seed, latency_us)
        self._loop = self._network.add_host("main")
        self._machines: dict[str, SimMachine] = {}
        self._states: dict[str, NodeState] = {}
        self._began_ns: int | None = None

    def run(self, main: Coroutine[Any, Any, T]) -> T:
        _forbid_real_sockets()
        outer_loop = asyncio._get_running_loop()
        task: asyncio.Task[T] = self._loop.create_task(main)
        task.add_done_callback(lambda _: self._scheduler.stop())
        log_level = _NODES_LOG.level
        _NODES_LOG.setLevel(logging.CRITICAL)  # a torn log after a power loss is expected here
        try:
            self._scheduler.run()
        finally:
            self._network.end_hosts()
            self._scheduler.clear()
            asyncio._set_running_loop(outer_loop)
            _NODES_LOG.setLevel(log_level)
        return task.result()

    def now_ns(self) -> int:
        return 0 if self._began_ns is None else self._scheduler.now_ns - self._began_ns

    async def start(self, system: System, faults: Collection[str] = ()) -> dict[str, Address]:
        """A system that never gets ready is still run, and makes no progress."""
        addresses = {name: (name, _NODE_PORT) for name in system.names}
        self._roles = Roles(system.elected_roles)
        self._nemesis = Nemesis(self._network, self._machines, self._roles, self._observer)
        self._network.tap = self._tap
        for node in system.nodes:
            self._machines[node.name] = machine = SimMachine(
                node,
                system,
                addresses,
                self._network,
                before_sync=self._nemesis.before_sync,
                on_death=self._observer.node_died,
            )
            machine.start()
        await asyncio.sleep(0)
        if system.running(CLUSTER):
            with suppress(ReshardError):
                await form_cluster(system, addresses)
        for _ in range(_READY_POLLS):
            if self._is_ready():
                break
            await asyncio.sleep(_READY_POLL_S)
        self._began_ns = self._scheduler.now_ns
        for leader in self._roles.leaders:
            self._observer.elected(leader)
        return addresses

    def add_client(self, name: str) -> SimHost:
        life = sum(loop.name == name for loop in self._network.loops)
        return SimHost(self._network.add_host(name), self._scheduler, self._network.seed, life)

    def inject(self, fault: Fault, step: int | None = None) -> None:
        self._nemesis.inject(fault, step)

    async def heal(self) -> None:
        await self._nemesis.heal()

    def _is_ready(self) -> bool:
        if not self._roles.all_filled:
            return False
        return all(each.running and each.running.ready() for each in self._machines.values())

    def _tap(self, connection: TcpConnection, command: str, data: bytes) -> None:
        """Whoever wins an election tells the others at once, so no timer need watch for it."""
        for host in connection.hosts:
            machine = self._machines.get(host)
            if machine is None or (running := machine.running) is None:
                continue
            if (state := running.state()) != self._states.get(host):
                self._states[host] = state
                self._observer.node_changed(host, state)
            claim = host == connection.hosts[0] and running.leader()
            if claim and self._roles.notice(*claim) and self._began_ns is not None:
                self._observer.elected(claim[1])
        self._nemesis.tap(connection, command, data)


def _cannot_run(system: System) -> str | None:
    if system.nodes and all(node.program in PROGRAMS for node in system.nodes):
        return None
    return f"the simulation cannot run {system.description}; add --on local"


SIM = WorldKind(
    "sim",
    faults=frozenset(FAULT_KINDS),
    create=SimWorld,
    cannot_run=_cannot_run,
)


@functools.cache
def _forbid_real_sockets() -> None:
    """With those, simulated code would touch real servers, and would not replay.

    An audit hook cannot be removed, so this one does nothing outside a simulated host.
    """
    sys.addaudithook(_refuse_what_is_real)


def _refuse_what_is_real(event: str, arguments: tuple[object, ...]) -> None:
    # A real world's hosts have a subclass of this loop.
    if event in _REACHING_OUT and type(loop := asyncio._get_running_loop()) is HostLoop:
        loop.refuse(f"tried to use the real network ({event})")
