"""Nodes as processes of this machine."""

from collections.abc import Collection
from pathlib import Path

from redquake_worlds.local import faketime
from redquake_worlds.local.node_forks import NodeForkServer
from redquake_worlds.process.backend import HeldPorts, Launch, Port, Process
from redquake_worlds.process.workspace import Workspace

_LOOPBACK = "127.0.0.1"


class LocalBackend:
    def __init__(self, workspace: Workspace, faults: Collection[str]) -> None:
        self._workspace = workspace
        self._fakes_time = "clock-jump" in faults  # it slows a process, so only where needed
        self._held = HeldPorts()
        self._node_forks: NodeForkServer | None = None

    async def reserve(self, node: str, count: int) -> list[Port]:
        if self._fakes_time:
            self.set_clock(node, 0)
        return [Port(self._held.hold(_LOOPBACK), self._held.hold(_LOOPBACK)) for _ in range(count)]

    async def launch(self, node: str, launch: Launch) -> Process:
        for name, text in launch.files.items():
            if not (path := self._workspace.home(node) / name).exists():
                path.parent.mkdir(exist_ok=True)
                path.write_text(text)
        if launch.is_bundled and not self._fakes_time:  # a fork would not have a clock of its own
            self._node_forks = self._node_forks or NodeForkServer(self._workspace)
            return await self._node_forks.fork(node)
        env = faketime.environment(self._clock_file(node)) if self._fakes_time else {}
        return self._workspace.launch(node, launch.command, env=env)

    def set_clock(self, node: str, ahead_ms: int) -> None:
        faketime.set_clock(self._clock_file(node), ahead_ms)

    def log(self, node: str) -> str:
        return self._workspace.log(node)

    def close(self) -> None:
        self._held.close()
        if self._node_forks is not None:
            self._node_forks.close()

    def _clock_file(self, node: str) -> Path:
        return self._workspace.home(node) / "clock"
