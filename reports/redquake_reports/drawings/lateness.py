"""How late each delayed message came, against when it was due. Places are in percent."""

import math
import statistics
from dataclasses import dataclass

from redquake_core.chaos import MessageTrace
from redquake_core.text import counted
from redquake_reports.drawings.axes import Axis, spoken_duration, time_axis

MAX_TRACES = 1000
_HEIGHT_BELOW_NEVER = 85  # those that never came are drawn above the rest
_ROOM_FOR_THE_WORST = 88  # above a last mark that is lower, the worst gets one of its own


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    kind: str  # "never", "early" or "came"
    verdict: str
    trace: MessageTrace


@dataclass(frozen=True)
class LatenessPlot:
    due: Axis
    lateness: Axis
    points: list[Point]  # the worst first


def draw_lateness(messages: list[MessageTrace]) -> LatenessPlot:
    traces = sorted(messages, key=_badness, reverse=True)[:MAX_TRACES]
    came_ms = [trace.lateness_ms for trace in traces if trace.lateness_ms is not None]
    low_ms, high_ms = min([0, *came_ms]), max([1, *came_ms])
    lateness = time_axis(low_ms, high_ms)
    if max(lateness) < _ROOM_FOR_THE_WORST:
        lateness[100] = spoken_duration(high_ms)
    height = 100 if len(came_ms) == len(traces) else _HEIGHT_BELOW_NEVER
    if height < 100:
        lateness = {at * height / 100: label for at, label in lateness.items()} | {100: "never"}
    first_ms = min(0, *(trace.due_ms for trace in traces))
    last_ms = max(1, *(trace.due_ms for trace in traces)) * 1.03

    def point(trace: MessageTrace) -> Point:
        x = round(100 * (trace.due_ms - first_ms) / (last_ms - first_ms), 2)
        if trace.lateness_ms is None:
            return Point(x, 0, "never", "never came", trace)
        y = round(100 - height * (trace.lateness_ms - low_ms) / (high_ms - low_ms), 2)
        by = spoken_duration(abs(trace.lateness_ms))
        if trace.lateness_ms < 0:
            return Point(x, y, "early", f"came {by} early", trace)
        return Point(x, y, "came", f"came {by} after it was due", trace)

    return LatenessPlot(time_axis(first_ms, last_ms), lateness, list(map(point, traces)))


def lateness_in_words(messages: list[MessageTrace]) -> str:
    came_ms = [trace.lateness_ms for trace in messages if trace.lateness_ms is not None]
    parts = []
    if came_ms:
        parts.append(f"median lateness {spoken_duration(statistics.median(came_ms))}")
        parts.append(f"worst {spoken_duration(max(came_ms))}")
    if early := sum(lateness_ms < 0 for lateness_ms in came_ms):
        parts.append(f"{early:,} came early")
    if never := len(messages) - len(came_ms):
        parts.append(f"{never:,} never came")
    return f"{counted(len(messages), 'message')}: {', '.join(parts)}."


def against_due(time_ms: float, trace: MessageTrace) -> str:
    side = "before" if time_ms < trace.due_ms else "after"
    return f"{spoken_duration(abs(time_ms - trace.due_ms))} {side} it was due"


def _badness(trace: MessageTrace) -> tuple[bool, float]:
    lateness_ms = math.inf if trace.lateness_ms is None else trace.lateness_ms
    return lateness_ms < 0, abs(lateness_ms)
