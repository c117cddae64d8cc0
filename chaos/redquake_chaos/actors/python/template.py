"""Keeps an interpreter that has imported the user's libraries, and asks it for clients.

It learns which libraries those are from clients that had to import them for themselves. It never
runs the user's own modules.
"""

import os
import signal
import socket
import subprocess
import sys
import threading
import weakref
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from redquake_chaos.actors.messages import Imported
from redquake_chaos.actors.python import template_server
from redquake_chaos.actors.python.imports import is_ours_or_standard
from redquake_worlds.net.channel import Channel
from redquake_worlds.options import environment_without_password
from redquake_worlds.sim.runtime.stacks import is_installed
from redquake_worlds.world import WorldError

# `site` runs later, since what it imports must find the runtime in place.
_MAIN = f"import sys; sys.path[:] = sys.argv[2:]; import {template_server.__name__} as t; t.main()"


class Template:
    def __init__(self, is_real: bool, learns: bool) -> None:
        self._variables = environment_without_password() | {"PYTHONHASHSEED": "0"}
        ours, theirs = socket.socketpair()
        with theirs:
            mode = f"{theirs.fileno()} {'real' if is_real else 'sim'}"
            process = subprocess.Popen(
                [sys.executable, "-S", "-c", _MAIN, mode, *map(str, sys.path)],
                env=self._variables,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self.packages: frozenset[str] = frozenset()  # that it has imported
        self.shares_a_draw = False  # one of those drew at import what each process would draw anew
        self._channel = Channel(ours.detach())
        self._is_in_step = True  # the next answer is that to the next request
        self._learns = learns
        self._turn = threading.Lock()
        self._modules: dict[str, bool] = {}  # each with whether it has been asked for
        self._unshareable: set[str] = set()
        self._files: set[str] = set()
        weakref.finalize(self, _stop, self._channel, process)

    def changes_to(self, variables: dict[str, str]) -> dict[str, str | None]:
        """What a fork must set or remove to have that environment."""
        names = sorted({name for name, _ in variables.items() ^ self._variables.items()})
        return {name: variables.get(name) for name in names}

    def fork(self, request: template_server.Fork, fd: int) -> int:
        pid: int = self._ask(request, fd)
        if pid < 0:
            raise WorldError(f"cannot start a process: {os.strerror(-pid)}")
        return pid

    def reap(self, pid: int) -> int:
        """Kill its group, and give its exit code."""
        if not self._is_in_step:
            with self._turn, suppress(OSError):
                self._channel.send(template_server.Reap(pid))
            return -signal.SIGKILL
        return os.waitstatus_to_exitcode(self._ask(template_server.Reap(pid)))

    def note(self, imported: Imported) -> None:
        if self._learns or is_ours_or_standard(imported.module):
            with self._turn:
                self._modules.setdefault(imported.module, False)
                if not imported.is_shareable:
                    self._unshareable.add(imported.module.partition(".")[0])

    def catch_up(self, own_files: Collection[str]) -> None:
        """Have it import what its clients did, and compile the user's own files."""
        with self._turn:
            modules = [name for name, is_asked_for in self._modules.items() if not is_asked_for]
            self._modules |= dict.fromkeys(modules, True)
            files, unshareable = set(own_files) - self._files, set(self._unshareable)
            self._files |= files
        if modules or files:
            self.packages = self._ask(template_server.Preload(modules, unshareable, files))
            self.shares_a_draw = bool(self.packages & unshareable)

    def _ask(self, request: object, *fds: int) -> Any:
        with self._turn:
            self._channel.send(request, fds=fds)
            try:
                return self._channel.receive()
            except BaseException as error:  # after Ctrl-C, a late answer would be the next one's
                self._is_in_step = False
                _templates.clear()
                if isinstance(error, EOFError):
                    raise WorldError("the process that starts clients has ended") from None
                raise


_templates: dict[object, Template] = {}
_choosing = threading.Lock()


def template_for(is_real: bool, imports_anew: bool) -> Template:
    """The same one for as long as each of its libraries would be found in the same place."""
    paths = tuple(map(str, sys.path))
    key = is_real, imports_anew, os.getpid(), tuple(filter(_holds_libraries, paths))
    with _choosing:
        if key not in _templates or _is_shadowed(_templates[key].packages, paths):
            _templates[key] = Template(is_real, learns=not imports_anew)
        return _templates[key]


def _holds_libraries(folder: str) -> bool:
    return is_installed(folder + "/")


@lru_cache(maxsize=16)
def _is_shadowed(packages: frozenset[str], paths: tuple[str, ...]) -> bool:
    folders = [Path(each) for each in paths if not _holds_libraries(each)]
    files = [file for name in packages for file in (f"{name}.py", f"{name}/__init__.py")]
    return any((folder / file).exists() for folder in folders for file in files)


def _stop(channel: Channel, process: subprocess.Popen[bytes]) -> None:
    channel.socket.shutdown(socket.SHUT_RDWR)
    channel.close()
    process.wait()
