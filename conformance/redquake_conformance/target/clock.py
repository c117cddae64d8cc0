"""Our estimate of the target's clock."""

import time
from collections.abc import Callable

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

    def set(self, ask_ms: Callable[[], float | None]) -> None:
        """Afterwards `now_ms` is within `round_trip_ms` of the target's time, if it tells it."""
        samples = []
        for _ in range(_SAMPLES):
            before_ms = time.monotonic() * 1000
            told_ms = ask_ms()
            took_ms = time.monotonic() * 1000 - before_ms
            offset_ms = self._offset_ms if told_ms is None else told_ms - before_ms - took_ms / 2
            samples.append((took_ms, offset_ms))
        self.round_trip_ms, self._offset_ms = min(samples)
        self._set_at_s = time.monotonic()
