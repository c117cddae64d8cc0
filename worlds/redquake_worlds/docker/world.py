"""Opens the `docker` world: finds the engine, the images, and the programs in them."""

from collections.abc import Collection
from functools import partial

from redquake_core.errors import UsageError
from redquake_worlds.docker.backend import DockerBackend
from redquake_worlds.docker.engine import open_engine
from redquake_worlds.docker.images import PYTHON, Images
from redquake_worlds.docker.resources import clear_leftovers
from redquake_worlds.options import WorldOptions
from redquake_worlds.process.programs.choosing import Choice, choose_software
from redquake_worlds.process.workspace import allow_many_sockets
from redquake_worlds.process.world import RealWorld
from redquake_worlds.sim.world import SIM
from redquake_worlds.systems import System
from redquake_worlds.systems.sharded import CLUSTER, PROXY
from redquake_worlds.world import Address, WorldKind

_USUAL_SERVERS = ("valkey-server", "redis-server")  # Valkey's image has both names
_COST_OF_CONTAINERS = 4  # against processes


def docker_world(options: WorldOptions) -> WorldKind:
    options.refuse_all_but("image", "server", "proxy")
    engine = open_engine()
    images = Images(engine, options.image)
    clear_leftovers(engine)
    allow_many_sockets()
    server = _server(images, options)
    choice = Choice(choose_software(server, options.proxy, PYTHON))
    theirs = {
        *(("server", "sentinel", CLUSTER) if server else ()),
        *([PROXY] * bool(options.proxy)),
    }
    return WorldKind(
        "docker",
        faults=SIM.faults - {"power-loss", "clock-jump"},
        create=partial(DockerWorld, partial(DockerBackend, engine, images), choice.software),
        cannot_run=partial(_prepare, choice, images, theirs),
        runs_a_core=lambda system: max(1, choice.runs_a_core(system) // _COST_OF_CONTAINERS),
        real_time=True,
        sees_between_nodes=False,
        options=options,
    )


def _server(images: Images, options: WorldOptions) -> str | None:
    """None is the bundled one."""
    for option, program in (("--server", options.server), ("--proxy", options.proxy)):
        if program is not None and not images.has(program):
            raise UsageError(
                f"{option} {program}: {options.image or 'our image'} has no such program; "
                "give an --image that has it"
            )
    if options.server or not images.is_foreign:
        return options.server
    server = next(filter(images.has, _USUAL_SERVERS), None)
    if server is None and options.proxy is None:
        raise UsageError(f"{options.image} has no redis-server; name its program by --server")
    return server


def _prepare(choice: Choice, images: Images, theirs: Collection[str], system: System) -> str | None:
    """Build the images that this system needs, before any clock runs, or say why it cannot run."""
    if not system.nodes or any(node.program not in choice.software for node in system.nodes):
        return f"the docker world cannot run {system.description}; try --on local"
    if any(node.program not in theirs for node in system.nodes):
        images.holding(PYTHON)
    return choice.cannot_run(system)


class DockerWorld(RealWorld):
    """Nodes reach each other directly, so the links between them are cut in their own filters."""

    _backend: DockerBackend

    async def start(self, system: System, faults: Collection[str] = ()) -> dict[str, Address]:
        addresses = await super().start(system, faults)
        self._network.on_partition = partial(self._backend.filter, self._network.is_cut)
        return addresses

    async def _catch_up(self) -> None:
        await self._backend.until_resent()
        await super()._catch_up()
