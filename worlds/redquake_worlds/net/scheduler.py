"""Virtual time: it stands still while anything can run, then jumps to the next timer."""

import asyncio
import itertools
from collections import deque
from collections.abc import Callable
from contextvars import Context
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Any

import msgspec

if TYPE_CHECKING:
    from redquake_worlds.net.loop import HostLoop


class SimulationError(RuntimeError):
    """Simulated code did what no simulation can follow. No client mistakes this for a fault."""


class Call(msgspec.Struct, eq=False):
    """A callback for one host. It serves as asyncio's handle too."""

    loop: "HostLoop"
    callback: Callable[..., object] | None
    args: Any
    context: Context

    def cancel(self) -> None:
        self.callback = self.args = None

    def cancelled(self) -> bool:
        return self.callback is None


class Scheduler:
    def __init__(self) -> None:
        self.now_ns = 0
        self.ready: deque[Call] = deque()
        self._timers: list[tuple[int, int, Call]] = []
        self._order = itertools.count()  # timers for one instant fire in the order they were set
        self._stopped = False
        self._error: BaseException | None = None

    def at(self, time_ns: int, call: Call) -> None:
        heappush(self._timers, (time_ns, next(self._order), call))

    def stop(self, error: BaseException | None = None) -> None:
        self._stopped = True
        self._error = self._error or error

    def run(self) -> None:
        """Run until `stop`, and raise the error that it was given."""
        ready, current, set_running_loop = self.ready, None, asyncio._set_running_loop
        while not self._stopped:
            call = ready.popleft() if ready else self._advance()
            if (callback := call.callback) is None:
                continue
            loop = call.loop
            if loop.awake:
                if loop is not current:
                    set_running_loop(current := loop)
                try:
                    call.context.run(callback, *call.args)
                except Exception as error:
                    loop.fail(error)
            else:
                loop.defer(call)
        if self._error is not None:
            raise self._error

    def _advance(self) -> Call:
        """Jump to the next timer. As in asyncio, all that are due become ready together."""
        timers = self._timers
        while timers:
            time_ns, _, call = heappop(timers)
            if call.callback is not None:
                if time_ns > self.now_ns:
                    self.now_ns = time_ns
                while timers and timers[0][0] <= time_ns:
                    self.ready.append(heappop(timers)[2])
                return call
        raise SimulationError("every host is waiting, and nothing is left that could wake one")

    def clear(self) -> None:
        self.ready.clear()
        self._timers.clear()
