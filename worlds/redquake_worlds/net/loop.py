"""One host's asyncio loop.

Futures, tasks and transports belong to the loop that made them, so whatever a host would do next
passes through here. That is how a host can pause or die without its code knowing.
"""

import asyncio
import contextlib
import math
import socket
from collections.abc import Callable, Coroutine
from contextvars import Context, copy_context
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

from redquake_worlds.net.scheduler import Call, Scheduler, SimulationError

if TYPE_CHECKING:
    from redquake_worlds.net.network import Listener, Network

# Some libraries take a clock that reads 0 for one that was never set.
_UPTIME_AT_START_S = 1000.0
_MAX_AWAITS_IN_CLEAN_UP = 100


class UserRuntime(Protocol):
    """A user's own code on a host (see `actors`), which may do more than ours does."""

    def new_task(self, coroutine: Any, **options: Any) -> asyncio.Task[Any]: ...

    def run_in_executor(self, executor: Any, function: Any, *args: Any) -> asyncio.Future[Any]: ...

    def on_stray_error(self, error: BaseException, /) -> None: ...

    def refuse(self, what: str) -> NoReturn: ...

    def evict(self) -> None: ...


class HostLoop(asyncio.AbstractEventLoop):
    def __init__(self, name: str, scheduler: Scheduler, network: "Network") -> None:
        self.name = name
        self.alive = True
        self.awake = True  # alive, and not paused
        self.on_failure: Callable[[BaseException], None] = scheduler.stop
        self.stop_world = scheduler.stop
        self.runtime: UserRuntime | None = None
        self.network = network
        self.context = Context()
        self._scheduler = scheduler
        self._pauses = 0
        self._backlog: list[Call] = []
        self._make_ready = scheduler.ready.append
        # Held until `dismantle`, so that collecting a dead host's task runs no `finally`.
        self._tasks: dict[asyncio.Task[Any], None] = {}

    # What the world does to a host.

    def pause(self) -> None:
        self._pauses += 1
        self.awake = False

    def resume(self) -> None:
        self._pauses -= 1
        if self.alive and not self._pauses:
            self.awake = True
            self._scheduler.ready.extendleft(reversed(self._backlog))
            self._backlog.clear()

    def kill(self) -> None:
        self.alive = self.awake = False
        self._backlog.clear()

    def fail(self, error: BaseException) -> None:
        """The host's own code raised this, and nothing caught it."""
        if isinstance(error, SimulationError):
            self._scheduler.stop(error)
        elif self.alive:
            self.on_failure(error)

    def refuse(self, what: str) -> NoReturn:
        """The host's code has done `what`, which no simulation can follow."""
        if self.runtime is not None:
            self.runtime.refuse(what)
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
        if self.runtime is not None:
            self.runtime.evict()

    # What asyncio asks of a loop. Ours stand in for its handle, server and transport classes.

    def time(self) -> float:
        return _UPTIME_AT_START_S + self._scheduler.now_ns / 1e9

    def call_soon(  # type: ignore[override]
        self, callback: Any, *args: Any, context: Context | None = None
    ) -> Call:
        call = Call(self, callback, args, copy_context() if context is None else context)
        self._make_ready(call)
        return call

    call_soon_threadsafe = call_soon  # type: ignore[assignment]  # simulated threads take turns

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
        if self.runtime is None:
            task: asyncio.Task[Any] = asyncio.Task(coro, loop=self, **options)
        else:
            task = self.runtime.new_task(coro, **options)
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

    async def getaddrinfo(self, host: Any, port: Any, **hints: Any) -> Any:
        return socket.getaddrinfo(host, port, **hints)

    def run_in_executor(  # type: ignore[override]
        self, executor: Any, func: Any, *args: Any
    ) -> asyncio.Future[Any]:
        if self.runtime is None:
            self.refuse("tried to start a thread, which would not replay")
        return self.runtime.run_in_executor(executor, func, *args)

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        """Without an exception, it is only a finalizer's warning about an unclosed client."""
        if self.alive and "exception" in context:
            (self.runtime.on_stray_error if self.runtime else self.fail)(context["exception"])

    # Always False. Every new future asks, and a builtin answers sooner than a method.
    get_debug: Any = staticmethod(bool)

    def is_running(self) -> bool:
        return True

    def is_closed(self) -> bool:
        return False
