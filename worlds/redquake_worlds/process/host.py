"""A host in a real world. What strikes it strikes the processes that it has adopted too."""

import asyncio
import time
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

from redquake_core.history import NS_PER_MS
from redquake_worlds.net.loop import HostLoop
from redquake_worlds.process.scheduler import RealScheduler
from redquake_worlds.process.tree import ProcessTree
from redquake_worlds.process.workspace import Workspace
from redquake_worlds.sim.host import SimHost

if TYPE_CHECKING:
    from redquake_worlds.process.network import RealNetwork

T = TypeVar("T")


class RealLoop(HostLoop):
    def __init__(self, name: str, scheduler: RealScheduler, network: "RealNetwork") -> None:
        super().__init__(name, scheduler, network)
        self.scheduler = scheduler
        self.connections = 0  # that its processes have made to nodes


class RealHost(SimHost):
    """What a client gets in a real world.

    To run a child process as part of it: `host.loop.adopt(host.workspace.launch(...))`.
    """

    loop: RealLoop

    def __init__(
        self, loop: RealLoop, scheduler: RealScheduler, seed: int, workspace: Workspace
    ) -> None:
        super().__init__(loop, scheduler, seed)
        self.workspace = workspace

    def wall_clock_ms(self) -> int:
        return time.time_ns() // NS_PER_MS

    def is_any_client_working(self) -> bool:
        """Whether a process of any host in this run has a core, or waits for one or the disk."""
        processes = (each for loop in self.loop.network.loops for each in loop.processes)
        return any(isinstance(each, ProcessTree) and each.is_working() for each in processes)


def outside(work: Coroutine[Any, Any, T]) -> asyncio.Future[T]:
    """From a host: do work on an ordinary loop, with real sockets and threads, and no faults.

    The host hears of its end only while awake.
    """
    loop = asyncio.get_running_loop()
    assert isinstance(loop, RealLoop)
    outcome: asyncio.Future[T] = loop.create_future()
    task = loop.scheduler.start(work)

    def tell(error: BaseException | None) -> None:
        if outcome.done():
            return
        if error is None:
            outcome.set_result(task.result())
        else:
            outcome.set_exception(error)

    task.add_done_callback(lambda _: task.cancelled() or loop.call_soon(tell, task.exception()))
    outcome.add_done_callback(lambda _: task.cancel())
    return outcome
