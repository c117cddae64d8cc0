"""Latency and throughput against true time, under the faults. Places are in percent.

Marks that fall on one spot are drawn once, so a plot's size does not grow with its history.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from redquake_core.history import NS_PER_MS, EventType, spoken_time
from redquake_reports.drawings.activity import Activity
from redquake_reports.drawings.axes import Axis, linear_axis, time_axis

_NS_PER_S = 1000 * NS_PER_MS
_FASTEST_NS = 10_000
_BUCKETS = 50
_COLUMNS = 200
_LEVELS = 40
_SPOTS_IN_A_SIGN = 4  # each way, as a sign is larger than a dot


@dataclass(frozen=True)
class Plots:
    time: Axis
    faults: dict[str, list[tuple[float, float]]]  # for each kind, where it starts and ends
    elections: list[float]
    wrong_at: float | None
    latency: Axis
    dots: str  # an SVG path, of the operations that succeeded
    signs: dict[str, list[tuple[float, float]]]  # the others, by outcome
    latency_in_words: str
    throughput: Axis
    columns: dict[str, str]  # an SVG path for each outcome, stacked


def draw_plots(activity: Activity, wrong_at_ms: float | None) -> Plots:
    end_ns = max(activity.last.time, NS_PER_MS)

    def across(time_ns: float) -> float:
        return round(_COLUMNS * time_ns / end_ns) * 100 / _COLUMNS

    faults: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
    for fault in activity.faults:
        start, end = across(fault.start.time), across((fault.end or fault.start).time)
        stretches = faults[fault.kind]
        if stretches and start <= stretches[-1][1]:
            start, earlier_end = stretches.pop()
            end = max(end, earlier_end)
        stretches.append((start, end))

    latencies_ns = [max(end.time - invoke.time, 0) for invoke, end in activity.operations]
    lowest = math.floor(math.log10(max(min(latencies_ns), _FASTEST_NS)))
    highest = max(lowest + 2, math.ceil(math.log10(max(*latencies_ns, _FASTEST_NS))))
    per_decade = _LEVELS / (highest - lowest)
    spots = {
        (
            end.type,
            invoke.time * _COLUMNS // end_ns,
            round((highest - math.log10(max(latency_ns, _FASTEST_NS))) * per_decade),
        )
        for (invoke, end), latency_ns in zip(activity.operations, latencies_ns, strict=True)
    }
    throughput, columns = _throughput(activity, end_ns)
    return Plots(
        time=time_axis(0, end_ns / NS_PER_MS),
        faults=dict(sorted(faults.items())),
        elections=sorted({across(election.time) for election in activity.elections}),
        wrong_at=None if wrong_at_ms is None else across(wrong_at_ms * NS_PER_MS),
        latency={
            round(100 * (decade - lowest) / (highest - lowest), 2): _spoken_latency(10**decade)
            for decade in range(lowest, highest + 1)
        },
        dots="".join(
            f"M{100 * column / _COLUMNS:g} {100 * level / _LEVELS:g}h0"
            for outcome, column, level in sorted(spots)
            if outcome == "ok"
        ),
        signs={outcome: _signs(spots, outcome) for outcome in ("fail", "info")},
        latency_in_words=_in_words(sorted(latencies_ns)),
        throughput=throughput,
        columns=columns,
    )


def _signs(spots: Iterable[tuple[str, int, int]], outcome: str) -> list[tuple[float, float]]:
    signs = {
        (column // _SPOTS_IN_A_SIGN, level // _SPOTS_IN_A_SIGN): (column, level)
        for each, column, level in sorted(spots)
        if each == outcome
    }
    return [(100 * column / _COLUMNS, 100 * level / _LEVELS) for column, level in signs.values()]


def _throughput(activity: Activity, end_ns: int) -> tuple[Axis, dict[str, str]]:
    counts = Counter(
        (min(end.time * _BUCKETS // end_ns, _BUCKETS - 1), end.type)
        for _, end in activity.operations
    )
    outcomes: tuple[EventType, ...] = ("ok", "fail", "info")
    per_second = _NS_PER_S * _BUCKETS / end_ns
    busiest = max(sum(counts[bucket, each] for each in outcomes) for bucket, _ in counts)
    top = max(busiest, 1) * per_second * 1.1
    width = 100 / _BUCKETS
    paths: dict[str, str] = dict.fromkeys(outcomes, "")
    for bucket in range(_BUCKETS):
        floor = 100.0
        for outcome in outcomes:
            if height := 100 * counts[bucket, outcome] * per_second / top:
                paths[outcome] += f"M{bucket * width:g} {floor:.1f}v{-height:.1f}"
                paths[outcome] += f"h{width * 0.8:g}v{height:.1f}z"
                floor -= height
    return linear_axis(0, top, "{:,g}".format), paths


def _in_words(latencies_ns: list[int]) -> str:
    median, high = (latencies_ns[int(share * len(latencies_ns))] for share in (0.5, 0.99))
    return (
        f"median {_spoken_latency(median)}, 99% within {_spoken_latency(high)}, "
        f"slowest {_spoken_latency(latencies_ns[-1])}"
    )


def _spoken_latency(time_ns: int) -> str:
    return f"{time_ns / NS_PER_MS:.2g} ms" if time_ns < 10 * NS_PER_MS else spoken_time(time_ns)
