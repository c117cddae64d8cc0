"""Threads, and what they share. The library's conditions, events and pools are built on these."""

import _thread
import asyncio
import logging
import queue
import threading
from collections import deque
from collections.abc import Awaitable, Iterable, Iterator
from typing import Any

from greenlet import getcurrent

from redquake_worlds.sim.shim.process import Process, running_process
from redquake_worlds.sim.shim.standing_in import Simulated, for_method
from redquake_worlds.sim.shim.threads import Waiters

_as_completed = asyncio.as_completed


class SimLock:
    """It keeps working once the simulation is over, as a module imported there may keep one."""

    __slots__ = ("__weakref__", "_lock", "_waiters")

    def __init__(self) -> None:
        self._lock = _thread.allocate_lock()
        self._waiters = Waiters()

    def locked(self) -> bool:
        return self._lock.locked()

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        if self._lock.acquire(False):
            return True
        if (process := running_process()) is None:
            return self._lock.acquire(blocking, timeout)
        if not blocking:
            return False
        thread = process.blockable_thread("on a lock of `threading`")
        timeout_s = None if timeout < 0 else timeout
        freed = thread.wait_until(lambda: not self.locked(), timeout_s, self._waiters)
        return freed and self._lock.acquire(False)

    __enter__ = acquire

    def release(self) -> None:
        self._lock.release()
        if self._waiters:
            self._waiters.wake()

    def __exit__(self, *exception: object) -> None:
        self.release()


class SimRLock:
    __slots__ = ("__weakref__", "_depth", "_lock", "_owner")

    def __init__(self) -> None:
        self._lock = SimLock()
        self._owner: object = None
        self._depth = 0

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        caller = _caller()
        if self._owner is not caller:
            if not self._lock.acquire(blocking, timeout):
                return False
            self._owner = caller
        self._depth += 1
        return True

    __enter__ = acquire

    def release(self) -> None:
        if self._owner is not _caller():
            raise RuntimeError("cannot release un-acquired lock")
        self._depth -= 1
        if not self._depth:
            self._owner = None
            self._lock.release()

    def __exit__(self, *exception: object) -> None:
        self.release()

    # What a `Condition` asks of its lock.

    def _is_owned(self) -> bool:
        return self._owner is _caller()

    def _release_save(self) -> int:
        depth, self._depth = self._depth, 1
        self.release()
        return depth

    def _acquire_restore(self, depth: int) -> None:
        self.acquire()
        self._depth = depth


class SimQueue:
    """A `SimpleQueue`, through which all the work of a thread pool goes."""

    def __init__(self) -> None:
        self._items: deque[object] = deque()
        self._gate = SimLock()  # held while there is no item
        self._gate.acquire()

    def put(self, item: object, block: bool = True, timeout: float | None = None) -> None:
        self._items.append(item)
        if self._gate.locked():
            self._gate.release()

    put_nowait = put

    def get(self, block: bool = True, timeout: float | None = None) -> object:
        if block and timeout is not None and timeout < 0:
            raise ValueError("'timeout' must be a non-negative number")
        if not self._gate.acquire(block, -1 if timeout is None or not block else timeout):
            raise queue.Empty
        if len(self._items) > 1:
            self._gate.release()
        return self._items.popleft()

    def get_nowait(self) -> object:
        return self.get(block=False)

    def empty(self) -> bool:
        return not self._items

    def qsize(self) -> int:
        return len(self._items)


class SimLocal:
    """Whichever thread touches it, that thread's attributes become its `__dict__`."""

    __slots__ = ("__dict__", "__weakref__", "_by_thread")

    def __init__(self) -> None:
        object.__setattr__(self, "_by_thread", {})

    def __getattribute__(self, name: str) -> Any:
        return object.__getattribute__(_as_the_callers(self), name)

    def __setattr__(self, name: str, value: object) -> None:
        object.__setattr__(_as_the_callers(self), name, value)

    def __delattr__(self, name: str) -> None:
        object.__delattr__(_as_the_callers(self), name)


def _as_the_callers(local: SimLocal) -> SimLocal:
    by_thread, thread = object.__getattribute__(local, "_by_thread"), _caller()
    _, attributes = by_thread.setdefault(id(thread), (thread, {}))  # held, so its `id` stays so
    object.__setattr__(local, "__dict__", attributes)
    return local


def _caller() -> object:
    """Every call that redis-py makes takes locks, so this goes the short way where it can."""
    return getattr(getcurrent(), "identity", None) or threading.current_thread()


def _current_thread(process: Process) -> threading.Thread:
    """Async code runs in the main thread, as it would under `asyncio.run`."""
    return getattr(getcurrent(), "identity", None) or process.main_thread


def _ident(process: Process) -> int | None:
    return _current_thread(process).ident


def _start(process: Process, thread: threading.Thread) -> None:
    if thread.ident is not None:
        raise RuntimeError("threads can only be started once")
    joining = Waiters()
    is_alive = True

    def run() -> None:
        nonlocal is_alive
        try:
            thread.run()
        finally:
            is_alive = False
            joining.wake()

    def join(timeout: float | None = None) -> None:
        if is_alive and running_process():
            joiner = process.blockable_thread("in Thread.join")
            if joiner.identity is thread:
                raise RuntimeError("cannot join current thread")
            joiner.wait_until(lambda: not is_alive, timeout, joining)

    # On the thread itself, since `concurrent.futures` joins its workers as Python exits.
    vars(thread).update(join=join, is_alive=lambda: is_alive)
    process.number(thread)
    process.start(run, thread)


def _as_completed_in_order(
    process: Process, awaitables: Iterable[Awaitable[Any]], **options: Any
) -> Iterator[asyncio.Future[Any]]:
    """The original starts them in the order of a set."""
    tasks = [asyncio.ensure_future(each) for each in dict.fromkeys(awaitables)]
    return _as_completed(tasks, **options)


NAMES: dict[Any, Simulated] = {
    threading.Lock: lambda process: SimLock(),
    _thread.allocate_lock: lambda process: SimLock(),
    threading.RLock: lambda process: SimRLock(),
    threading.local: lambda process: SimLocal(),
    threading.current_thread: _current_thread,
    threading.main_thread: lambda process: process.main_thread,
    threading.get_ident: _ident,
    threading.get_native_id: _ident,
    queue.SimpleQueue: lambda process: SimQueue(),
    asyncio.run: lambda process, main, **options: process.wait_for(main, "in asyncio.run", None),
    asyncio.as_completed: _as_completed_in_order,
}

OVERRIDES = [
    for_method(threading.Thread, "start", _start),
    # Libraries log each error that they survive, and a search brings about thousands.
    for_method(logging.Logger, "isEnabledFor", lambda process, logger, level: False),
]
