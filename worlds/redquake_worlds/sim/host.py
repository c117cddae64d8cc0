from collections.abc import Coroutine
from functools import cached_property
from random import Random
from typing import Any

from redquake_core.history import NS_PER_MS
from redquake_worlds.net.loop import HostLoop
from redquake_worlds.net.scheduler import Scheduler
from redquake_worlds.sim.disk import SimDisk

_WALL_CLOCK_AT_START_MS = 1_700_000_000_000


class SimHost:
    """The `Host` that a simulated client gets, or a node for one life."""

    def __init__(self, loop: HostLoop, scheduler: Scheduler, seed: int, life: int = 0) -> None:
        self.loop = loop
        self.disk = SimDisk()
        self.clock_ahead_ms = 0
        self._scheduler = scheduler
        self._seed = f"{seed} host {loop.name}" + "'" * life

    @cached_property
    def random(self) -> Random:
        return Random(self._seed)

    @property
    def epoch_ns(self) -> int:
        """Its wall clock when the simulation began."""
        return (_WALL_CLOCK_AT_START_MS + self.clock_ahead_ms) * NS_PER_MS

    def wall_clock_ms(self) -> int:
        return _WALL_CLOCK_AT_START_MS + self.clock_ahead_ms + self._scheduler.now_ns // NS_PER_MS

    def spawn(self, program: Coroutine[Any, Any, object]) -> None:
        self.loop.spawn(program)
