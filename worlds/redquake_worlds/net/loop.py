"""One host's asyncio loop.

Futures, tasks and transports belong to the loop that made them, so whatever a host would do next
passes through here. That is how a host can pause or die without its code knowing.
"""

import asyncio
import contextlib
import math
from collections.abc import Callable, Coroutine
from contextvars import Context, copy_context
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

from redquake_worlds.net.scheduler import Call, Scheduler, SimulationError

if TYPE_CHECKING:
    from redquake_worlds.net.network import Listener, Network

# Some libraries take a clock that reads 0 for one that was never set.
_UPTIME_AT_START_S = 1000.0
_MAX_AWAITS_IN_CLEAN_UP = 100


class HostedProcess(Protocol):
    """A process, with all that it has started. None of these may block for long."""

    def pause(self) -> None: ...

    def resume(self) -> None: ...

    def kill(self) -> None: ...

    @property
    def group(self) -> int | None:
        """Its process group on this machine, by which a relay knows its sockets."""


class HostLoop(asyncio.AbstractEventLoop):
    def __init__(self, name: str, scheduler: Scheduler, network: "Network") -> None:
        self.name = name
        self.alive = True
        self.awake = True  # alive, and not paused
        self.on_failure: Callable[[BaseException], None] = scheduler.stop
        self.stop_world = scheduler.stop
        self.processes: list[HostedProcess] = []
        self.network = network
        self.context = Context()
        self._scheduler = scheduler
        self._pauses = 0
        self._backlog: list[Call] = []
        self._make_ready = scheduler.ready.append
        # Held until `dismantle`, so that collecting a dead host's task runs no `finally`.
        self._tasks: dict[asyncio.Task[Any], None] = {}

    # What the world does to a host.

    def adopt(self, process: HostedProcess) -> None:
        """From now on it pauses and dies with this host, and its sockets are this host's."""
        self.processes.append(process)
        if not self.alive:
            process.kill()
        elif not self.awake:
            process.pause()

    def pause(self) -> None:
        self._pauses += 1
        self.awake = False
        for process in self.processes:
            process.pause()

    def resume(self) -> None:
        self._pauses -= 1
        if self.alive and not self._pauses:
            self.awake = True
            self._scheduler.ready.extendleft(reversed(self._backlog))
            self._backlog.clear()
            for process in self.processes:
                process.resume()

    def kill(self) -> None:
        processes = self.processes if self.alive else ()
        self.alive = self.awake = False
        self._backlog.clear()
        for process in processes:
            process.kill()

    def fail(self, error: BaseException) -> None:
        """The host's own code raised this, and nothing caught it."""
        if isinstance(error, SimulationError):
            self._scheduler.stop(error)
        elif self.alive:
            self.on_failure(error)

    def refuse(self, what: str) -> NoReturn:
        """The host's code has done `what`, which no simulation can follow."""
        raise SimulationError(f"{self.name} {what}")

    def defer(self, call: Call) -> None:
        if self.alive:
            self._backlog.append(call)

    def when_awake(self, action: Callable[..., object], *args: object) -> None:
        """Act now, on waking, or never. A callback runs on past the fault that it set off."""
        if self.awake:
            action(*args)
        else:
            self.defer(Call(self, action, args, self.context))

    def call_at_ns(self, time_ns: int, callback: Callable[..., object], *args: object) -> None:
        self._scheduler.at(time_ns, Call(self, callback, args, self.context))

    def dismantle(self) -> None:
        """Unwind a killed host's tasks. Their clean-up reaches nothing, and may well fail."""
        asyncio._set_running_loop(self)
        while self._tasks:
            task, _ = self._tasks.popitem()
            coroutine: Any = task.get_coro()
            for _ in range(_MAX_AWAITS_IN_CLEAN_UP):
                with contextlib.suppress(Exception):
                    coroutine.close()
                    break

    # What asyncio asks of a loop. Ours stand in for its handle, server and transport classes.

    def time(self) -> float:
        return _UPTIME_AT_START_S + self._scheduler.now_ns / 1e9

    def call_soon(  # type: ignore[override]
        self, callback: Any, *args: Any, context: Context | None = None
    ) -> Call:
        call = Call(self, callback, args, copy_context() if context is None else context)
        self._make_ready(call)
        return call

    def call_later(  # type: ignore[override]
        self, delay: float, callback: Any, *args: Any, context: Context | None = None
    ) -> Call:
        call = Call(self, callback, args, copy_context() if context is None else context)
        if delay != math.inf:
            # Rounding up keeps a timer from firing before `time()` has reached its deadline.
            self._scheduler.at(
                self._scheduler.now_ns + (math.ceil(delay * 1e9) if delay > 0 else 0), call
            )
        return call

    def call_at(  # type: ignore[override]
        self, when: float, callback: Any, *args: Any, context: Context | None = None
    ) -> Call:
        return self.call_later(when - self.time(), callback, *args, context=context)

    def create_future(self) -> asyncio.Future[Any]:
        return asyncio.Future(loop=self)

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        task: asyncio.Task[Any] = asyncio.Task(coro, loop=self, **options)
        self._tasks[task] = None
        task.add_done_callback(self._tasks.pop)
        return task

    def spawn(self, program: Coroutine[Any, Any, object]) -> None:
        self.create_task(program).add_done_callback(asyncio.Task.result)

    async def create_connection(  # type: ignore[override]
        self, protocol_factory: Any, host: str, port: int, **options: Any
    ) -> tuple[asyncio.Transport, asyncio.Protocol]:
        return await self.network.connect(self, protocol_factory, (host, port))

    async def create_server(  # type: ignore[override]
        self, protocol_factory: Any, host: str | None, port: int, **options: Any
    ) -> "Listener":
        return self.network.listen(self, protocol_factory, port)

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        """Without an exception, it is only a finalizer's warning about an unclosed client."""
        if self.alive and "exception" in context:
            self.fail(context["exception"])

    # Always False. Every new future asks, and a builtin answers sooner than a method.
    get_debug: Any = staticmethod(bool)

    def is_running(self) -> bool:
        return True

    def is_closed(self) -> bool:
        return False
