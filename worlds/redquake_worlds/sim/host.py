from collections.abc import Coroutine
from functools import cached_property
from random import Random
from typing import Any

from redquake_core.history import NS_PER_MS
from redquake_worlds.sim.loop import HostLoop
from redquake_worlds.sim.scheduler import Scheduler

_WALL_CLOCK_AT_START_MS = 1_700_000_000_000


class SimHost:
    """The `Host` that a simulated node or client gets."""

    def __init__(self, loop: HostLoop, scheduler: Scheduler, seed: int) -> None:
        self._loop = loop
        self._scheduler = scheduler
        self._seed = seed

    @cached_property
    def random(self) -> Random:
        return Random(f"{self._seed} host {self._loop.name}")

    def wall_clock_ms(self) -> int:
        return _WALL_CLOCK_AT_START_MS + self._scheduler.now_ns // NS_PER_MS

    def spawn(self, program: Coroutine[Any, Any, object]) -> None:
        self._loop.spawn(program)
