"""What each fault cost a user's stack, and the settings that bear on it."""

from collections import defaultdict
from collections.abc import Iterator

from redquake_core.chaos import FaultCost, StackFigures
from redquake_reports.parts import Line

HEADINGS = ("Fault", "Lasted", "Failover", "Acknowledged writes lost", "Without service")


def cells(cost: FaultCost) -> tuple[str, ...]:
    has_recovered = cost.writes_lost is not None
    lost = f"{cost.writes_lost:,}" if has_recovered else "unknown,"
    return (
        cost.title,
        _seconds(cost.duration_ms),
        "none" if cost.failover_ms is None else _seconds(cost.failover_ms),
        f"{lost} of {cost.writes_acknowledged:,}",
        _seconds(cost.unavailable_ms) + ("" if has_recovered else ", and still"),
    )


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
    rows = [HEADINGS, *map(cells, figures.faults)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield Line("  ".join(map(str.ljust, row, widths)).rstrip())
    if given := settings(figures):
        yield Line("Settings: " + ", ".join(map(" ".join, given.items())), "faint")


def _seconds(ms: int) -> str:
    return f"{ms / 1000:.1f} s"
