"""The time by which sentinels and cluster nodes judge each other. As in Redis, it can jump."""

import asyncio

from redquake_core.host import Host

_NOISE_S = 0.01


class WallClock:
    """The loop's time, plus every jump of the wall clock that `catch_up` has seen."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._loop = asyncio.get_running_loop()
        self._jumped_s = 0.0
        self._origin_s = host.wall_clock_ms() / 1000 - self._loop.time()

    @property
    def now_s(self) -> float:
        return self._loop.time() + self._jumped_s

    def catch_up(self) -> float:
        """Gives how far it has jumped since the last call."""
        # The process may be kept waiting between two readings, and that is no jump.
        before_s = self.now_s
        wall_s = self._host.wall_clock_ms() / 1000 - self._origin_s
        jump_s = wall_s - min(max(wall_s, before_s), self.now_s)
        if abs(jump_s) < _NOISE_S:
            return 0
        self._jumped_s += jump_s
        return jump_s
