"""Simulated threads are greenlets. Only the host's loop resumes one, so they pause with it."""

import ctypes
import threading
from collections.abc import Callable
from contextvars import Context
from traceback import StackSummary, extract_stack

from greenlet import GreenletExit, getcurrent, greenlet

from redquake_worlds.net.loop import HostLoop

_MAX_WAITS_IN_CLEAN_UP = 100


class SimThread(greenlet):
    """It runs one body after another, since a new greenlet costs a new stack."""

    identity: threading.Thread | None = None  # what `current_thread()` gives; None between bodies

    def __init__(self, loop: HostLoop, scheduler: greenlet, idle: list["SimThread"]) -> None:
        super().__init__(parent=scheduler)
        self.loop = loop
        self._scheduler = scheduler
        self._idle = idle
        self._bodies: list[Callable[[], None]] = []
        self._waiting = True
        self._is_abandoned = False

    def begin(self, body: Callable[[], None], identity: threading.Thread, context: Context) -> None:
        self._bodies.append(body)
        self.identity, self.gr_context = identity, context
        self.wake()

    def run(self) -> None:
        while self.loop.alive:
            self._bodies.pop()()
            self.identity = None
            self._idle.append(self)
            while not self._bodies and self.loop.alive:
                self.wait()

    def wake(self) -> None:
        if self._waiting:
            self._waiting = False
            self.loop.call_soon(self.switch, context=self.loop.context)

    def wait(self, timeout_s: float | None = None) -> bool:
        """Until `wake`, or the timeout. Say whether time is left."""
        ran_out = False

        def time_out() -> None:
            nonlocal ran_out
            ran_out = True
            self.wake()

        timer = None if timeout_s is None else self.loop.call_later(timeout_s, time_out)
        self._waiting = True
        self._scheduler.switch()
        if timer is not None:
            timer.cancel()
        return not ran_out

    def wait_until(
        self, ready: Callable[[], object], timeout_s: float | None, *queues: "Waiters"
    ) -> bool:
        """Whatever may make `ready` true wakes one of the queues."""
        deadline_s = None if timeout_s is None else self.loop.time() + timeout_s
        while not ready():
            for queue in queues:
                queue.append(self)
            time_is_left = self.wait(None if deadline_s is None else deadline_s - self.loop.time())
            for queue in queues:
                queue.remove(self)
            if not time_is_left:
                return bool(ready())
        return True

    def stack(self) -> StackSummary:
        """Where it is waiting."""
        return extract_stack(self.gr_frame) if self.gr_frame else StackSummary()

    def unwind(self) -> None:
        """Free its stack, once its host is dead. Each wait in its clean-up ends it anew."""
        for _ in range(_MAX_WAITS_IN_CLEAN_UP):
            if self.dead or self._is_abandoned:
                break
            self.throw(GreenletExit)
        if not self.dead:  # it swallows every exception, and freeing it would run it once more
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def abandon(self) -> None:
        """Call this in the thread. It never runs again, whatever it would catch."""
        self._is_abandoned, self._waiting = True, False
        self._scheduler.switch()


class Waiters(list[SimThread]):
    __slots__ = ()

    def wake(self) -> None:
        for thread in self:
            thread.wake()


def running_thread() -> SimThread | None:
    running = getcurrent()
    return running if isinstance(running, SimThread) else None
