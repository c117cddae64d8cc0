"""`counter`: a read has every add that returned before it began, and none that began after it."""

from bisect import bisect_left
from itertools import accumulate
from operator import attrgetter

from redquake_checkers.checker import Checker, Settings, Shape
from redquake_checkers.invariants.amounts import Amount, exact
from redquake_checkers.judgement import Judgement
from redquake_checkers.operations import Operation
from redquake_checkers.values import is_number
from redquake_checkers.witness import finding, named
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
    if not reads and any(operation.f == "read" for operation in operations):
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
    return Judgement.of([], METHOD)


CHECKER = Checker(
    judge=_judge,
    shapes={
        "add": _NUMBER,
        "read": Shape(lambda value: value is None or is_number(value), "a number, or nil for 0"),
    },
    queries={"read"},
    initial=_NUMBER,
)
