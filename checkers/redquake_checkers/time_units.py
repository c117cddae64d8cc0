"""Brings a history's times to nanoseconds, for the models that need a clock."""

from collections.abc import Container
from dataclasses import replace
from statistics import median_low
from typing import Any

from redquake_checkers.checker import Settings
from redquake_checkers.entry import BadHistory
from redquake_checkers.invariants.amounts import exact
from redquake_checkers.operations import Operation
from redquake_checkers.values import is_number, show
from redquake_core.errors import UsageError
from redquake_core.history import NS_PER_MS

NS_PER_UNIT = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9}

_UNIX_S = range(10**9, 4 * 10**9)  # from 2001 to 2096


def check_unit(unit: str | None) -> None:
    if unit not in (None, *NS_PER_UNIT):
        raise UsageError(f"unknown time unit {show(unit)}; choose from {', '.join(NS_PER_UNIT)}")


def to_nanoseconds(
    operations: list[Operation],
    queries: Container[str | None],
    unit: str | None,
    is_ours: bool,
    settings: Settings,
) -> Settings:
    """Converts the times in place. The settings that it gives allow for the clock's tick."""
    timed = (op for op in operations if op.type == "ok" and is_number(op.call_ns))
    if (first := next(timed, None)) is None:
        return settings
    if is_ours and unit not in (None, "ns"):
        raise BadHistory(first.line, f"redquake's own histories count in ns, not in {unit}")
    if is_ours or (unit is None and _can_only_be_nanoseconds(first.call_ns, operations, queries)):
        return settings
    if unit is None:
        cause = (
            f"the unit of the time {first.call_ns} is not known; "
            "give it with --time-unit (time_unit= in Python): ns, us, ms or s"
        )
        raise BadHistory(first.line, cause)
    scale = NS_PER_UNIT[unit]
    is_whole = not any(type(op.call_ns) is float or type(op.ret_ns) is float for op in operations)
    if scale == 1 and is_whole:
        return settings

    def converted(time: Any) -> Any:
        return round(exact(time) * scale) if is_number(time) else time

    for op in settings.limits.paced(operations):
        op.call_ns, op.ret_ns = converted(op.call_ns), converted(op.ret_ns)
    for _, entry in settings.nemesis:
        entry.time = converted(entry.time)
    terms = dict(settings.terms)
    if tick_ms := scale // NS_PER_MS * is_whole:
        terms["slack_ms"] += tick_ms
        if "bound_ms" in terms and unit == "s":
            terms["bound_ms"] += tick_ms
    return replace(settings, terms=terms)


def _can_only_be_nanoseconds(
    start: float, operations: list[Operation], queries: Container[str | None]
) -> bool:
    """True of Unix time in nanoseconds, and of whole milliseconds written in nanoseconds.

    Also if, in any other unit, a typical update would have taken a second or more.
    """
    if type(start) is not int or start // 10**6 in _UNIX_S or start // 10**3 in _UNIX_S:
        return False
    timed = [op for op in operations if type(op.call_ns) is int and type(op.ret_ns) is int]
    return (
        start // 10**9 in _UNIX_S
        or median_low([op.ret_ns - op.call_ns for op in timed if op.f not in queries] or [0])
        >= NS_PER_MS
        or _are_whole_milliseconds(timed)
    )


def _are_whole_milliseconds(timed: list[Operation]) -> bool:
    times = {time for op in timed for time in (op.call_ns, op.ret_ns)}
    return bool(times) and not any(time % NS_PER_MS for time in times)
