"""Turns that came too soon, too late, or past the end of their schedule.

If deliveries do not name their turn, the nth to come is taken for the nth turn. At least once, it
may be a redelivery, so only the first turn can be early and none is too often. At most once, a turn
may have been skipped, so none is late.
"""

from collections.abc import Iterable, Sequence
from operator import attrgetter

from redquake_checkers.delays.turns import Turn
from redquake_checkers.delays.waiting import Stopwatch, Wait
from redquake_checkers.operations import Operation
from redquake_checkers.witness import finding
from redquake_core.check import CheckFinding
from redquake_core.history import spoken_time
from redquake_core.text import counted

_HOUR_NS = 3600 * 10**9

_returning = attrgetter("ret_ns")


class Clock:
    """Tells times as they are written, unless they start far from 0, as Unix times do."""

    def __init__(self, first: Operation) -> None:
        self._zero_ns = 0 if 0 <= first.call_ns < _HOUR_NS else first.call_ns
        self.origin = f" (counting from {first})" if self._zero_ns else ""

    def at(self, time_ns: int) -> str:
        return spoken_time(time_ns - self._zero_ns)


def early(turns: Iterable[Turn], slack_ns: int, clock: Clock) -> CheckFinding | None:
    for turn in turns:
        for delivery in turn.deliveries:
            if delivery.ret_ns < turn.earliest_ns and turn.send.call < delivery.ret:
                due_ns = turn.earliest_ns + slack_ns
                sentences = [
                    _sent(turn, clock),
                    f"So {turn} was not due before {clock.at(due_ns)}.",
                    f"Yet {delivery} had it at {clock.at(delivery.ret_ns)}, "
                    f"{spoken_time(due_ns - delivery.ret_ns)} too soon.",
                ]
                return finding("early", sentences, [turn.send], culprit=delivery)
    return None


def too_often(unscheduled: Iterable[Turn], clock: Clock) -> CheckFinding | None:
    for turn in unscheduled:
        delivery = turn.deliveries[0]
        sentences = [_sent(turn, clock), f"Yet {delivery} got {turn}."]
        return finding("too-often", sentences, [turn.send], culprit=delivery)
    return None


def out_until_ns(turn: Turn, end_ns: int) -> int:
    """Until then nobody had it. A drain may have got it as soon as it began."""
    until_ns = end_ns
    for each in turn.deliveries:
        until_ns = min(until_ns, each.call_ns if each.f == "drain" else each.ret_ns)
    return until_ns


def late(
    slow: Iterable[Turn],
    receives: Sequence[Operation],
    stopwatch: Stopwatch,
    bound_ns: int,
    end_ns: int,
    clock: Clock,
) -> CheckFinding | None:
    waits = (
        (turn, stopwatch.too_long(turn.latest_ns, out_until_ns(turn, end_ns))) for turn in slow
    )
    if not (overdue := [(turn, wait) for turn, wait in waits if wait]):
        return None
    (turn, wait), *others = overdue
    asked = max((each for each in receives if each.call_ns < wait.to_ns), key=attrgetter("call_ns"))
    culprit = min(turn.deliveries, key=_returning, default=asked)
    if turn.deliveries:
        lateness = spoken_time(out_until_ns(turn, end_ns) - turn.latest_ns)
        outcome = f"{culprit} got it only at {clock.at(culprit.ret_ns)}, {lateness} late"
    else:
        outcome = f"it had still not come when {asked} ended, at {clock.at(asked.ret_ns)}"
    sentences = [
        _sent(turn, clock),
        f"So {turn} was due by {clock.at(turn.latest_ns)}, yet {outcome}.",
        _waited(wait, bound_ns, clock),
    ]
    if others:
        sentences.append(f"{counted(len(others), 'other')} did not come in time either.")
    return finding("late", sentences, [turn.send, asked], culprit=culprit)


def _sent(turn: Turn, clock: Clock) -> str:
    send = turn.send
    return (
        f"At {clock.at(send.call_ns)}{clock.origin}, {send} asked for a delivery {turn.schedule}."
    )


def _waited(wait: Wait, bound_ns: int, clock: Clock) -> str:
    return (
        f"From {clock.at(wait.from_ns)} to {clock.at(wait.to_ns)} there was no fault, and "
        f"consumers were asking for {spoken_time(wait.asking_ns)} of that time. "
        f"The bound is {spoken_time(bound_ns)}."
    )
