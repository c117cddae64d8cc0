"""Keeps a run clear of moments at which the target may or may not have seen a deadline pass."""

import math
import time

from redquake_conformance.target.clock import Clock

_ROUNDING_MS = 2
_MARGIN_MS = 3


class Timing:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._longest_exchange_ms = 0
        # A deadline is set in one exchange and read in another, each at an unknown moment.
        self.slack_ms = int(clock.round_trip_ms) + _ROUNDING_MS
        self._deadlines_ms: set[int] = set()
        self._first_deadline_ms = math.inf
        self.wait_ends_ms: dict[int, int] = {}  # of blocked clients

    def begin(self) -> int:
        """Wait out any deadline that is about now, and give the time."""
        while True:
            now_ms, slack_ms = self._clock.now_ms(), self.slack_ms
            if self._first_deadline_ms - now_ms > slack_ms + _MARGIN_MS:
                return now_ms
            near = [
                ms for ms in self._deadlines_ms if -slack_ms <= ms - now_ms <= slack_ms + _MARGIN_MS
            ]
            if not near:
                return now_ms
            time.sleep((max(near) + slack_ms + 1 - now_ms) / 1000)

    def replied(self, began_ms: int) -> None:
        self.took(self._clock.now_ms() - began_ms)

    def took(self, exchange_ms: int) -> None:
        if exchange_ms > self._longest_exchange_ms:
            self.slack_ms += 2 * (exchange_ms - self._longest_exchange_ms)
            self._longest_exchange_ms = exchange_ms

    def migrated(self, began_ms: int) -> None:
        """A key travels with the time that it has left, so it lives longer by the journey."""
        self.slack_ms += self._clock.now_ms() - began_ms + _ROUNDING_MS

    def was_ambiguous(self, began_ms: int, deadlines_ms: set[int], ended_ms: int) -> bool:
        """Whether a deadline, old or newly set, fell within this exchange, the latest."""
        before, self._deadlines_ms = self._deadlines_ms, deadlines_ms
        start_ms, end_ms = began_ms - self.slack_ms, ended_ms + self.slack_ms
        was_far = self._first_deadline_ms > end_ms
        self._first_deadline_ms = min(deadlines_ms) if deadlines_ms else math.inf
        if was_far and self._first_deadline_ms > end_ms and not self.wait_ends_ms:
            return False
        return any(start_ms <= ms <= end_ms for ms in before | self._deadlines_ms) or any(
            ms <= end_ms for ms in self.wait_ends_ms.values()
        )
