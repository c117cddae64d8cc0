import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = Callable[[float, str], None]  # the share done, from 0 to 1, and a short note

_MAX_STRETCH = 4


class Budget:
    """How long a search may go on: a count of runs if one is given, or else a time."""

    def __init__(
        self, seconds: float, runs: int | None = None, least_runs: int = 0, longest_s: float = 0
    ) -> None:
        """To reach `least_runs`, the time stretches up to `longest_s`, or else four times."""
        self.seconds = seconds
        self.runs = runs
        self._least_runs = least_runs
        self._longest_s = longest_s or seconds * _MAX_STRETCH
        self._started_s = time.monotonic()
        self.runs_done = 0

    def begin(self) -> None:
        """Count the time from now, and not from when the budget was made."""
        self._started_s = time.monotonic()

    def refund(self, seconds: float) -> None:
        """Leave out time that the budget does not cover, such as shrinking."""
        self._started_s += seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        began_s = time.monotonic()
        yield
        self.refund(time.monotonic() - began_s)

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._started_s

    @property
    def share_used(self) -> float:
        if self.runs is not None:
            return min(1.0, self.runs_done / self.runs)
        elapsed_s = self.elapsed_s
        share = elapsed_s / self.seconds
        if self.runs_done < self._least_runs:
            share = min(share, max(self.runs_done / self._least_runs, elapsed_s / self._longest_s))
        return min(1.0, share)

    @property
    def seconds_left(self) -> float:
        if self.runs is not None:
            return math.inf
        return max(0.0, self._started_s + self.seconds - time.monotonic())

    @property
    def spent(self) -> bool:
        return self.share_used >= 1.0
