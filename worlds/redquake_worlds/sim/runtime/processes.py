"""Forks and their ends. Each child is a real process, with a pid that only the kernel knows."""

import _multiprocessing  # type: ignore[import-not-found]
import _posixsubprocess
import errno
import os
import resource
import sys
from _posixsubprocess import fork_exec
from _signal import SIGCONT, SIGKILL, SIGSTOP  # type: ignore[import-not-found]
from _socket import socketpair
from collections.abc import Callable
from os import close, fork, getpid, kill, waitpid
from traceback import walk_stack
from typing import Any, NoReturn

from redquake_worlds.net.channel import Channel
from redquake_worlds.sim import syscalls
from redquake_worlds.sim.runtime import entropy
from redquake_worlds.sim.runtime.scheduler import SCHEDULER
from redquake_worlds.sim.runtime.signals import SIGNALS
from redquake_worlds.sim.runtime.stand_ins import os_error, replace

_NEW_PROGRAMS = ("execv", "execve", "forkpty", "posix_spawn", "posix_spawnp", "system")
# These run a real program to learn about this machine, and so may a library as it is imported.
_ASK_THE_MACHINE = ("ctypes.util", "platform", "uuid")


class _Family:
    def __init__(self) -> None:
        self.parent = 1
        self._children: dict[int, int | None] = {}  # each with its status, once it has ended
        self._real_pids: dict[int, int] = {}
        self._is_forking = False  # and not the template, or a real child
        self._newest = 0, 0  # the last child's pid, and its end of its channel

    def fork(self) -> int:
        self._is_forking = True
        real_pid = fork()
        if not real_pid:
            return 0
        pid = self._newest[0]
        self._children[pid], self._real_pids[pid] = None, real_pid
        return pid

    def before_fork(self) -> None:
        """After every library's hook, which may wait."""
        if self._is_forking:
            ours, theirs = socketpair()
            self._newest = SCHEDULER.call(syscalls.Fork(), theirs.fileno()), ours.detach()
            theirs.close()

    def in_parent(self) -> None:
        if self._is_forking:
            self._is_forking = False
            close(self._newest[1])

    def in_child(self) -> None:
        """Before any library's hook, which may wait or ask for its pid."""
        if self._is_forking:
            (pid, fd), self._is_forking = self._newest, False
            self.parent = SCHEDULER.pid
            self._children.clear()
            entropy.reseed_child(pid)
            SCHEDULER.start_child(Channel(fd), pid, getpid())

    def take(self, turn: syscalls.Turn) -> None:
        self._children.update(turn.ended)
        for pid, _ in turn.ended:
            waitpid(self._real_pids.pop(pid), 0)

    def waitpid(self, pid: int, options: int) -> tuple[int, int]:
        if pid in SCHEDULER.real_children:
            if (ending := waitpid(pid, options))[0]:
                SCHEDULER.real_children.remove(pid)
            return ending

        def awaited() -> dict[int, int | None]:
            return {each: status for each, status in self._children.items() if pid in (each, -1, 0)}

        def is_over() -> bool:
            return not awaited() or any(each is not None for each in awaited().values())

        if not SCHEDULER.wait(is_over, 0 if options & os.WNOHANG else None):
            return 0, 0
        for each, status in awaited().items():
            if status is not None:
                del self._children[each]
                return each, status
        raise os_error(errno.ECHILD)

    def wait4(self, pid: int, options: int) -> tuple[int, int, resource.struct_rusage]:
        return *self.waitpid(pid, options), resource.struct_rusage([0] * 16)

    def kill(self, pid: int, number: int) -> None:
        if pid in SCHEDULER.real_children:
            kill(pid, number)
        elif pid == SCHEDULER.pid and number not in (0, SIGKILL, SIGSTOP, SIGCONT):
            SIGNALS.raise_signal(number)
        elif not SCHEDULER.call(syscalls.Kill(pid, int(number))) and pid not in self._children:
            raise os_error(errno.ESRCH)


def _group(pid: int = 0, new: int | None = None) -> int:
    pid = pid or SCHEDULER.pid
    group: int | None = SCHEDULER.call(syscalls.Group(pid, pid if new == 0 else new))
    if group is None:
        raise os_error(errno.ESRCH)
    return group


def _refusing(call: str) -> Callable[..., NoReturn]:
    return lambda *args, **options: SCHEDULER.refuse(f"called {call}, to start another program")


def _fork_exec(*args: Any) -> int:
    callers = (frame.f_globals.get("__name__") for frame, _ in walk_stack(sys._getframe()))
    if not SCHEDULER.library_imports and not any(each in _ASK_THE_MACHINE for each in callers):
        _refusing("subprocess.Popen")()
    SCHEDULER.real_children.add(pid := fork_exec(*args))
    return pid


class _Semaphore(_multiprocessing.SemLock):  # type: ignore[misc]
    def acquire(self, block: bool = True, timeout: float | None = None) -> bool:
        deadline_ns = SCHEDULER.deadline(timeout if block else 0)
        while not super().acquire(False):
            if not SCHEDULER.wait(lambda: not self._is_zero(), deadline_ns):
                return False
        return True

    __enter__ = acquire


def _exit(status: int) -> NoReturn:
    SCHEDULER.exit(status % 256 << 8)


def install() -> None:
    family = _Family()
    replace(
        os,
        fork=family.fork,
        getpid=lambda: SCHEDULER.pid,
        getppid=lambda: family.parent,
        waitpid=family.waitpid,
        wait=lambda: family.waitpid(-1, 0),
        wait3=lambda options: family.wait4(-1, options),
        wait4=family.wait4,
        kill=family.kill,
        killpg=lambda group, number: family.kill(-group, number),
        getpgid=_group,
        getpgrp=_group,
        getsid=_group,
        setpgid=lambda pid, group: _group(pid, group) and None,
        setpgrp=lambda: _group(0, 0) and None,
        setsid=lambda: _group(0, 0) and None,
        _exit=_exit,
        abort=lambda: SCHEDULER.exit(6),
        **{name: _refusing(f"os.{name}") for name in _NEW_PROGRAMS},
    )
    for absent in ("pidfd_open", "waitid"):  # they take real pids; callers know to do without
        vars(os).pop(absent, None)
    replace(_posixsubprocess, fork_exec=_fork_exec)
    _multiprocessing.SemLock = _Semaphore
    os.register_at_fork(
        before=family.before_fork, after_in_parent=family.in_parent, after_in_child=family.in_child
    )
    SCHEDULER.on_turn.append(family.take)
