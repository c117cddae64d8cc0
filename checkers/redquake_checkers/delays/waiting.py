"""The time that counts towards being late: no fault is on, and a consumer is asking.

Each fault starts the count afresh, since each may cost a lease or a timeout. A consumer is asking
during a receive that succeeds, and for half the bound after one that finds nothing.
"""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate
from operator import attrgetter, itemgetter, sub
from typing import NamedTuple

from redquake_checkers.delays.faults import Stretch
from redquake_checkers.operations import Operation


class Wait(NamedTuple):
    from_ns: int
    to_ns: int
    asking_ns: int


class Stopwatch:
    def __init__(
        self, receives: Iterable[Operation], calm: Iterable[Stretch], bound_ns: int
    ) -> None:
        self._bound_ns = bound_ns
        self._starts_ns: list[int] = []
        self._ends_ns: list[int] = []
        for receive in sorted(receives, key=attrgetter("call_ns")):
            end_ns = receive.ret_ns + (bound_ns // 2 if receive.value is None else 0)
            if not self._ends_ns or receive.call_ns > self._ends_ns[-1]:
                self._starts_ns.append(receive.call_ns)
                self._ends_ns.append(end_ns)
            elif end_ns > self._ends_ns[-1]:
                self._ends_ns[-1] = end_ns
        self._totals_ns = list(accumulate(map(sub, self._ends_ns, self._starts_ns)))
        self._long_enough = [each for each in calm if self._asking_ns(*each) > bound_ns]

    def too_long(self, from_ns: int, to_ns: int) -> Wait | None:
        """The first part of this time that has no fault, and counts for more than the bound."""
        first = bisect_right(self._long_enough, from_ns, key=itemgetter(1))
        # The second is either whole, and so too long, or else the last.
        for calm_from_ns, calm_to_ns in self._long_enough[first : first + 2]:
            part = max(from_ns, calm_from_ns), min(to_ns, calm_to_ns)
            if (asking_ns := self._asking_ns(*part)) > self._bound_ns:
                return Wait(*part, asking_ns)
        return None

    def _asking_ns(self, from_ns: int, to_ns: int) -> int:
        return self._total_ns(to_ns) - self._total_ns(from_ns)

    def _total_ns(self, until_ns: int) -> int:
        last = bisect_right(self._starts_ns, until_ns) - 1
        return 0 if last < 0 else self._totals_ns[last] - max(0, self._ends_ns[last] - until_ns)
