"""Refuses a history whose times or indexes show that its entries are not in the order of time.

Real recorders stamp an entry before they append it, so stamps jitter, and Jepsen may stamp an
invocation seconds early. Neither can explain any of these:

1. An operation ended before the stamp of an entry that precedes its invocation.
2. Stamps fall at a point that no process spans, as where two clients' logs were joined.
3. Operations of different processes overlap by their stamps, yet none do in the file.

The last two prove nothing right after a crash, when Jepsen gives its clients new numbers.
The unit is not known, so a step back counts if it is longer than half a typical operation.
"""

from collections.abc import Callable
from datetime import datetime
from itertools import pairwise
from operator import itemgetter
from statistics import median_low
from typing import Any

from redquake_checkers.entry import BadHistory
from redquake_checkers.limits import Limits
from redquake_checkers.operations import Operation, Stamps

_Span = tuple[Operation, float, float | None]  # its stamps, the second only if it succeeded


def check_order(operations: list[Operation], stamps: Stamps, limits: Limits) -> None:
    if not operations or not (stamps.time_falls or stamps.displaced):
        return
    by_time = _spans(operations, lambda op: (_moment(op.call_ns), _moment(op.ret_ns)), limits)
    if len({began for _, began, _ in by_time}) > 1:
        lengths = [abs(ended - began) for _, began, ended in by_time if ended is not None]
        _check(by_time, median_low(lengths or [0]) // 2, "time", limits)
    elif stamps.displaced:
        own = stamps.displaced.get

        def indexes(op: Operation) -> tuple[int, int | None]:
            return own(op.call, op.call), own(op.ret, op.ret) if op.type == "ok" else None

        _check(_spans(operations, indexes, limits), 0, "index", limits)


def _moment(time: Any) -> float | None:
    """In billionths of its unit, which for a date is the second."""
    try:
        if isinstance(time, str):
            time = int(time) if time.isdecimal() else datetime.fromisoformat(time)
        return int((time.timestamp() if isinstance(time, datetime) else +time) * 10**9)
    except (TypeError, ValueError, OverflowError):
        return None


def _spans(
    operations: list[Operation],
    stamps_of: Callable[[Operation], tuple[float | None, float | None]],
    limits: Limits,
) -> list[_Span]:
    stamped = ((op, *stamps_of(op)) for op in limits.paced(operations))
    return [(op, began, ended) for op, began, ended in stamped if began is not None]


def _check(spans: list[_Span], jitter: float, field: str, limits: Limits) -> None:
    entries = [(op.call, began, op, ended) for op, began, ended in spans]
    entries += [(op.ret, ended, op, None) for op, _, ended in spans if ended is not None]
    entries.sort(key=itemgetter(0))
    last_entry_of = {op.process: position for position, _, op, _ in entries}
    one_at_a_time = all(
        (before.completion or before.call) < after.call
        for (before, _, _), (after, _, _) in pairwise(spans)
    )
    _, latest, latest_op, _ = entries[0]
    spanned_until = -1
    for position, stamp, op, ended in limits.paced(entries):
        if position == op.call and latest - stamp > jitter:
            ended_earlier = ended is not None and latest - ended > jitter
            overlaps = one_at_a_time and op.process != latest_op.process
            no_process_spans = position > spanned_until
            if ended_earlier or ((no_process_spans or overlaps) and latest_op.type != "info"):
                raise BadHistory(op.line, _cause(field, latest_op))
        if stamp > latest:
            latest, latest_op = stamp, op
        spanned_until = max(spanned_until, last_entry_of[op.process])


def _cause(field: str, latest: Operation) -> str:
    return (
        f"the {field} runs backwards here, from that of {latest}, as when clients' logs are joined "
        f"end to end; the entries must be in the order of time, so sort them by {field} if all "
        f"clients share one {'clock' if field == 'time' else 'count'}"
    )
