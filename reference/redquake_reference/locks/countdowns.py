"""One node's view of when leases, sessions and waits run out, on its own monotonic clock.

A node applies an entry after the client sent it, so a countdown never ends before the client's
own. That holds on every node, so whichever leads may act on its countdowns.
"""

import heapq
import math
from collections.abc import Callable, Iterator

from redquake_reference.locks.operations import Timer

# NTP may slew each of two clocks by 0.05%, and some loops read theirs to the millisecond.
DRIFT = 0.002
GRAIN_MS = 2


class Countdowns:
    def __init__(self, now_ms: Callable[[], float]) -> None:
        self._now_ms = now_ms
        self._ends_ms: dict[Timer, float] = {}
        self._heap: list[tuple[float, Timer]] = []  # with ends that no longer count

    def start(self, timer: Timer, duration_ms: int) -> None:
        """A countdown that is running is never cut short."""
        end_ms = self._now_ms() + duration_ms * (1 + DRIFT) + GRAIN_MS
        if end_ms <= self._ends_ms.get(timer, -math.inf):
            return
        self._ends_ms[timer] = end_ms
        heapq.heappush(self._heap, (end_ms, timer))
        if len(self._heap) > 2 * len(self._ends_ms) + 64:
            self._heap = sorted((end_ms, timer) for timer, end_ms in self._ends_ms.items())

    def stop(self, timer: Timer) -> None:
        del self._ends_ms[timer]

    def clear(self) -> None:
        self._ends_ms.clear()
        self._heap.clear()

    def next_end_ms(self) -> float:
        while self._heap:
            end_ms, timer = self._heap[0]
            if self._ends_ms.get(timer) == end_ms:
                return end_ms
            heapq.heappop(self._heap)
        return math.inf

    def ended(self, again_ms: int) -> Iterator[Timer]:
        """Each is given once more after `again_ms`, unless it has been stopped by then."""
        now_ms = self._now_ms()
        while self.next_end_ms() <= now_ms:
            _, timer = heapq.heappop(self._heap)
            self.start(timer, again_ms)
            yield timer
