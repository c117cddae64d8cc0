"""Our estimate of the target's clock."""

import time
from collections.abc import Callable, Iterable

_SAMPLES = 5
_TRUSTED_SECONDS = 10.0  # clocks drift


class Clock:
    def __init__(self) -> None:
        self._offset_ms = (time.time() - time.monotonic()) * 1000
        self._set_at_s = time.monotonic()
        self.round_trip_ms = 0.0

    def now_ms(self) -> int:
        return int(time.monotonic() * 1000 + self._offset_ms)

    @property
    def stale(self) -> bool:
        return time.monotonic() - self._set_at_s > _TRUSTED_SECONDS

    def set(self, askers: Iterable[Callable[[], float | None]]) -> None:
        """Afterwards `now_ms` is within `round_trip_ms` of each node's time, if it tells it."""
        round_trips_ms, offsets_ms = zip(*map(self._measure, askers), strict=True)
        self.round_trip_ms = max(round_trips_ms) + max(offsets_ms) - min(offsets_ms)
        self._offset_ms = (max(offsets_ms) + min(offsets_ms)) / 2
        self._set_at_s = time.monotonic()

    def _measure(self, ask_ms: Callable[[], float | None]) -> tuple[float, float]:
        """The quickest round trip, and the offset that it shows."""
        samples = []
        for _ in range(_SAMPLES):
            before_ms = time.monotonic() * 1000
            told_ms = ask_ms()
            took_ms = time.monotonic() * 1000 - before_ms
            offset_ms = self._offset_ms if told_ms is None else told_ms - before_ms - took_ms / 2
            samples.append((took_ms, offset_ms))
        return min(samples)
