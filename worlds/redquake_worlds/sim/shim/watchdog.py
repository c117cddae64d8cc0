"""Stops a client that spins, or blocks on something real, and so would hang the run."""

import asyncio
import ctypes
import signal
import sys
import threading
import time
import weakref
from collections.abc import Iterator, Sized
from contextlib import contextmanager
from dataclasses import dataclass
from traceback import extract_stack
from types import FrameType

from redquake_worlds.net.loop import HostLoop
from redquake_worlds.sim.shim.process import Unsimulable
from redquake_worlds.sim.shim.threads import running_thread
from redquake_worlds.sim.shim.tracebacks import innermost_place

PATIENCE_S = 15.0

_POLL_S = 0.25
_SIGNAL = signal.SIGURG  # unlike SIGALRM, no test runner or checker has a use for it


class _Stopped(BaseException):
    pass


@dataclass(frozen=True)
class _Watched:
    loop: weakref.ref[HostLoop]  # any one of the world's; it must not keep that world alive
    events: Sized  # which grow while clients get anywhere


class _Watchdog:
    """It counts its own polls, so that a machine which was suspended raises no alarm."""

    def __init__(self) -> None:
        self.watched: _Watched | None = None
        self._thread_id: int | None = None  # of the real thread in which the world runs
        self._changing = threading.Lock()
        self._is_polling = False

    def begin(self) -> None:
        with self._changing:
            self._thread_id = threading.get_ident()
            if not self._is_polling:
                self._is_polling = True
                threading.Thread(target=self._poll, name="redquake-watchdog", daemon=True).start()

    def end(self) -> None:
        self.watched = self._thread_id = None

    def _poll(self) -> None:
        last_seen, still_for_s = None, 0.0
        while thread_id := self._after_a_poll():
            watched = self.watched
            seen = watched and (id(watched), len(watched.events))
            still_for_s = still_for_s + _POLL_S if seen == last_seen else 0
            last_seen = seen
            if still_for_s >= PATIENCE_S and watched:
                _stop(watched.loop(), thread_id, by_force=still_for_s > PATIENCE_S)

    def _after_a_poll(self) -> int | None:
        """It stays from one story to the next, since a thread for each would be slow."""
        time.sleep(_POLL_S)
        with self._changing:
            self._is_polling = self._thread_id is not None
            return self._thread_id


_WATCHDOG = _Watchdog()


@contextmanager
def watching() -> Iterator[None]:
    """In this, `watch` names the world."""
    can_signal = threading.current_thread() is threading.main_thread()
    handler = signal.signal(_SIGNAL, _break_off) if can_signal else None
    _WATCHDOG.begin()
    try:
        yield
    finally:
        _WATCHDOG.end()
        if handler is not None:
            signal.signal(_SIGNAL, handler)


def watch(loop: HostLoop, events: Sized) -> None:
    _WATCHDOG.watched = _Watched(weakref.ref(loop), events)


def _stop(loop: HostLoop | None, thread_id: int, by_force: bool) -> None:
    """Code that still yields to the loop needs no force."""
    stack = extract_stack(sys._current_frames()[thread_id])
    if loop is None or any(each.filename.endswith("bdb.py") for each in stack):  # in a debugger
        return
    loop.stop_world(
        Unsimulable(
            f"no operation began or ended in {PATIENCE_S:g} s of real time: a client spins, "
            f"or blocks on something outside the simulation{innermost_place(stack)}"
        )
    )
    if not by_force:
        return
    if thread_id == threading.main_thread().ident:
        signal.pthread_kill(thread_id, _SIGNAL)  # this also ends a wait in the kernel
    else:
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(thread_id), ctypes.py_object(_Stopped)
        )


def _break_off(number: int, frame: FrameType | None) -> None:
    if thread := running_thread():
        thread.abandon()
    elif (loop := asyncio._get_running_loop()) and asyncio.current_task(loop):
        raise _Stopped
