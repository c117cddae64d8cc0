"""A copy's containers as nodes of a real world, which faults can strike."""

import asyncio
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

from redquake_reference.wire import Error, Plain
from redquake_worlds.compose.deployment import Deployment
from redquake_worlds.compose.relay import NodeSide, readdressed
from redquake_worlds.compose.survey import Survey
from redquake_worlds.compose.topology import node_name
from redquake_worlds.docker.engine import asked_to
from redquake_worlds.docker.packet_filter import apply_cuts
from redquake_worlds.docker.process import ContainerProcess
from redquake_worlds.net.network import Cut
from redquake_worlds.process.backend import HeldPorts, Launch, Port
from redquake_worlds.process.programs import NotYet, Plan
from redquake_worlds.process.programs.resp import RespProgram
from redquake_worlds.systems.sharded import PROXY
from redquake_worlds.world import Address


class StackProcess(ContainerProcess):
    def _until_ended(self) -> str:
        """One that its restart policy brings back has not died. Our kill overrides that policy."""
        while True:
            ending = super()._until_ended()
            with asked_to(f"watch {self._container}"):
                if not self._engine.inspect_container(self._container)["State"]["Running"]:
                    return ending


class StackBackend:
    def __init__(
        self, deployment: Deployment, survey: Survey, containers: Mapping[str, str]
    ) -> None:
        self._deployment = deployment
        self._survey = survey
        self._containers = containers  # by node
        self._sidecars = {node: deployment.sidecars[name] for node, name in containers.items()}
        self._on_close = ExitStack()
        self._held = self._on_close.enter_context(HeldPorts())
        self._threads = ThreadPoolExecutor(len(containers), "redquake-compose")

    async def reserve(self, node: str, count: int) -> Sequence[Port]:
        return [Port(self._held.hold("127.0.0.1"), self._survey.address(self._containers[node]))]

    async def launch(self, node: str, launch: Launch) -> StackProcess:
        return await asyncio.wrap_future(self._threads.submit(self._start, node))

    def set_clock(self, node: str, ahead_ms: int) -> None:
        raise NotImplementedError("containers share their engine's clock")

    def log(self, node: str) -> str:
        return self._deployment.log(self._containers[node])

    def filter(self, is_cut: Cut) -> None:
        apply_cuts({node: each.filter for node, each in self._sidecars.items()}, is_cut)

    def close(self) -> None:
        with self._on_close:
            self._threads.shutdown(cancel_futures=True)

    def _start(self, node: str) -> StackProcess:
        """The first time, it runs already."""
        engine = self._deployment.source.engine
        container = self._deployment.container(self._containers[node])
        with asked_to(f"start {node}"):
            engine.start(container)
        process = StackProcess(engine, container, self._sidecars[node].shell.container)
        self._on_close.callback(process.close)
        return process


class StackProgram(RespProgram):
    """A container of the stack. Questions go through the survey, which has its password."""

    poll_s = 0.2

    def __init__(self, plan: Plan, survey: Survey, container: str) -> None:
        super().__init__(plan)
        self._survey = survey
        self._container = container

    def launch(self) -> Launch:
        return Launch([self._container])  # its command is Compose's business

    async def ping(self) -> None:
        async with self._survey.link(self._container) as link:
            if self.plan.node.program != PROXY:  # which is up, though it may have no server
                reply = await link.call(b"PING")
                if isinstance(reply, Error) and reply.code == "LOADING":
                    raise NotYet

    async def ask(self, *words: str) -> Plain:
        async with self._survey.link(self._container) as link:
            return await link.call(*map(str.encode, words))

    def towards_it(self, relay: asyncio.Protocol) -> NodeSide:
        endpoint = self._survey.endpoints[self._container]
        is_sentinel = endpoint.program == "sentinel"
        readdress = partial(readdressed, directory=self._relay_for, of_a_sentinel=is_sentinel)
        return NodeSide(relay, endpoint.password, readdress)

    def _node_at(self, host: str, port: int) -> str | None:
        container = self._survey.container_at(host, port)
        return container and node_name(container)

    def _relay_for(self, host: str, port: int) -> Address | None:
        node = self._node_at(host, port)
        return None if node is None else self.plan.ports[node][0].public
