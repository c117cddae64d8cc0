"""When a consumer of delayed messages asks next. Hours must pass in a few dozen polls."""

from bisect import bisect_right
from collections.abc import Sequence

from redquake_chaos.scenarios.delay_sends import delayed_sends
from redquake_core.history import NS_PER_MS, Event

POLLS_A_BOUND = 10

_PATIENCE = 1.3  # bounds; so that whatever has not come by then is surely late
_SHORTLY_BEFORE_MS = 20  # a message that comes now is early


class PollSchedule:
    """The last consumer's, which waits out all that was sent.

    It polls often for a while after each time at which something is due, then ever less often.
    """

    def __init__(
        self, history: Sequence[Event], now_ms: float, bound_ms: int, longest_wait_ms: float
    ) -> None:
        self._shortest_rest_ms = bound_ms / POLLS_A_BOUND
        self._patience_ms = bound_ms * _PATIENCE
        dues_ms, suspects_ms = [now_ms], []
        for send in delayed_sends(history):
            took_ms = (send.completion.time - send.invoke.time) / NS_PER_MS
            turns_ms = list(send.dues_ms())
            dues_ms += [due_ms + after_ms for due_ms in turns_ms for after_ms in (0, took_ms)]
            # A wrong queue may give a turn too many, or begin a delay again after a fault.
            step_ms = turns_ms[-1] - turns_ms[-2] if len(turns_ms) > 1 else 0
            suspects_ms += [turns_ms[-1] + step_ms, now_ms + max(send.schedule.delay_ms, step_ms)]
        self._dues_ms = sorted(each for each in dues_ms if each - now_ms <= longest_wait_ms)
        watched_ms = [each for each in suspects_ms if each - now_ms <= longest_wait_ms]
        self._end_ms = max([self._dues_ms[-1], *watched_ms]) + self._patience_ms

    def is_over(self, now_ms: float) -> bool:
        return now_ms >= self._end_ms

    def rest_ms(self, now_ms: float) -> float:
        passed = bisect_right(self._dues_ms, now_ms)
        quiet_ms = now_ms - self._dues_ms[passed - 1] - self._patience_ms
        wake_ms = self._end_ms
        if passed < len(self._dues_ms):
            wake_ms = self._dues_ms[passed] - _SHORTLY_BEFORE_MS
        return max(self._shortest_rest_ms, min(quiet_ms, wake_ms - now_ms))
