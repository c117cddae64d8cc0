"""Runs hosts' callbacks on the real clock, from inside an ordinary asyncio loop."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Coroutine
from heapq import heappop
from typing import Any, TypeVar

from redquake_worlds.net.scheduler import Call, Scheduler

T = TypeVar("T")

_CALLS_A_TURN = 200  # and then sockets have their turn


class _Ready(deque[Call]):
    def __init__(self, on_news: Callable[[], None]) -> None:
        super().__init__()
        self._on_news = on_news

    def append(self, call: Call) -> None:
        super().append(call)
        self._on_news()


class RealScheduler(Scheduler):
    """`now_ns` stands still during one callback, so that two looks at the clock agree.

    A callback starts after what it reacts to has arrived, and before what it sends has left. So a
    recorded operation always spans the real one, however the machine schedules this process.
    """

    def __init__(self) -> None:
        super().__init__()
        self.outside = asyncio.new_event_loop()  # real sockets and processes belong to this one
        self.outside.set_exception_handler(self._fail)
        self.ready = _Ready(self._wake)
        self._began_ns = time.monotonic_ns()
        self._turn_is_due = False
        self._alarm: asyncio.TimerHandle | None = None
        self._tasks: set[asyncio.Task[Any]] = set()  # the loop holds them only weakly

    def at(self, time_ns: int, call: Call) -> None:
        super().at(time_ns, call)
        self._wake()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Begin work outside any host. The caller must take its result."""
        task = self.outside.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def spawn(self, work: Coroutine[Any, Any, object]) -> asyncio.Task[object]:
        """The same, but an exception from it ends the run."""
        task = self.start(work)
        task.add_done_callback(lambda _: task.cancelled() or task.result())
        return task

    def stop(self, error: BaseException | None = None) -> None:
        if not self._stopped:
            super().stop(error)
            self.outside.stop()

    def run(self) -> None:
        try:
            self.outside.run_forever()
        finally:
            self._stopped = True
        if self._error is not None:
            raise self._error

    def close(self) -> None:
        self._stopped = True
        self.clear()
        tasks = asyncio.all_tasks(self.outside)
        for task in tasks:
            task.cancel()
        self.outside.run_until_complete(_wait_for(*tasks))
        self.outside.close()

    def _fail(self, _: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        self.stop(context.get("exception") or RuntimeError(context["message"]))

    def _wake(self) -> None:
        if not (self._turn_is_due or self._stopped):
            self._turn_is_due = True
            self.outside.call_soon(self._take_turn)

    def _take_turn(self) -> None:
        try:
            for _ in range(_CALLS_A_TURN):
                self._read_clock()
                if self._stopped or not self.ready:
                    break
                self._run(self.ready.popleft())
        finally:
            asyncio._set_running_loop(self.outside)
        self._turn_is_due = False
        if self._alarm is not None:
            self._alarm.cancel()
        if self.ready:
            self._wake()
        elif self._timers:
            wait_s = (self._timers[0][0] - self.now_ns) / 1e9
            self._alarm = self.outside.call_later(wait_s, self._wake)

    def _read_clock(self) -> None:
        self.now_ns = time.monotonic_ns() - self._began_ns
        while self._timers and self._timers[0][0] <= self.now_ns:
            self.ready.append(heappop(self._timers)[2])

    def _run(self, call: Call) -> None:
        if call.callback is None:
            return
        if not call.loop.awake:
            call.loop.defer(call)
            return
        asyncio._set_running_loop(call.loop)
        try:
            call.context.run(call.callback, *call.args)
        except Exception as error:
            call.loop.fail(error)


async def _wait_for(*tasks: asyncio.Task[Any]) -> None:
    await asyncio.gather(*tasks, return_exceptions=True)
    await asyncio.sleep(0)  # transports close their sockets a turn later
