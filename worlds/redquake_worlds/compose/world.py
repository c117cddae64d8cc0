"""Opens the `compose` world, and runs one story on a copy of the stack."""

import asyncio
import atexit
import os
import sys
from collections.abc import Collection, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from redquake_core.errors import UsageError
from redquake_worlds.compose.command import Compose
from redquake_worlds.compose.deployment import Deployment, Source
from redquake_worlds.compose.files import Files
from redquake_worlds.compose.nodes import StackBackend, StackProgram
from redquake_worlds.compose.passwords import passwords_in
from redquake_worlds.compose.private import Blueprint, make_private, no_such_service
from redquake_worlds.compose.survey import Endpoint, Survey
from redquake_worlds.compose.topology import node_name, system_of
from redquake_worlds.docker.engine import open_engine
from redquake_worlds.docker.images import Images
from redquake_worlds.docker.resources import clear_leftovers
from redquake_worlds.local.backend import LocalBackend
from redquake_worlds.options import WorldOptions
from redquake_worlds.process.host import outside
from redquake_worlds.process.programs import Plan
from redquake_worlds.process.workspace import allow_many_sockets
from redquake_worlds.process.world import RealWorld
from redquake_worlds.systems import System
from redquake_worlds.systems.sharded import CLUSTER, PROXY
from redquake_worlds.world import Address, Disturbed, Observer, OwnStack, WorldError, WorldKind

_FAULTS = frozenset({"crash", "pause", "partition", "delay", "drop-reply", "reset", "client-crash"})
_UP_LIMIT_S = 300.0
_READY_LIMIT_S = 90.0
_POLL_S = 0.02
_LAST_PORT = 65535


def compose_world(options: WorldOptions) -> WorldKind:
    if options.compose is None or options.entry is None:
        raise UsageError("a stack of your own takes both --compose FILE and --entry SERVICE:PORT")
    if options.on not in ("sim", "docker"):
        raise UsageError(f"--on {options.on} does not apply to a --compose stack")
    options.refuse_all_but("compose", "entry", "without")
    compose = Compose.find()
    paths = [Path(each) for each in options.compose.split(os.pathsep)]
    document = compose.resolve(paths)
    override = paths[0].with_name(f"{paths[0].stem}.override{paths[0].suffix}")
    if override.exists() and override not in paths:
        print(f"redquake: {override} is not used; a second --compose adds it", file=sys.stderr)
    blueprint = make_private(document, options.without.split(",") if options.without else ())
    entry = entry_in(blueprint, options.entry)
    files = Files(blueprint)
    engine = open_engine()
    clear_leftovers(engine)
    allow_many_sockets()
    tools = Images(engine, None).tools
    source = Source(engine, tools, compose, blueprint, files, passwords_in(blueprint, files))
    source.get_images()
    print("redquake: bringing up a private copy of the stack", file=sys.stderr)
    copies = Copies(source, entry)
    return WorldKind(
        "compose",
        faults=_FAULTS,
        create=partial(ComposeWorld, copies),
        cannot_run=partial(_cannot_run, copies.system),
        options=options,
        real_time=True,
        sees_between_nodes=False,
        stack=OwnStack(copies.system, runs_alone=bool(blueprint.subnets)),
    )


def entry_in(blueprint: Blueprint, given: str) -> tuple[str, int]:
    """Its container and its port."""
    service, _, port = given.rpartition(":")
    if not (service and port.isascii() and port.isdigit() and 0 < int(port[:6]) <= _LAST_PORT):
        raise UsageError(f"--entry {given}: give SERVICE:PORT, with the port inside the container")
    for name, container in blueprint.containers.items():
        if service in (name, container.service):
            if not container.addresses:
                raise UsageError(f"--entry {given}: that service is on no network")
            return name, int(port)
    services = dict.fromkeys(each.service for each in blueprint.containers.values())
    raise UsageError(f"--entry {given}: {no_such_service(services)}")


def _cannot_run(stack: System, system: System) -> str | None:
    """A stack stands for any system whose clients want only what takes writes."""

    def servers(of: System, *, following: bool) -> int:
        return sum(n.program == "server" and bool(n.follows) == following for n in of.nodes)

    programs = {node.program for node in system.nodes}
    fits = bool(programs) and programs <= {"server", "sentinel", CLUSTER, PROXY}
    if not (system.shards or system.elected_roles) and len(system.nodes) > 1:  # they dial each
        fits &= servers(stack, following=True) >= min(1, servers(system, following=True))
        fits &= (servers(stack, following=False) > 1) == (servers(system, following=False) > 1)
    if fits or system == stack:
        return None
    return f"it needs {system.description}, and cannot run on {stack.description}"


