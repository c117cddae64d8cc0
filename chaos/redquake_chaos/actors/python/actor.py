"""Runs a user's Python code as a client, in any world."""

import itertools
import os
import socket
import sys
from collections.abc import Callable
from pathlib import Path

from redquake_chaos.actors.actor import Actor
from redquake_chaos.actors.env import Env
from redquake_chaos.actors.messages import Imported
from redquake_chaos.actors.python.client_env import client_env
from redquake_chaos.actors.python.code import UserCode
from redquake_chaos.actors.python.link import ADDRESS_VARIABLE
from redquake_chaos.actors.python.packing import packed
from redquake_chaos.actors.python.real_process import RealProcess
from redquake_chaos.actors.python.template import template_for
from redquake_chaos.actors.python.template_server import Fork
from redquake_worlds.net.channel import Channel
from redquake_worlds.options import environment_without_password
from redquake_worlds.process.host import RealHost
from redquake_worlds.sim.host import SimHost
from redquake_worlds.sim.kernel import Kernel
from redquake_worlds.sim.syscalls import DOMAIN

_addresses = itertools.count()


class PythonActor(Actor):
    def __init__(self, code: UserCode, env: Env) -> None:
        super().__init__(env, code.patience_s)
        self._code = code
        self._pid: int | None = None  # until it is reaped

    def stop(self) -> None:
        super().stop()
        self._reap()

    def _start_process(self) -> Kernel | RealProcess:
        env, host, folder = self._env, self._env.host, self._env.actors.folder
        assert isinstance(host, SimHost)
        code, is_real = packed(self._code), isinstance(host, RealHost)
        self._template = template_for(is_real, env.actors.options.imports_anew)
        env.actors.on_close.callback(self._template.catch_up, code.files)
        if not is_real:  # where it would hold up a story's real time
            self._template.catch_up(code.files)
        env.recorder.recording.shares_a_draw |= self._template.shares_a_draw
        variables = environment_without_password() | {"TMPDIR": str(folder)}
        process: Kernel | RealProcess
        if isinstance(host, RealHost):
            variables[ADDRESS_VARIABLE] = str(address := folder / f"{next(_addresses)}.socket")
            process = RealProcess(host.loop, address, self._hear, self._on_real_end)
            addresses, run, start = env.addresses, folder.name, None
        else:
            process = Kernel(host, self._hear, self._on_exit, self._add_work)
            addresses = {
                name: (node + DOMAIN, port) for name, (node, port) in env.addresses.items()
            }
            run, start = "sim", process.start
        told = client_env(env.client, env.system, addresses, run, folder / "dir")
        told.dir.mkdir(exist_ok=True)
        log = env.actors.raw_log(self._loop.name)
        changes = self._template.changes_to(variables | told.variables())
        request = Fork(code, told, changes, Path.cwd(), log, sys.path, sys.argv, start)
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self._pid = self._template.fork(request, theirs.fileno())
            process.attach(Channel(os.dup(ours.fileno())), self._pid)
        return process

    def _on_real_end(self) -> None:
        self._on_exit(self._reap())

    def _reap(self) -> int:
        """Give its exit code."""
        pid, self._pid = self._pid, None
        return 0 if pid is None else self._template.reap(pid)

    def _add_work(self, work: int) -> None:
        self._env.recorder.recording.process_work += work

    def _hear(self, message: object, reply: Callable[[object], None] | None) -> None:
        if isinstance(message, Imported):
            self._template.note(message)
        else:
            super()._hear(message, reply)
