"""`counter`: a read has every add that returned before it began, and none that began after it.

It also differs from an earlier read by no more than the adds that may have come between them.
"""

from bisect import bisect_left
from itertools import accumulate
from operator import attrgetter

from redquake_checkers.checker import Checker, Settings, Shape
from redquake_checkers.invariants.amounts import Amount, exact
from redquake_checkers.judgement import Judgement
from redquake_checkers.limits import Limits
from redquake_checkers.operations import Operation
from redquake_checkers.values import is_number
from redquake_checkers.witness import finding, named
from redquake_core.check import CheckFinding
from redquake_core.text import counted

METHOD = "bounds"

_MAX_ADDS_SHOWN = 5
_NUMBER = Shape(is_number, "a number")


class _Tally:
    """Running sums of adds, by the time of their `call` or their `ret`."""

    def __init__(self, adds: list[Operation], moment: str) -> None:
        self._adds = sorted(adds, key=attrgetter(moment))
        self._times = [getattr(add, moment) for add in self._adds]
        self._sums = [0, *accumulate(exact(add.value) for add in self._adds)]

    def sum_before(self, time: int) -> Amount:
        return self._sums[bisect_left(self._times, time)]

    def adds_before(self, time: int) -> list[Operation]:
        return self._adds[: bisect_left(self._times, time)]


def _judge(operations: list[Operation], settings: Settings) -> Judgement:
    reads = [op for op in operations if op.f == "read" and op.type == "ok"]
    if not reads:
        return Judgement.unknown("no read succeeded")
    initial = exact(settings.initial or 0)
    adds = [op for op in operations if op.f == "add" and op.type != "fail"]
    rises, falls = [add for add in adds if add.value > 0], [add for add in adds if add.value < 0]
    sure_rises, sure_falls = _Tally(rises, "ret"), _Tally(falls, "ret")
    possible_rises, possible_falls = _Tally(rises, "call"), _Tally(falls, "call")
    for read in settings.limits.paced(reads):
        least = initial + sure_rises.sum_before(read.call) + possible_falls.sum_before(read.ret)
        most = initial + sure_falls.sum_before(read.call) + possible_rises.sum_before(read.ret)
        value = exact(read.value or 0)
        if least <= value <= most:
            continue
        sure = sure_rises.adds_before(read.call) + sure_falls.adds_before(read.call)
        begun = possible_rises.adds_before(read.ret) + possible_falls.adds_before(read.ret)
        allowed = f"{least}" if least == most else f"{least} to {most}"
        sentences = [
            f"The counter began at {initial}. When {read} began, {counted(len(sure), 'add')} had "
            f"succeeded, worth {sum(exact(add.value) for add in sure)}.",
            f"Before it returned, {counted(len(begun) - len(sure), 'more add')} may have counted.",
            f"So {named(read)} should have found {allowed}.",
        ]
        latest = sorted(begun, key=attrgetter("call"))[-_MAX_ADDS_SHOWN:]
        anomaly = "read-too-low" if value < least else "read-too-high"
        found = finding(anomaly, sentences, latest, culprit=read, states=[allowed])
        return Judgement.of([found], METHOD)
    for sign, sure_adds, possible_adds in (
        (1, sure_falls, possible_falls),
        (-1, sure_rises, possible_rises),
    ):
        if step := _unexplained_step(reads, sign, sure_adds, possible_adds, settings.limits):
            return Judgement.of([step], METHOD)
    return Judgement.of([], METHOD)


def _unexplained_step(
    reads: list[Operation], sign: int, sure: _Tally, possible: _Tally, limits: Limits
) -> CheckFinding | None:
    """A fall (`sign` is 1) or a rise (-1) between reads, beyond all the adds of that direction."""
    by_return = sorted(reads, key=attrgetter("ret"))
    returned = 0
    earlier: Operation | None = (
        None  # of those that have returned, the one that gives the tightest bound
    )
    base: Amount = 0
    for read in limits.paced(reads):
        while (candidate := by_return[returned]).ret < read.call:
            returned += 1
            its_base = exact(candidate.value or 0) - sure.sum_before(candidate.call)
            if earlier is None or sign * its_base >= sign * base:
                earlier, base = candidate, its_base
        bound = base + possible.sum_before(read.ret)
        if earlier is None or sign * exact(read.value or 0) >= sign * bound:
            continue
        change = abs(bound - exact(earlier.value or 0))
        verb, side = ("lowered", "least") if sign > 0 else ("raised", "most")
        sentences = [
            f"{named(earlier)} returned before {read} began.",
            f"Between them, adds can have {verb} the counter by at most {change}."
            if change
            else f"No add can have {verb} the counter between them.",
            f"So {named(read)} should have found at {side} {bound}.",
        ]
        anomaly = "read-too-low" if sign > 0 else "read-too-high"
        return finding(anomaly, sentences, [earlier], culprit=read, states=[f"at {side} {bound}"])
    return None


CHECKER = Checker(
    judge=_judge,
    shapes={
        "add": _NUMBER,
        "read": Shape(lambda value: value is None or is_number(value), "a number, or nil for 0"),
    },
    queries={"read"},
    initial=_NUMBER,
)
