"""Stops a client that spins, or blocks on something real, and so never lets virtual time move."""

import asyncio
import ctypes
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from traceback import extract_stack
from types import FrameType

from redquake_worlds.sim.guests.process import Process, Unsimulable
from redquake_worlds.sim.guests.threads import running_thread
from redquake_worlds.sim.guests.tracebacks import innermost_place

PATIENCE_S = 10.0

_POLL_S = 0.25
_SIGNAL = signal.SIGURG  # unlike SIGALRM, no test runner or checker has a use for it


class _Stopped(BaseException):
    pass


class _Watchdog:
    """It counts its own polls, so that a machine which was suspended raises no alarm."""

    def __init__(self) -> None:
        self.watched: tuple[Process, int] | None = None  # with the real thread that it runs in
        self._changing = threading.Lock()
        self._is_polling = False

    def watch(self, process: Process) -> None:
        with self._changing:
            self.watched = process, threading.get_ident()
            if not self._is_polling:
                self._is_polling = True
                threading.Thread(target=self._poll, name="redquake-watchdog", daemon=True).start()

    def _poll(self) -> None:
        last_seen, still_for_s = None, 0.0
        while watched := self._after_a_poll():
            process, thread_id = watched
            seen = process, process.loop.time()
            still_for_s = still_for_s + _POLL_S if seen == last_seen else 0
            last_seen = seen
            if still_for_s >= PATIENCE_S and (frame := sys._current_frames().get(thread_id)):
                _stop(process, thread_id, frame)

    def _after_a_poll(self) -> tuple[Process, int] | None:
        threading.Event().wait(_POLL_S)
        with self._changing:
            self._is_polling = self.watched is not None
            return self.watched


_WATCHDOG = _Watchdog()


@contextmanager
def watching(process: Process) -> Iterator[None]:
    """The whole world that this process is in."""
    can_signal = threading.current_thread() is threading.main_thread()
    handler = signal.signal(_SIGNAL, _break_off) if can_signal else None
    _WATCHDOG.watch(process)
    try:
        yield
    finally:
        _WATCHDOG.watched = None
        if handler is not None:
            signal.signal(_SIGNAL, handler)


def _stop(process: Process, thread_id: int, frame: FrameType) -> None:
    stack = extract_stack(frame)
    if any(each.filename.endswith("bdb.py") for each in stack):  # a debugger's prompt
        return
    process.loop.stop_world(
        Unsimulable(
            f"a client kept virtual time from moving for {PATIENCE_S:g} s: it spins, "
            f"or blocks on something outside the simulation{innermost_place(stack)}"
        )
    )
    if thread_id == threading.main_thread().ident:
        signal.pthread_kill(thread_id, _SIGNAL)  # this also ends a wait in the kernel
    else:
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(thread_id), ctypes.py_object(_Stopped)
        )


def _break_off(number: int, frame: FrameType | None) -> None:
    if thread := running_thread():
        thread.wait()  # for good: no `except` can swallow this
    elif (loop := asyncio._get_running_loop()) and asyncio.current_task(loop):
        raise _Stopped
