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
from redquake_worlds.external.address import Address as Target
from redquake_worlds.external.confining import Confinement
from redquake_worlds.external.connection import address_to_log_in
from redquake_worlds.external.ledger import clear_leftovers
from redquake_worlds.external.memory import MemoryGuard
from redquake_worlds.external.namespace import KeyNamespace, remove_keys
from redquake_worlds.external.relay import PrefixingRelay
from redquake_worlds.external.survey import RUNS_A_CORE, check_room, survey
from redquake_worlds.external.toxic_faults import ToxicNemesis, ToxicRelay
from redquake_worlds.external.toxiproxy import Proxies, Toxiproxy, open_toxiproxy
from redquake_worlds.local.backend import LocalBackend
from redquake_worlds.net.faults import Nemesis
from redquake_worlds.options import WorldOptions
from redquake_worlds.process.backend import HeldPorts
from redquake_worlds.process.host import RealLoop, outside
from redquake_worlds.process.workspace import allow_many_sockets
from redquake_worlds.process.world import RealWorld
from redquake_worlds.systems import System
from redquake_worlds.world import Address, Observer, WorldKind

T = TypeVar("T")

_FAULTS = frozenset(
    {"partition", "delay", "drop-reply", "reset", "pause", "client-crash", "graceful-stop"}
)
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
        with closing(KeyNamespace(target)) as namespace:
            toxiproxy.check_it_reaches(namespace)
        name += ", through Toxiproxy"
    clear_leftovers(target, partial(remove_keys, target))
    allow_many_sockets()
    return WorldKind(
        "target",
        faults=_FAULTS,
        create=partial(TargetWorld, target, name, toxiproxy, memory),
        cannot_run=_cannot_run,
        runs_a_core=_runs_a_core,
        real_time=True,
        pauses_nodes=False,
        options=dataclasses.replace(options, target=target.shown),
    )


def _cannot_run(system: System) -> str | None:
    if [node.program for node in system.nodes] == ["server"]:
        return None
    return f"a --target stands for one server, and not for {system.description}; try --on local"


def _runs_a_core(system: System) -> int:
    return RUNS_A_CORE


class TargetWorld(RealWorld):
    """It starts no node. The host that stands for the target passes each connection on to it."""

    _namespace: KeyNamespace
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
        super().__init__(LocalBackend, {}, seed, latency_us, observer)
        self._target = target
        self._name = name
        self._toxiproxy = toxiproxy
        self._memory = memory
        self._relays: list[PrefixingRelay] = []

    def run(self, main: Coroutine[Any, Any, T]) -> T:
        """A run in which the server evicted is not judged, as a key of ours may be gone."""
        with closing(self._memory):
            result = super().run(main)
            self._memory.check()
        return result

    async def _start_nodes(self, system: System, faults: Collection[str]) -> dict[str, Address]:
        [node] = system.names
        self._namespace = self._on_exit.enter_context(closing(KeyNamespace(self._target)))
        self._host = self._network.add_host(node)
        public = await outside(self._open_port(node))
        confinement = Confinement(self._namespace.prefix, self._namespace.note)
        way = self._host, self._namespace.address, confinement, self._memory
        new_relay: Callable[[], PrefixingRelay]
        if self._toxiproxy is None:
            self._nemesis = Nemesis(self._network, {}, self._roles, self._observer)
            new_relay = partial(PrefixingRelay, *way)
        else:
            proxies = self._on_exit.enter_context(closing(Proxies(self._toxiproxy)))
            self._nemesis = nemesis = ToxicNemesis(self._network, node, self._observer)
            new_relay = partial(ToxicRelay, *way, proxies, nemesis.watch)

        def accept() -> PrefixingRelay:
            self._relays.append(new_relay())
            return self._relays[-1]

        self._network.listen(self._host, accept, public[1])
        self._observer.identified(self._name)
        return {node: public}

    def inject(self, fault: Fault, step: int | None = None) -> None:
        spared = {self._host.name} if isinstance(fault, Pause) else set()
        if hosts := [host for host in fault.hosts if host not in spared]:
            super().inject(replace(fault, host=hosts[0], also=tuple(hosts[1:])), step)

    async def _open_port(self, node: str) -> Address:
        """For clients in processes of their own."""
        public = self._on_exit.enter_context(HeldPorts()).hold("127.0.0.1")
        self._network.nodes_at[public] = node
        self._network.open_port(public)
        return public

    async def _catch_up(self) -> None:
        while any(relay.is_busy for relay in self._relays):
            await asyncio.sleep(_POLL_S)
        # A new connection's answer takes longer than the bytes that were sent before it.
        await asyncio.to_thread(self._namespace.call_all, [(b"EXISTS", self._namespace.prefix)])
