"""Starts a run's bundled nodes as forks of one process, which imports their code only once.

A new interpreter would take so long to restart a node that a lease could be over by then.
The fork server is sent a node's folder and log to start it, or a process id to reap it.
"""

import asyncio
import gc
import os
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import NoReturn

from redquake_worlds.process import bundled_node
from redquake_worlds.process.backend import ProcessGroup, spoken_ending
from redquake_worlds.process.descendants import STATE, status_of
from redquake_worlds.process.programs.choosing import PLAN_FILE
from redquake_worlds.process.workspace import Workspace
from redquake_worlds.world import WorldError

_HOST = "fork-server"
_READY_POLL_S = 0.005


class ForkedNode(ProcessGroup):
    """It is not our child, so /proc says when it has ended."""

    def __init__(self, pid: int, reap: Callable[[int], int]) -> None:
        super().__init__(pid)
        self._reap = reap
        self._ending: str | None = None

    def ending(self) -> str | None:
        is_running = status_of(self.group)[STATE : STATE + 1] not in ([], [b"Z"])
        return None if self._ending is None and is_running else self.reap()

    def reap(self) -> str:
        """End it if need be, and say how it ended."""
        if self._ending is None:
            self._ending = spoken_ending(os.waitstatus_to_exitcode(self._reap(self.group)))
            self._is_reaped = True
        return self._ending


class NodeForkServer:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._control, theirs = Pipe()
        workspace.on_close.enter_context(self._control)
        with theirs:
            workspace.launch(_HOST, [sys.executable, "-m", __name__], stdin=theirs.fileno())
        self._is_up = False
        self._nodes: list[ForkedNode] = []

    async def fork(self, node: str) -> ForkedNode:
        await self._until_up()
        pid = self._ask((self._workspace.home(node), self._workspace.log_file(node)))
        if pid < 0:
            raise WorldError(f"cannot start a process: {os.strerror(-pid)}")
        self._nodes.append(ForkedNode(pid, reap=self._ask))
        return self._nodes[-1]

    def close(self) -> None:
        """Before their parent is killed, as a container may have no init to reap orphans."""
        with suppress(WorldError):
            for node in self._nodes:
                node.reap()

    async def _until_up(self) -> None:
        while not self._is_up:
            if not self._control.poll():
                await asyncio.sleep(_READY_POLL_S)
                continue
            try:
                self._is_up = self._control.recv()
            except EOFError:
                log = self._workspace.log(_HOST)
                raise WorldError(f"cannot start bundled nodes: {log}") from None

    def _ask(self, request: tuple[Path, Path] | int) -> int:
        try:
            self._control.send(request)
            return int(self._control.recv())
        except (EOFError, ConnectionError):
            raise WorldError("the process that starts the others has ended") from None


def _serve(control: Connection) -> None:
    gc.freeze()  # or each fork's first collection would copy every page
    _on_stop_signals(signal.SIG_IGN)
    pids: set[int] = set()
    try:
        with suppress(EOFError, ConnectionError):
            control.send(True)
            while True:
                if isinstance(request := control.recv(), int):
                    pids.remove(request)
                    answer = _reap(request)
                elif (answer := _fork(*request)) > 0:
                    pids.add(answer)
                control.send(answer)
    finally:
        for pid in pids:
            _reap(pid)


def _fork(home: Path, log_file: Path) -> int:
    """Give its pid, or an errno below zero."""
    try:
        with log_file.open("ab") as log:
            pid = os.fork() or _run_node(home, log.fileno())
        os.setpgid(pid, pid)  # here too, as a fault may strike before it has run at all
    except OSError as error:
        return -int(error.errno or 1)
    return pid


def _run_node(home: Path, log: int) -> NoReturn:
    """It must never return into its parent's stack, nor run its parent's clean-up."""
    try:
        os.setpgid(0, 0)
        _on_stop_signals(signal.SIG_DFL)  # if the server is killed, a paused fork gets a SIGHUP
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # in place of the server's connection
        os.dup2(log, 1)
        os.dup2(log, 2)
        sys.stdout = sys.stderr = os.fdopen(log, "w", buffering=1, errors="backslashreplace")
        os.chdir(home)
        bundled_node.run(Path(PLAN_FILE))
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _reap(pid: int) -> int:
    ProcessGroup(pid).kill()
    return os.waitpid(pid, 0)[1]


def _on_stop_signals(action: signal.Handlers) -> None:
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, action)


if __name__ == "__main__":
    _serve(Connection(0))
