"""What is a process to the code in one simulated client."""

import asyncio
import inspect
import itertools
import threading
import weakref
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextvars import Context
from functools import cached_property
from random import Random
from traceback import FrameSummary, extract_stack
from typing import Any, NoReturn

from greenlet import GreenletExit, getcurrent

from redquake_core.errors import UsageError
from redquake_core.history import NS_PER_MS
from redquake_worlds.net.loop import HostLoop
from redquake_worlds.sim.host import SimHost
from redquake_worlds.sim.shim.threads import SimThread, Waiters, running_thread
from redquake_worlds.sim.shim.tracebacks import awaits_of, innermost_place

_MAX_SKEW_NS = 100_000
_NS_A_READING = 1000


class Unsimulable(UsageError):
    """A user's code did what no simulation can follow, so there is no verdict on it."""


class Process:
    """The tenant of a host's loop. Its plain code runs in threads, and its async code as tasks."""

    def __init__(self, host: SimHost, on_stray_error: Callable[[BaseException], None]) -> None:
        """`on_stray_error` hears of each exception that ends a background thread or task."""
        self.loop = host.loop
        self.on_stray_error = on_stray_error
        self.entropy = Random(host.random.getrandbits(64))
        self._random_seed = host.random.getrandbits(64)
        self.pid = self.entropy.randrange(1000, 2**22)
        self.private: dict[object, object] = {}  # its own of what modules hold
        self.serials = itertools.count(1)
        self.main_thread = threading.Thread(name="MainThread", daemon=False)
        self.number(self.main_thread)
        self._scheduler = getcurrent()
        self._main_context = Context()
        self._threads: list[SimThread] = []
        self._idle_threads: list[SimThread] = []
        self._tasks: weakref.WeakKeyDictionary[_Task, None] = weakref.WeakKeyDictionary()
        self._skew_ns = self.entropy.randrange(_MAX_SKEW_NS)
        self._last_reading_ns = 0
        self.epoch_ns = host.wall_clock_ms() * NS_PER_MS - self._uptime_ns()
        self.loop.runtime = self
        self.loop.network.keep_alive(self.loop)

    async def call(self, function: Callable[[], Any]) -> Any:
        """In the main thread. If it gives something to await, then that is awaited too."""
        returned = self.loop.create_future()

        def run() -> None:
            try:
                result = function()
            except (GreenletExit, KeyboardInterrupt):
                raise
            except BaseException as error:
                returned.set_result((None, error))  # a future will not carry every kind
            else:
                returned.set_result((result, None))

        self.start(run, self.main_thread)
        result, error = await returned
        if error is not None:
            raise error
        return await result if inspect.isawaitable(result) else result

    def start(self, body: Callable[[], None], identity: threading.Thread) -> None:
        def run() -> None:
            try:
                body()
            except (GreenletExit, SystemExit):
                pass
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                if self.loop.alive:
                    self.on_stray_error(error)

        context = self._main_context if identity is self.main_thread else Context()
        if not self._idle_threads:
            self._threads.append(SimThread(self.loop, self._scheduler, self._idle_threads))
            self._idle_threads.append(self._threads[-1])
        self._idle_threads.pop().begin(run, identity, context)

    def number(self, thread: threading.Thread) -> None:
        """No thread of another client has the same `ident`, as they may share a module's lock."""
        vars(thread)["_ident"] = self.pid << 20 | next(self.serials)

    def blockable_thread(self, what: str) -> SimThread:
        """The running thread, which is about to wait."""
        return running_thread() or self.refuse(
            f"blocked its event loop {what}; await that, or move it to asyncio.to_thread"
        )

    def wait_for(self, awaitable: Awaitable[Any], what: str, timeout_s: float | None) -> Any:
        thread = self.blockable_thread(what)
        task = asyncio.ensure_future(awaitable, loop=self.loop)
        waiters = Waiters()
        task.add_done_callback(lambda _: waiters.wake())
        if not thread.wait_until(task.done, timeout_s, waiters):
            task.cancel()
            raise TimeoutError("timed out")
        return task.result()

    def where_it_waits(self, task: asyncio.Task[Any]) -> list[FrameSummary]:
        """The stack of a task that is in `call`."""
        main = (each for each in self._threads if each.identity is self.main_thread)
        return [*awaits_of(task), *(frame for thread in main for frame in thread.stack())]

    def read_clock_ns(self) -> int:
        """As on real machines, no two readings are the same, so a busy wait comes to its end."""
        now_ns = self._uptime_ns() + self._skew_ns
        reading_ns = self._last_reading_ns = max(now_ns, self._last_reading_ns + _NS_A_READING)
        if reading_ns - now_ns > NS_PER_MS and running_thread():
            self.sleep(0)
        return reading_ns

    def sleep(self, duration_s: float) -> None:
        ahead_ns = max(0, self._last_reading_ns - self._skew_ns - self._uptime_ns())
        self.blockable_thread("in time.sleep").wait(duration_s + ahead_ns / 1e9)

    # What a loop asks of its tenant.

    def refuse(self, what: str) -> NoReturn:
        """This ends the run, whatever becomes of the exception."""
        error = Unsimulable(f"{self.loop.name} {what}{innermost_place(extract_stack())}")
        if self.loop.alive:
            self.loop.stop_world(error)
        raise error

    def new_task(self, coroutine: Any, **options: Any) -> asyncio.Task[Any]:
        if not self.loop.alive:  # it will never start, and Python need not warn of that
            coroutine.close()
        task = _Task(coroutine, loop=self.loop, **options)
        self._tasks[task] = None
        return task

    def run_in_executor(
        self, executor: Executor | None, function: Callable[..., Any], *args: Any
    ) -> asyncio.Future[Any]:
        started = (executor or self._executor).submit(function, *args)
        return asyncio.wrap_future(started, loop=self.loop)

    def evict(self) -> None:
        for task in list(self._tasks):  # as collecting it would tell, but at no set time
            if error := task.unseen_error():
                self.on_stray_error(error)
        while self._threads:
            self._threads.pop().unwind()

    @cached_property
    def random(self) -> Random:
        """That of the module `random`, which its code may seed."""
        return Random(self._random_seed)

    @cached_property
    def _executor(self) -> Executor:
        return ThreadPoolExecutor(thread_name_prefix="asyncio")

    def _uptime_ns(self) -> int:
        return round(self.loop.time() * 1e9)


class _Task(asyncio.Task[Any]):
    """A set of these has the same order in every run, as it would not by their addresses."""

    def __init__(self, coroutine: Any, *, loop: HostLoop, **options: Any) -> None:
        assert isinstance(loop.runtime, Process)
        self._serial = next(loop.runtime.serials)
        super().__init__(coroutine, loop=loop, **options)

    def __hash__(self) -> int:
        return self._serial

    def unseen_error(self) -> BaseException | None:
        return self.exception() if self.done() and self._log_traceback else None


def running_process() -> Process | None:
    """None but in a simulated client. Every real thread has a running loop of its own, or none."""
    # To ask a simulated thread is quicker than to ask asyncio.
    loop = getattr(getcurrent(), "loop", None) or asyncio._get_running_loop()
    process: Process | None = getattr(loop, "runtime", None)
    return process
