import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from redquake_core.host import Host
from redquake_core.steps import Fault
from redquake_reference.server import Server
from redquake_worlds.sim.faults import Nemesis
from redquake_worlds.sim.host import SimHost
from redquake_worlds.sim.network import Network
from redquake_worlds.sim.scheduler import Scheduler
from redquake_worlds.sim.seal import seal_simulations
from redquake_worlds.systems import Node, System
from redquake_worlds.world import Address, Observer, WorldKind

T = TypeVar("T")

_NODE_PORT = 7000


async def _start_server(host: Host, address: Address) -> None:
    await Server(host).listen(*address)


# Each starts a node on its host, and returns once it is listening.
_PROGRAMS: dict[str, Callable[[Host, Address], Awaitable[None]]] = {"server": _start_server}


class SimWorld:
    def __init__(self, seed: int, latency_us: int, observer: Observer) -> None:
        self._seed = seed
        self._scheduler = Scheduler()
        self._network = Network(self._scheduler, seed, latency_us)
        self._loop = self._network.add_host("director")
        self._nemesis = Nemesis(self._loop, self._scheduler, self._network, observer)
        self._network.tap = self._nemesis.tap

    def run(self, director: Coroutine[Any, Any, T]) -> T:
        seal_simulations()
        outer_loop = asyncio._get_running_loop()
        task: asyncio.Task[T] = self._loop.create_task(director)
        task.add_done_callback(lambda _: self._scheduler.stop())
        try:
            self._scheduler.run()
        finally:
            loops = self._network.hosts.values()
            for loop in loops:
                loop.kill()
            for loop in loops:
                loop.dismantle()
            self._scheduler.clear()
            asyncio._set_running_loop(outer_loop)
        return task.result()

    def now_ns(self) -> int:
        return self._scheduler.now_ns

    async def start(self, system: System) -> dict[str, Address]:
        addresses = {node.name: (node.name, _NODE_PORT) for node in system.nodes}
        for listening in [self._boot(node, addresses[node.name]) for node in system.nodes]:
            await listening
        return addresses

    def add_client(self, name: str) -> SimHost:
        return self._add_host(name)

    def inject(self, fault: Fault) -> None:
        self._nemesis.inject(fault)

    async def heal(self) -> None:
        await self._nemesis.heal()

    def _add_host(self, name: str) -> SimHost:
        return SimHost(self._network.add_host(name), self._scheduler, self._seed)

    def _boot(self, node: Node, address: Address) -> asyncio.Future[None]:
        host = self._add_host(node.name)
        listening = self._loop.create_future()

        async def boot() -> None:
            await _PROGRAMS[node.program](host, address)
            listening.set_result(None)

        host.spawn(boot())
        return listening


SIM = WorldKind(
    "sim",
    faults=frozenset({"partition", "delay", "drop-reply", "reset", "pause", "client-crash"}),
    create=SimWorld,
)