class Copies:
    """Makes the stack's copies. The one that showed what the stack is serves the first run."""

    def __init__(self, source: Source, entry: tuple[str, int]) -> None:
        self._source = source
        self.entry = entry
        self._endpoints: dict[str, Endpoint] = {}
        self._unused: list[Deployment] = []
        with ExitStack() as on_failure:
            deployment = Deployment(source)
            on_failure.callback(deployment.close)
            survey = asyncio.run(self.bring_up(deployment))
            on_failure.pop_all()
        self._endpoints = survey.endpoints
        self.system = system_of(survey, entry[0])
        self._unused.append(deployment)
        atexit.register(deployment.close)

    def take(self) -> Deployment:
        """The caller closes it."""
        with suppress(IndexError):
            return self._unused.pop()
        return Deployment(self._source)

    async def bring_up(self, deployment: Deployment) -> Survey:
        survey = Survey(deployment, self.entry, self._endpoints)
        failure = Disturbed if self._endpoints else WorldError  # once it has worked, try again
        try:
            async with asyncio.timeout(_UP_LIMIT_S):
                await asyncio.to_thread(deployment.up)
        except TimeoutError:
            raise WorldError(f"Compose's `up` had not ended after {_UP_LIMIT_S:g} s") from None
        finally:
            deployment.stop_starting()
        try:
            async with asyncio.timeout(_READY_LIMIT_S):
                await survey.until_ready()
        except TimeoutError:
            raise failure(
                f"the private copy of the stack was not ready after {_READY_LIMIT_S:g} s: "
                f"{survey.lacks}. Last output: {survey.last_output(deployment.sidecars)}"
            ) from None
        return survey


class ComposeWorld(RealWorld):
    """Nodes reach each other directly, so the links between them are cut in their own filters."""

    _survey: Survey

    def __init__(self, copies: Copies, seed: int, latency_us: int, observer: Observer) -> None:
        super().__init__(LocalBackend, {}, seed, latency_us, observer)
        self._copies = copies

    async def _start_nodes(self, system: System, faults: Collection[str]) -> dict[str, Address]:
        deployment = self._copies.take()
        self._on_exit.callback(deployment.close)
        self._survey = survey = await outside(self._copies.bring_up(deployment))
        system = system_of(survey, self._copies.entry[0])  # a cluster may pair its nodes anew
        self._add_nemesis(system)
        addresses = await outside(self._attach(deployment, system))
        titles: Sequence[str] = [each.title for each in survey.statuses.values()]
        self._observer.identified(" and ".join(dict.fromkeys(filter(None, titles))))
        return addresses

    async def _attach(self, deployment: Deployment, system: System) -> dict[str, Address]:
        containers = {node_name(name): name for name in self._survey.endpoints}
        self._backend = backend = StackBackend(deployment, self._survey, containers)
        self._on_exit.callback(backend.close)
        ports = {name: await backend.reserve(name, 1) for name in system.names}
        self._network.nodes_at = {port.public: name for name, [port] in ports.items()}
        self._network.on_partition = partial(backend.filter, self._network.is_cut)
        for node in system.nodes:
            plan = Plan(node, system, ports)
            self._start_machine(StackProgram(plan, self._survey, containers[node.name]))
        try:
            async with asyncio.timeout(_READY_LIMIT_S):
                for started in self._machines.values():
                    await started.until_up()
                while not self._roles.all_filled:
                    await asyncio.sleep(_POLL_S)
        except TimeoutError:
            raise Disturbed("the copy of the stack was ready, and then did not answer") from None
        return {name: port.public for name, [port] in ports.items()}

    def _tell_of_death(self, node: str, ending: str) -> None:
        if self._began_ns is None:
            raise WorldError(f"{node} ended with {ending}: {self._machines[node].last_output()}")
        super()._tell_of_death(node, ending)

    async def _catch_up(self) -> None:
        """An old primary takes writes until it is demoted, and then loses them."""
        await super()._catch_up()
        await self._survey.until_whole()
