"""`_thread`, on which `threading` is built: real threads, of which one runs at a time."""

import _thread
import ctypes
import functools
import importlib
import os
import sys
from _thread import get_ident as real_ident
from _thread import start_new_thread as start_real_thread
from collections import deque
from collections.abc import Callable
from typing import Any

from redquake_worlds.sim.runtime.scheduler import SCHEDULER, Thread
from redquake_worlds.sim.runtime.stand_ins import replace

_thread_state_dict = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_GetDict", ctypes.pythonapi))
_idents = [SCHEDULER.main.ident]  # all that have been given
_first_local = _thread._local()
_at_end: dict[Thread, list[Callable[[], object]]] = {}
_handles: list["ThreadHandle"] = []  # of threads that have not ended


class Lock:
    """It goes to whoever has waited longest, so a busy thread starves no other."""

    __slots__ = ("__weakref__", "_is_locked", "_waiters")

    def __init__(self) -> None:
        self._is_locked = False
        self._waiters: deque[list[bool]] | None = None

    _at_fork_reinit = __init__

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        if timeout != -1:
            if not blocking or timeout < 0:
                raise ValueError("a timeout must be non-negative, and needs a blocking call")
            if timeout > _thread.TIMEOUT_MAX:
                raise OverflowError("timeout value is too large")
        if not self._is_locked:
            self._is_locked = True
            return True
        if not blocking:
            SCHEDULER.tick()
            return False
        return self._wait(SCHEDULER.deadline(None if timeout == -1 else timeout))

    __enter__ = acquire_lock = acquire

    def release(self) -> None:
        if not self._is_locked:
            raise RuntimeError("release unlocked lock")
        while self._waiters:
            waiter = self._waiters.popleft()
            if id(waiter) in _live_waiters:  # a fork leaves other threads' behind
                waiter.append(True)
                return
        self._is_locked = False

    def __exit__(self, *exception: object) -> None:
        self.release()

    def locked(self) -> bool:
        return self._is_locked

    def __repr__(self) -> str:
        return f"<{'' if self._is_locked else 'un'}locked _thread.lock object at {id(self):#x}>"

    def __reduce__(self) -> str:
        raise TypeError("cannot pickle '_thread.lock' object")

    def _wait(self, deadline_ns: int | None) -> bool:
        granted: list[bool] = []
        self._waiters = self._waiters or deque()
        self._waiters.append(granted)
        _live_waiters.add(id(granted))
        try:
            return SCHEDULER.wait(granted.__len__, deadline_ns)
        except BaseException:  # from a signal's handler
            if granted:
                self.release()
            raise
        finally:
            _live_waiters.discard(id(granted))
            if not granted and self._waiters:
                self._waiters = deque(each for each in self._waiters if each is not granted)


_live_waiters: set[int] = set()


class ThreadHandle:
    """As Python has from 3.13 on."""

    def __init__(self, ident: int = 0) -> None:
        self.ident = ident
        self.is_daemon = True
        self._is_done = False

    def is_done(self) -> bool:
        return self._is_done

    def join(self, timeout: float | None = None) -> None:
        if not self.ident:
            raise RuntimeError("thread not started")
        if self.ident == _get_ident() and not self._is_done:
            raise RuntimeError("Cannot join current thread")
        is_endless = timeout is None or timeout < 0
        SCHEDULER.wait(self.is_done, None if is_endless else SCHEDULER.deadline(timeout))

    def _set_done(self) -> None:
        self._is_done = True
        if self in _handles:
            _handles.remove(self)


def _get_ident() -> int:
    thread = SCHEDULER.current
    return thread.ident if thread.real_ident == real_ident() else real_ident()


def _start_new_thread(function: Callable[..., object], args: Any, kwargs: Any = None) -> int:
    return _start(functools.partial(function, *args, **kwargs or {}), ThreadHandle()).ident


def _start_joinable_thread(
    function: Callable[[], object], handle: ThreadHandle | None = None, daemon: bool = True
) -> ThreadHandle:
    handle = handle or ThreadHandle()
    if handle.ident:
        raise RuntimeError("thread already started")
    handle.is_daemon = daemon
    return _start(function, handle)


def _start(function: Callable[[], object], handle: ThreadHandle) -> ThreadHandle:
    _idents.append(_idents[-1] + 1)
    thread = Thread(_idents[-1])
    handle.ident, _at_end[thread] = thread.ident, [handle._set_done]
    thread.real_ident = start_real_thread(_run, (thread, [function]))
    _handles.append(handle)
    SCHEDULER.waiting.append(thread)
    return handle


def _run(thread: Thread, function: list[Callable[[], object]]) -> None:
    """It keeps nothing alive, since a finalizer after its last turn would race the next thread."""
    thread.gate.acquire()
    if sys.version_info >= (3, 13):  # a thread's first local is the last to be finalized
        _first_local.ending = _Ending(thread)
    try:
        function.pop()()
    except SystemExit:
        pass
    except BaseException:
        sys.excepthook(*sys.exc_info())
    if thread is SCHEDULER.main:  # it had forked
        SCHEDULER.exit(0)
    if sys.version_info < (3, 13):  # its locals are in its state
        ctypes.cast(_thread_state_dict(), ctypes.py_object).value.clear()
        _Ending(thread)


class _Ending:
    """A thread's last turn ends when this is finalized."""

    def __init__(self, thread: Thread) -> None:
        self._thread = thread

    def __del__(self) -> None:
        if self._thread is SCHEDULER.current:  # a fork finalizes those of all other threads
            for callback in _at_end.pop(self._thread):
                callback()
            SCHEDULER.switch()


def count_ever() -> int:
    """No fewer than Python has now: one that has had its last turn may linger."""
    return len(_idents)


def _set_sentinel() -> Lock:
    """Before Python 3.13: a lock that is released when this thread ends."""
    lock = Lock()
    _at_end.setdefault(SCHEDULER.current, []).append(
        lambda: lock.release() if lock.locked() else None
    )
    return lock


def _join_all() -> None:
    while others := [h for h in _handles if not h.is_daemon and h.ident != _get_ident()]:
        others[0].join()


def _forget_other_threads() -> None:
    _live_waiters.clear()
    for handle in [each for each in _handles if each.ident != SCHEDULER.current.ident]:
        handle._set_done()


def install() -> None:
    replace(
        _thread,
        allocate_lock=Lock,
        get_ident=_get_ident,
        get_native_id=lambda: SCHEDULER.pid + _get_ident() - SCHEDULER.main.ident,
        start_new_thread=_start_new_thread,
        start_joinable_thread=_start_joinable_thread,
        _set_sentinel=_set_sentinel,
        _make_thread_handle=ThreadHandle,
        _get_main_thread_ident=lambda: SCHEDULER.main.ident,
        _shutdown=_join_all,
    )
    vars(_thread).update(LockType=Lock, lock=Lock, _ThreadHandle=ThreadHandle)
    os.register_at_fork(after_in_child=_forget_other_threads)


def install_on_top() -> None:
    """Once the clock has been replaced too."""
    threading = importlib.import_module("threading")
    vars(threading).update(_CRLock=None)
    for module in (_thread, functools):
        vars(module).update(RLock=threading._PyRLock)
