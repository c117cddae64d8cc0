"""The template's own process. It imports libraries, and forks clients.

The simulated runtime must be in place before `threading` or any library is imported, and this
loop needs the real primitives. So this module imports little, and takes those by name at once.
"""

import gc
import importlib
import os
import site
import sys
from _signal import SIGKILL  # type: ignore[import-not-found]
from contextlib import suppress
from os import _exit, fork, kill, killpg, setpgid, waitpid
from traceback import print_exc
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from redquake_chaos.actors.python import imports
from redquake_worlds.net.channel import Channel
from redquake_worlds.sim.syscalls import Start

if TYPE_CHECKING:
    from pathlib import Path

    from redquake_chaos.actors.python.client_env import ClientEnv
    from redquake_chaos.actors.python.packing import Packed

_DESCENDANTS = "redquake_worlds.process.descendants"  # imported only for real worlds


class Fork(NamedTuple):
    """It comes with the client's end of its channel. The reply is a pid, or an errno below 0."""

    code: "Packed"
    env: "ClientEnv"
    variables: dict[str, str | None]  # those that differ from the template's
    folder: "Path"
    log: "Path"
    path: list[str]
    argv: list[str]
    start: Start | None  # in the simulation


class Reap(NamedTuple):
    pid: int


class Preload(NamedTuple):
    """The reply is the names of the installed packages that it now has."""

    modules: list[str]
    unshareable: set[str]  # packages
    own_files: set[str]


def main() -> None:
    fd, world = sys.argv[1].split()
    del sys.argv[1:]
    if world == "sim":
        importlib.import_module("redquake_worlds.sim.runtime.install").install()
    imports.install(is_simulated=world == "sim")
    path = list(sys.path)
    site.main()
    sys.path[:] = path
    # Where Python would start a new interpreter for a child, that would be no part of the client.
    default = importlib.import_module("multiprocessing.context")._default_context
    default._default_context = default.get_context("fork")
    importlib.import_module(f"{__package__}.client")
    imports.watch()
    gc.freeze()  # or each client's first collection would copy every page
    _serve(Channel(int(fd)), None if world == "sim" else importlib.import_module(_DESCENDANTS))


def _serve(channel: Channel, descendants: ModuleType | None) -> NoReturn:
    """However redquake ends, its channel closes, and no client outlives that."""
    clients: set[int] = set()
    if descendants:
        descendants.become_subreaper()  # for what a client leaves behind when it ends
    try:
        while True:
            match request := channel.receive():
                case Fork():
                    if (pid := _fork(request, channel)) > 0:
                        clients.add(pid)
                    channel.send(pid)
                case Reap(pid):
                    clients.remove(pid)
                    channel.send(_reap(pid))
                    if descendants:
                        descendants.kill_children(but=clients)
                case Preload():
                    channel.send(imports.preload(*request))
                    gc.freeze()
    except EOFError:
        for pid in clients:
            _reap(pid)
        if descendants:
            descendants.kill_children()
        _exit(0)


def _fork(request: Fork, control: Channel) -> int:
    fd = control.fds.popleft()
    try:
        if not (pid := fork()):
            _be_client(request, control, fd)
        with suppress(OSError):
            setpgid(pid, pid)  # here too, as a fault may strike before it has run at all
        return pid
    except OSError as error:
        return -int(error.errno or 1)
    finally:
        os.close(fd)


def _be_client(request: Fork, control: Channel, fd: int) -> NoReturn:
    """It must never return into the template's loop."""
    try:
        setpgid(0, 0)
        if request.start is None:
            sys.modules[_DESCENDANTS].become_subreaper()
        control.close()
        os.set_inheritable(fd, False)
        sys.modules[f"{__package__}.client"].serve(request, Channel(fd))
    except BaseException:
        print_exc()
    finally:
        _exit(1)


def _reap(pid: int) -> int:
    with suppress(ProcessLookupError, PermissionError):  # macOS, if all in the group are dead
        killpg(pid, SIGKILL)
    kill(pid, SIGKILL)  # it may have left its group
    return waitpid(pid, 0)[1]
