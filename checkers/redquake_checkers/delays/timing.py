"""Turns that came too soon, too late, or past the end of their schedule."""

from collections.abc import Iterable, Sequence
from operator import attrgetter

from redquake_checkers.delays.turns import Turn
from redquake_checkers.delays.waiting import Stopwatch, Wait
from redquake_checkers.operations import Operation
from redquake_checkers.witness import finding
from redquake_core.check import CheckFinding
from redquake_core.history import spoken_time
from redquake_core.text import counted

_returning = attrgetter("ret_ns")


def early(turns: Iterable[Turn], slack_ns: int) -> CheckFinding | None:
    for turn in turns:
        for delivery in turn.deliveries:
            if delivery.ret_ns < turn.earliest_ns and turn.send.call < delivery.ret:
                due_ns = turn.earliest_ns + slack_ns
                sentences = [
                    _sent(turn),
                    f"So {turn} was not due before {spoken_time(due_ns)}.",
                    f"Yet {delivery} had it at {spoken_time(delivery.ret_ns)}, "
                    f"{spoken_time(due_ns - delivery.ret_ns)} too soon.",
                ]
                return finding("early", sentences, [turn.send], culprit=delivery)
    return None


def too_often(unscheduled: Iterable[Turn]) -> CheckFinding | None:
    for turn in unscheduled:
        delivery = turn.deliveries[0]
        sentences = [_sent(turn), f"Yet {delivery} got {turn}."]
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
        outcome = f"{culprit} got it only at {spoken_time(culprit.ret_ns)}, {lateness} late"
    else:
        outcome = f"it had still not come when {asked} ended, at {spoken_time(asked.ret_ns)}"
    sentences = [
        _sent(turn),
        f"So {turn} was due by {spoken_time(turn.latest_ns)}, yet {outcome}.",
        _waited(wait, bound_ns),
    ]
    if others:
        sentences.append(f"{counted(len(others), 'other')} did not come in time either.")
    return finding("late", sentences, [turn.send, asked], culprit=culprit)


def _sent(turn: Turn) -> str:
    send = turn.send
    return f"At {spoken_time(send.call_ns)}, {send} asked for a delivery {turn.schedule}."


def _waited(wait: Wait, bound_ns: int) -> str:
    return (
        f"From {spoken_time(wait.from_ns)} to {spoken_time(wait.to_ns)} there was no fault, and "
        f"consumers were asking for {spoken_time(wait.asking_ns)} of that time. "
        f"The bound is {spoken_time(bound_ns)}."
    )
