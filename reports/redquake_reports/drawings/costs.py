"""A client's writes beside each fault on a stack, all to one scale. Places are in percent."""

from collections.abc import Sequence
from dataclasses import dataclass

from redquake_core.chaos import FaultCost, WriteOutcome, WriteStretch
from redquake_core.text import counted
from redquake_reports.drawings.axes import Axis, time_axis

_THINNEST = 0.4  # so that one lost write, or a restart at once, can be seen
_MOST_TOLD = 3
_DRAWING_ORDER: tuple[WriteOutcome, ...] = ("kept", "unread", "failed", "lost")


@dataclass(frozen=True)
class Bar:
    kind: str  # "fault", or the outcome of its writes
    start: float
    width: float
    tip: str


@dataclass(frozen=True)
class Row:
    cost: FaultCost
    fault: Bar
    failover: float | None
    writes: list[Bar]
    sentences: list[str]


@dataclass(frozen=True)
class CostsChart:
    time: Axis
    rows: list[Row]

    @property
    def outcomes(self) -> set[str]:
        return {bar.kind for row in self.rows for bar in row.writes}


def draw_costs(costs: Sequence[FaultCost]) -> CostsChart:
    stretches = [each for cost in costs for each in cost.stretches]
    first_ms = min([0, *(each.start_ms for each in stretches)])
    last_ms = max([1, *(each.end_ms for each in stretches), *(c.duration_ms for c in costs)])

    def across(time_ms: int) -> float:
        return round(100 * (time_ms - first_ms) / (last_ms - first_ms), 2)

    def bar(kind: str, start_ms: int, end_ms: int, tip: str) -> Bar:
        width = max(round(across(end_ms) - across(start_ms), 2), _THINNEST)
        return Bar(kind, across(start_ms), width, tip)

    def row(cost: FaultCost) -> Row:
        in_layers = sorted(cost.stretches, key=lambda each: _DRAWING_ORDER.index(each.outcome))
        return Row(
            cost=cost,
            fault=bar("fault", 0, cost.duration_ms, f"It lasted {seconds(cost.duration_ms)}"),
            failover=None if cost.failover_ms is None else across(cost.failover_ms),
            writes=[bar(s.outcome, s.start_ms, s.end_ms, _tip(s)) for s in in_layers],
            sentences=_sentences(cost),
        )

    return CostsChart(time_axis(first_ms, last_ms), list(map(row, costs)))


def seconds(ms: int) -> str:
    return f"{ms / 1000:z.1f} s"


def _sentences(cost: FaultCost) -> list[str]:
    def when(outcome: WriteOutcome) -> str:
        spans = [_span(each) for each in cost.stretches if each.outcome == outcome]
        rest = [counted(len(spans) - _MOST_TOLD, "more time")] if len(spans) > _MOST_TOLD else []
        return " and ".join([*spans[:_MOST_TOLD], *rest])

    told = {
        "The lost writes were acknowledged {}.": when("lost"),
        "Writes failed {}.": when("failed"),
        "A new primary came at {}.": "" if cost.failover_ms is None else seconds(cost.failover_ms),
    }
    return [sentence.format(words) for sentence, words in told.items() if words]


def _tip(stretch: WriteStretch) -> str:
    return f"{counted(stretch.writes, 'write')} {stretch.outcome}, {_span(stretch)}"


def _span(stretch: WriteStretch) -> str:
    return f"from {seconds(stretch.start_ms)} to {seconds(stretch.end_ms)}"
