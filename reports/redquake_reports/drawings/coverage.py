"""Whether a search was still reaching new states when it ended."""

from dataclasses import dataclass

from redquake_core.chaos import Coverage
from redquake_core.text import counted
from redquake_reports.drawings.axes import Axis, linear_axis

_LEAST_SPAN = 5  # or an axis would have fractions of a story


@dataclass(frozen=True)
class Curve:
    stories: Axis
    states: Axis
    path: str  # for SVG, in percent


def in_words(coverage: Coverage) -> str:
    late = (
        f"the last quarter of the stories added {coverage.new_in_last_quarter:,} "
        f"of the {counted(coverage.states, 'state')} reached"
    )
    if coverage.still_growing:
        return f"New states were still turning up, so a longer search may find more: {late}."
    nearly = "nearly " if coverage.new_in_last_quarter else ""
    return f"New states had {nearly}stopped turning up: {late}."


def draw_curve(coverage: Coverage) -> Curve:
    points = [(0, 0), *coverage.curve]
    across, up = (max(_LEAST_SPAN, *each) for each in zip(*points, strict=True))
    path = " ".join(f"{100 * x / across:.1f},{100 - 100 * y / up:.1f}" for x, y in points)
    label = "{:,.0f}".format
    return Curve(linear_axis(0, across, label), linear_axis(0, up, label), f"M{path}")
