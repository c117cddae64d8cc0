"""What a sweep covered, as a table of the points where it struck by the faults that it tried."""

from dataclasses import dataclass

from redquake_core.chaos import SweepCoverage, SweptPoint

_MOST_POINTS = 60


@dataclass(frozen=True)
class SweepTable:
    faults: list[str]
    rows: dict[str, dict[str, SweptPoint]]  # by point, and then by fault
    points_left_out: int


def draw_sweep(sweep: SweepCoverage) -> SweepTable:
    """Of too many points, those that broke the claim are kept, and then those with gaps."""
    rows: dict[str, dict[str, SweptPoint]] = {}
    for each in sweep.points:
        rows.setdefault(each.point, {})[each.fault] = each

    def rank(point: str) -> tuple[bool, bool]:
        cells = rows[point].values()
        return not any(c.anomalies for c in cells), all(c.tried >= c.known for c in cells)

    kept = set(sorted(rows, key=rank)[:_MOST_POINTS])
    return SweepTable(
        faults=list(dict.fromkeys(each.fault for each in sweep.points)),
        rows={point: cells for point, cells in rows.items() if point in kept},
        points_left_out=len(rows) - len(kept),
    )
