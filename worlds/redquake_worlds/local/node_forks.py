"""Starts a run's bundled nodes as forks of one process, which imports their code only once.

A new interpreter would take so long to restart a node that a lease could be over by then.
"""

import asyncio
import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

from redquake_worlds.process import bundled_node
from redquake_worlds.process.forking import Fork, ForkServer, serve_forks
from redquake_worlds.process.programs.bundled import PLAN_FILE
from redquake_worlds.process.workspace import Workspace
from redquake_worlds.world import WorldError

_HOST = "fork-server"
_LONGEST_PATH = 4096


class Forked:
    """A node's process. It is not our child, so /proc says when it has ended."""

    def __init__(self, copy: Fork) -> None:
        self.group = copy.group
        self.pause, self.resume, self.kill = copy.pause, copy.resume, copy.kill
        self._copy = copy

    def ending(self) -> str | None:
        if self._copy.ending() is None and self._is_running():
            return None
        return self._copy.reap()

    def _is_running(self) -> bool:
        try:
            return b") Z " not in Path(f"/proc/{self.group}/stat").read_bytes()
        except (FileNotFoundError, ProcessLookupError):
            return False


class NodeForkServer:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._control, theirs = socket.socketpair()
        workspace.on_close.enter_context(self._control)
        with theirs:
            workspace.launch(_HOST, [sys.executable, "-m", __name__], stdin=theirs.fileno())
        self._server = ForkServer(self._control)
        self._turn = asyncio.Lock()
        self._is_up = False
        self._copies: list[Fork] = []

    async def fork(self, node: str) -> Forked:
        await self._until_up()
        ours, theirs = socket.socketpair()
        with ours, theirs, self._workspace.log_file(node).open("ab") as log:
            ours.sendall(bytes(self._workspace.home(node)))
            self._copies.append(self._server.fork(0, theirs, log.fileno()))
        return Forked(self._copies[-1])

    def close(self) -> None:
        """Before their parent is killed, as a container may have no init to reap orphans."""
        with suppress(WorldError):
            for copy in self._copies:
                copy.reap()

    async def _until_up(self) -> None:
        async with self._turn:
            if not self._is_up:
                self._control.setblocking(False)
                if not await asyncio.get_running_loop().sock_recv(self._control, 1):
                    raise WorldError(f"cannot start bundled nodes: {self._workspace.log(_HOST)}")
                self._control.setblocking(True)
                self._is_up = True


def _be_a_node(job: int, connection: socket.socket) -> None:
    with connection:
        os.chdir(connection.recv(_LONGEST_PATH))
    bundled_node.run(Path(PLAN_FILE))


if __name__ == "__main__":
    control = socket.socket(fileno=os.dup(0))
    control.sendall(b"!")
    serve_forks(control, _be_a_node)
