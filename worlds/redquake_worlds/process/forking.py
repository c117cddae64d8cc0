"""Starts processes that are copies of one that has done their imports, in a few milliseconds."""

import gc
import os
import signal
import socket
import struct
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from redquake_worlds.process.backend import ProcessGroup, spoken_ending
from redquake_worlds.world import WorldError

# What a copy does, given a number that says which job it has, and its end of a connection.
Main = Callable[[int, socket.socket], object]

_REQUEST = struct.Struct("!cQ")
_ANSWER = struct.Struct("!q")
_FORK, _REAP = b"f", b"r"


class ForkServer:
    def __init__(self, control: socket.socket) -> None:
        self._control = control
        self._turn = threading.Lock()

    def fork(self, job: int, connection: socket.socket, log_fd: int) -> "Fork":
        pid = self._ask(_FORK, job, connection.fileno(), log_fd)
        if pid < 0:
            raise WorldError(f"cannot start a process: {os.strerror(-pid)}")
        return Fork(pid, reap=lambda: self._ask(_REAP, pid))

    def _ask(self, verb: bytes, number: int, *fds: int) -> int:
        with self._turn, suppress(ConnectionError):
            socket.send_fds(self._control, [_REQUEST.pack(verb, number)], fds)
            if answer := self._control.recv(_ANSWER.size):
                return int(_ANSWER.unpack(answer)[0])
        raise WorldError("the process that starts the others has ended")


class Fork(ProcessGroup):
    def __init__(self, pid: int, reap: Callable[[], int]) -> None:
        super().__init__(pid)
        self._reap = reap
        self._ending: str | None = None

    def ending(self) -> str | None:
        """Known once it is reaped."""
        return self._ending

    def reap(self) -> str:
        """End it if need be, and say how it ended."""
        if self._ending is None:
            self._ending = spoken_ending(os.waitstatus_to_exitcode(self._reap()))
            self._is_reaped = True
        return self._ending


def _fork(body: Callable[[], object]) -> int:
    return os.fork() or _exit_after(body)


def _exit_after(body: Callable[[], object]) -> NoReturn:
    """It must never return into its parent's stack, nor run its parent's clean-up."""
    try:
        body()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def serve_forks(control: socket.socket, main: Main) -> None:
    """Do as the `ForkServer` at the other end asks, until it hangs up."""
    gc.freeze()  # or each copy's first collection would copy every page
    _on_stop_signals(signal.SIG_IGN)
    copies: set[int] = set()
    try:
        while True:
            request, fds, _, _ = socket.recv_fds(control, _REQUEST.size, maxfds=2)
            if not request:
                return
            verb, number = _REQUEST.unpack(request)
            if verb == _REAP:
                copies.remove(number)
                answer = _reap(number)
            elif (answer := _start_fork(main, number, control, *fds)) > 0:
                copies.add(answer)
            control.sendall(_ANSWER.pack(answer))
    except ConnectionError:
        return
    finally:
        for pid in copies:
            _reap(pid)


def _on_stop_signals(action: signal.Handlers) -> None:
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, action)


def _start_fork(main: Main, job: int, control: socket.socket, connection: int, log: int) -> int:
    """Give its pid, or an errno below zero."""

    def in_the_fork() -> None:
        os.setpgid(0, 0)
        control.close()
        _on_stop_signals(signal.SIG_DFL)  # if the server is killed, a paused copy gets a SIGHUP
        os.dup2(log, 1)
        os.dup2(log, 2)
        sys.stdout = sys.stderr = os.fdopen(log, "w", buffering=1, errors="backslashreplace")
        os.set_inheritable(connection, False)
        main(job, socket.socket(fileno=connection))

    try:
        pid = _fork(in_the_fork)
        os.setpgid(pid, pid)  # here too, as a fault may strike before it has run at all
    except OSError as error:
        return -int(error.errno or 1)
    finally:
        os.close(connection)
        os.close(log)
    return pid


def _reap(pid: int) -> int:
    ProcessGroup(pid).kill()
    os.kill(pid, signal.SIGKILL)  # it may have left its group
    return os.waitpid(pid, 0)[1]
