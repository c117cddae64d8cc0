"""What a node or a client gets from the machine that it runs on.

The network, timers and monotonic time come from the running asyncio loop, so the same code runs
on real sockets and in the simulation.
"""

import time
from random import Random
from typing import Protocol


class Host(Protocol):
    @property
    def random(self) -> Random: ...

    def wall_clock_ms(self) -> int:
        """Milliseconds since 1970, as this host believes."""


class RealHost:
    def __init__(self) -> None:
        self.random = Random()

    def wall_clock_ms(self) -> int:
        return time.time_ns() // 1_000_000
