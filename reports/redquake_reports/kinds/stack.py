"""What each fault cost a user's stack, and the settings that bear on it."""

from collections import defaultdict
from collections.abc import Iterator

from redquake_core.chaos import FaultCost, StackFigures
from redquake_reports.drawings.costs import seconds
from redquake_reports.parts import Line

_HEADINGS = ("Fault", "Lasted", "Failover", "Acknowledged writes lost", "Without service")


def downtime(cost: FaultCost) -> str:
    is_still_down = cost.writes_lost is None and any(
        last.outcome == "failed" for last in cost.stretches[-1:]
    )
    return seconds(cost.unavailable_ms) + (" or more" if is_still_down else "")


def settings(figures: StackFigures) -> dict[str, str]:
    """Nodes are named only where they differ."""
    nodes: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for node, own in figures.settings.items():
        for name, value in own.items():
            nodes[name][value or '""'].append(node)
    return {
        name: "; ".join(
            value if len(by_value) == 1 else f"{value} ({', '.join(names)})"
            for value, names in by_value.items()
        )
        for name, by_value in nodes.items()
    }


def lines(figures: StackFigures) -> Iterator[Line]:
    rows = [_HEADINGS, *map(_cells, figures.faults)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield Line("  ".join(map(str.ljust, row, widths)).rstrip())
    if given := settings(figures):
        yield Line("Settings: " + ", ".join(map(" ".join, given.items())), "faint")


def _cells(cost: FaultCost) -> tuple[str, ...]:
    lost = "unknown," if cost.writes_lost is None else f"{cost.writes_lost:,}"
    return (
        cost.title,
        seconds(cost.duration_ms),
        "none" if cost.failover_ms is None else seconds(cost.failover_ms),
        f"{lost} of {cost.writes_acknowledged:,}",
        downtime(cost),
    )
