"""Nodes as containers, on a network that one run has to itself."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import TypeVar

from redquake_worlds.docker.engine import Engine, archive, asked_to
from redquake_worlds.docker.images import Images
from redquake_worlds.docker.packet_filter import apply_cuts
from redquake_worlds.docker.process import ContainerProcess
from redquake_worlds.docker.resources import Resources
from redquake_worlds.docker.sidecar import Sidecar
from redquake_worlds.net.network import Cut
from redquake_worlds.process.backend import HeldPorts, Launch, Port
from redquake_worlds.process.workspace import Workspace

T = TypeVar("T")

_FIRST_PORT = 7000
_HOME = "redquake-node"
_LOG_LINES = 80
_THREADS = 16
_RESENDING_POLL_S = 0.05


class DockerBackend:
    def __init__(
        self, engine: Engine, images: Images, workspace: Workspace, faults: Collection[str]
    ) -> None:
        self._engine = engine
        self._images = images
        self._sidecars: dict[str, Sidecar] = {}
        self._ports: list[Port] = []
        self._containers: dict[str, dict[tuple[str, ...], str]] = {}  # by node, and by command
        with ExitStack() as on_close:
            self._held = on_close.enter_context(HeldPorts())
            self._resources = on_close.enter_context(closing(Resources(engine, images.tools)))
            self._network = self._resources.new_network()
            self._own_host = self._resources.join(self._network)
            self._on_close = on_close.pop_all()
        self._threads = ThreadPoolExecutor(_THREADS, "redquake-docker")

    async def reserve(self, node: str, count: int) -> Sequence[Port]:
        sidecar = self._sidecars[node] = await self._in_thread(
            Sidecar, self._resources, self._network, node
        )
        ports = [
            Port(self._held.hold(self._own_host), (sidecar.host, _FIRST_PORT + number))
            for number in range(count)
        ]
        self._ports += ports
        return ports

    async def launch(self, node: str, launch: Launch) -> ContainerProcess:
        return await self._in_thread(self._start, node, launch)

    def set_clock(self, node: str, ahead_ms: int) -> None:
        raise NotImplementedError("containers share their engine's clock")

    def log(self, node: str) -> str:
        with asked_to(f"give the log of {node}"):
            containers = self._containers.get(node, {}).values()
            logs = [self._engine.logs(container, tail=_LOG_LINES) for container in containers]
        return b"".join(logs).decode(errors="replace")

    def filter(self, is_cut: Cut) -> None:
        apply_cuts({node: each.filter for node, each in self._sidecars.items()}, is_cut)

    async def until_resent(self) -> None:
        """After a cut, TCP may wait as long again before it sends what was dropped."""
        for sidecar in self._sidecars.values():
            waiting = await self._in_thread(sidecar.still_sending)
            while waiting:
                await asyncio.sleep(_RESENDING_POLL_S)
                waiting &= await self._in_thread(sidecar.still_sending)

    def close(self) -> None:
        with self._on_close:
            self._threads.shutdown(
                cancel_futures=True
            )  # so that nothing is created after the clean-up

    async def _in_thread(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.wrap_future(self._threads.submit(work, *arguments))

    def _start(self, node: str, launch: Launch) -> ContainerProcess:
        sidecar = self._sidecars[node]
        if node not in self._containers:
            sidecar.route(self._ports, self._own_host)
        containers, command = self._containers.setdefault(node, {}), tuple(launch.command)
        with asked_to(f"start {node}"):
            if command not in containers:
                role = f"{node}-{len(containers) + 1}" if containers else node
                containers[command] = self._new_container(role, sidecar, launch)
            self._engine.start(containers[command])
        process = ContainerProcess(self._engine, containers[command], sidecar.shell.container)
        self._on_close.callback(process.close)
        return process

    def _new_container(self, role: str, sidecar: Sidecar, launch: Launch) -> str:
        """It shares its sidecar's processes too, and so ends with it when we are killed."""
        shared = f"container:{sidecar.shell.container}"
        container = self._resources.new_container(
            role,
            self._images.holding(launch.command[0]),
            launch.command,
            folder=f"/{_HOME}",
            network_mode=shared,
            pid_mode=shared,
            log_config={"type": "json-file"},
        )
        files = {f"{_HOME}/{name}": text.encode() for name, text in launch.files.items()}
        self._engine.put_archive(container, "/", archive(files, folders=[_HOME]))
        return container
