"""Where things go in a story's drawing: a column for each host, and a row for each sentence.

Rows are evenly spaced, because what matters often happens a millisecond after a wait of seconds.
"""

from dataclasses import dataclass
from itertools import accumulate

from redquake_core.chaos import EVERY_LANE, Timeline
from redquake_core.history import NS_PER_MS, spoken_time

_TIMES_WIDTH = 64
_LANE_WIDTH = 116
_LANE_WITHOUT_LABELS_WIDTH = 76
_LANE_INSET = 26
_RIGHT_MARGIN = 20
_HEADER_HEIGHT = 28
_ROW_HEIGHT = 38


@dataclass(frozen=True)
class Mark:
    x: int
    y: int
    kind: str
    label: str
    time: str  # empty if it is that of the row above
    sentence: str
    on_every_lane: bool
    reaches: list[int]  # how far across each node is that its commands went to


@dataclass(frozen=True)
class Bar:
    x: int
    top: int
    height: int
    kind: str


@dataclass(frozen=True)
class Drawing:
    width: int
    height: int
    top: int
    left: int
    lanes: dict[str, int]  # the x of each
    bars: list[Bar]
    marks: list[Mark]


def lay_out(timeline: Timeline) -> Drawing:
    left = _TIMES_WIDTH
    labelled = {moment.lane for moment in timeline.moments}
    widths = [
        _LANE_WIDTH if lane in labelled else _LANE_WITHOUT_LABELS_WIDTH for lane in timeline.lanes
    ]
    lanes = dict(zip(timeline.lanes, accumulate(widths, initial=left + _LANE_INSET), strict=False))
    height = _row_y(len(timeline.moments))
    times = [spoken_time(round(moment.time_ms * NS_PER_MS)) for moment in timeline.moments]
    marks = [
        Mark(
            x=lanes.get(moment.lane, left + _LANE_INSET),
            y=_row_y(row),
            kind=moment.kind,
            label=moment.label,
            time="" if row and times[row] == times[row - 1] else times[row],
            sentence=moment.sentence,
            on_every_lane=moment.lane == EVERY_LANE,
            reaches=[lanes[node] - lanes[moment.lane] for node in moment.reaches],
        )
        for row, moment in enumerate(timeline.moments)
    ]
    bars = [
        Bar(
            x=lanes[span.lane],
            top=_row_y(span.first),
            height=(height if span.last is None else _row_y(span.last)) - _row_y(span.first),
            kind=span.kind,
        )
        for span in timeline.spans
    ]
    width = left + max(sum(widths), _LANE_WIDTH) + _RIGHT_MARGIN
    return Drawing(width, height, _HEADER_HEIGHT, left, lanes, bars, marks)


def _row_y(row: int) -> int:
    return _HEADER_HEIGHT + _ROW_HEIGHT // 2 + row * _ROW_HEIGHT
