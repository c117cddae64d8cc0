"""The `target` world: our clients and their faults, before a server that the user already has."""

import asyncio
import dataclasses
from collections.abc import Callable, Collection, Coroutine
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

from msgspec.structs import replace

from redquake_core.errors import UsageError
from redquake_core.steps import Fault, Pause
from redquake_worlds.local.site import LocalSite
from redquake_worlds.options import WorldOptions
from redquake_worlds.real.host import RealLoop, outside
from redquake_worlds.real.ports import HeldPorts
from redquake_worlds.real.workspace import allow_many_sockets
from redquake_worlds.real.world import RealWorld
from redquake_worlds.roles import Roles
from redquake_worlds.sim.faults import Nemesis
from redquake_worlds.systems import System
from redquake_worlds.target.address import Address as Target
from redquake_worlds.target.confining import Confinement
from redquake_worlds.target.ledger import clear_leftovers
from redquake_worlds.target.lodging import Lodging, remove_keys
from redquake_worlds.target.login import address_to_log_in
from redquake_worlds.target.memory import MemoryGuard
from redquake_worlds.target.passage import Passage
from redquake_worlds.target.survey import PLAYS_A_CORE, check_room, survey
from redquake_worlds.target.toxic_faults import ToxicNemesis, ToxicPassage
from redquake_worlds.target.toxiproxy import Toxiproxy, open_toxiproxy
from redquake_worlds.world import Address, Observer, WorldKind

T = TypeVar("T")

_FAULTS = frozenset({"partition", "delay", "drop-reply", "reset", "pause", "client-crash"})
_POLL_S = 0.005


def target_world(options: WorldOptions) -> WorldKind:
    if options.target is None:
        raise UsageError("--toxiproxy needs --target URL, the server that it is to stand before")
    options.refuse_all_but("target", "toxiproxy")
    target = address_to_log_in(options.target)
    toxiproxy = open_toxiproxy(options.toxiproxy, target) if options.toxiproxy else None
    with closing(MemoryGuard()) as memory:
        check_room(target, memory)
    name = survey(target)
    if toxiproxy is not None:
        toxiproxy.clear_leftovers()
        with closing(Lodging(target)) as lodging:
            toxiproxy.check_it_reaches(lodging)
        name += ", through Toxiproxy"
    clear_leftovers(target, partial(remove_keys, target))
    allow_many_sockets()
    return WorldKind(
        "target",
        faults=_FAULTS,
        create=partial(TargetWorld, target, name, toxiproxy, memory),
        cannot_run=_cannot_run,
        plays_a_core=_plays_a_core,
        real_time=True,
        pauses_nodes=False,
        options=dataclasses.replace(options, target=target.shown),
    )


def _cannot_run(system: System) -> str | None:
    if [node.program for node in system.nodes] == ["server"]:
        return None
    return f"a --target stands for one server, and not for {system.description}; try --on local"


def _plays_a_core(system: System) -> int:
    return PLAYS_A_CORE


class TargetWorld(RealWorld):
    """It starts no node. The host that stands for the target passes each connection on to it."""

    _lodging: Lodging
    _host: RealLoop

    def __init__(
        self,
        target: Target,
        name: str,
        toxiproxy: Toxiproxy | None,
        memory: MemoryGuard,
        seed: int,
        latency_us: int,
        observer: Observer,
    ) -> None:
        super().__init__(LocalSite, {}, seed, latency_us, observer)
        self._target = target
        self._name = name
        self._toxiproxy = toxiproxy
        self._memory = memory
        self._passages: list[Passage] = []

    def run(self, director: Coroutine[Any, Any, T]) -> T:
        """A play in which the server evicted is not judged, as a key of ours may be gone."""
        with closing(self._memory):
            result = super().run(director)
            self._memory.check()
        return result

    async def start(self, system: System, faults: Collection[str] = ()) -> dict[str, Address]:
        [node] = system.names
        self._lodging = self._on_exit.enter_context(closing(Lodging(self._target)))
        self._host = self._network.add_host(node)
        door = await outside(self._open_door(node))
        confinement = Confinement(self._lodging.prefix, self._lodging.note)
        way = self._host, self._lodging.address, confinement, self._memory
        new_passage: Callable[[], Passage]
        if self._toxiproxy is None:
            self._nemesis = Nemesis(self._network, {}, Roles(()), self._observer)
            new_passage = partial(Passage, *way)
        else:
            proxies = self._on_exit.enter_context(closing(self._toxiproxy.new_proxies()))
            self._nemesis = nemesis = ToxicNemesis(self._network, node, self._observer)
            new_passage = partial(ToxicPassage, *way, proxies, nemesis.watch)

        def accept() -> Passage:
            self._passages.append(new_passage())
            return self._passages[-1]

        self._network.tap = self._nemesis.tap
        self._network.listen(self._host, accept, door[1])
        self._observer.identified(self._name)
        self._began_ns = self._scheduler.now_ns
        return {node: door}

    def inject(self, fault: Fault) -> None:
        spared = {self._host.name} if isinstance(fault, Pause) else set()
        if hosts := [host for host in fault.hosts if host not in spared]:
            super().inject(replace(fault, host=hosts[0], also=tuple(hosts[1:])))

    async def _open_door(self, node: str) -> Address:
        """For clients in processes of their own."""
        door = self._on_exit.enter_context(HeldPorts()).hold("127.0.0.1")
        self._network.nodes_at[door] = node
        self._network.open_door(door)
        return door

    async def _catch_up(self) -> None:
        while any(passage.is_busy for passage in self._passages):
            await asyncio.sleep(_POLL_S)
        # A new connection's answer takes longer than the bytes that were sent before it.
        await asyncio.to_thread(self._lodging.call_all, [(b"EXISTS", self._lodging.prefix)])
