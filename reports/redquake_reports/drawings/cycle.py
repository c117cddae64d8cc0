"""A cycle of transactions, as a graph."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from redquake_core.check import CheckFinding, WitnessOperation
from redquake_reports.drawings.chart import clip

_CHARACTER_PX = 7.3
_LINE_PX = 16
_PADDING_PX = 8

_MAX_BOX_CHARACTERS = 30
_MAX_BOX_LINES = 5
_ARROW_ROOM_PX = 90
_BEND_PX = 22
_MAX_TRANSACTIONS = 24
_MEANINGS = {
    "ww": "the second wrote over the first",
    "wr": "the second read what the first wrote",
    "rw": "the first did not see what the second wrote",
    "process": "one client ran them in this order",
    "realtime": "the first ended before the second began",
}

Point = tuple[float, float]


@dataclass(frozen=True)
class Box:
    x: float
    y: float
    width: float
    height: float
    lines: list[str]


@dataclass(frozen=True)
class Arrow:
    kind: str
    reason: str
    path: str
    head: str
    label_at: Point


@dataclass(frozen=True)
class CycleGraph:
    view: tuple[float, float, float, float]
    boxes: list[Box]
    arrows: list[Arrow]
    key: dict[str, str]  # what each kind of arrow means


def draw_cycle(
    finding: CheckFinding, heading: Callable[[WitnessOperation], str]
) -> CycleGraph | None:
    """The transactions on an ellipse, clockwise from the left; None if they are too many."""
    if not 2 <= len(finding.cycle) <= _MAX_TRANSACTIONS:
        return None
    by_index = {operation.index: operation for operation in finding.operations}
    edges = finding.cycle
    texts = [_box_lines(by_index[edge.before], heading) for edge in edges]
    width, height = map(max, zip(*map(_size, texts), strict=True))
    count = len(texts)
    spread = 1 / (2 * math.sin(math.pi / count))  # the radius that puts neighbours 1 apart
    spread *= 1 if count < 4 else 1.25  # boxes meet sooner at their corners
    angles = [math.pi + 2 * math.pi * number / count for number in range(count)]
    centres = [
        (
            round((width + _ARROW_ROOM_PX * 1.6) * spread * math.cos(angle), 1),
            round((height + _ARROW_ROOM_PX) * spread * math.sin(angle), 1),
        )
        for angle in angles
    ]
    boxes = [
        Box(x - width / 2, y - height / 2, width, height, lines)
        for (x, y), lines in zip(centres, texts, strict=True)
    ]
    arrows = [
        _arrow(edge.kind, edge.reason, start, end, (width, height))
        for edge, start, end in zip(edges, centres, centres[1:] + centres[:1], strict=True)
    ]
    left, top = min(box.x for box in boxes) - _BEND_PX, min(box.y for box in boxes) - _BEND_PX
    right = max(box.x for box in boxes) + width + _BEND_PX
    bottom = max(box.y for box in boxes) + height + _BEND_PX
    view = round(left), round(top), round(right - left), round(bottom - top)
    key = {edge.kind: _MEANINGS[edge.kind] for edge in edges if edge.kind in _MEANINGS}
    return CycleGraph(view, boxes, arrows, key)


def _arrow(kind: str, reason: str, source: Point, target: Point, size: Point) -> Arrow:
    """From box to box, bent outwards. Points are complex numbers here."""
    start, end = complex(*source), complex(*target)
    outwards = (end - start) / abs(end - start) * -1j
    bend = (start + end) / 2 + outwards * _BEND_PX * 2
    start, end = _leave_box(start, bend, size), _leave_box(end, bend, size)
    back = (bend - end) / abs(bend - end) * 10
    middle = (start + 2 * bend + end) / 4
    path = f"M{_svg(start)}Q{_svg(bend)} {_svg(end + back)}"
    head = " ".join(map(_svg, (end, end + back * (1 + 0.45j), end + back * (1 - 0.45j))))
    return Arrow(kind, reason, path, head, (round(middle.real, 1), round(middle.imag, 1)))


def _leave_box(centre: complex, towards: complex, size: Point) -> complex:
    way = towards - centre
    return centre + way / max(abs(way.real) / (size[0] / 2 + 3), abs(way.imag) / (size[1] / 2 + 3))


def _svg(point: complex) -> str:
    return f"{point.real:.1f},{point.imag:.1f}"


def _box_lines(
    operation: WitnessOperation, heading: Callable[[WitnessOperation], str]
) -> list[str]:
    steps = [clip(step, _MAX_BOX_CHARACTERS) for step in operation.text.split(", ")]
    if len(steps) > _MAX_BOX_LINES:
        steps[_MAX_BOX_LINES - 1 :] = [f"and {len(steps) - _MAX_BOX_LINES + 1} more"]
    return [clip(heading(operation), _MAX_BOX_CHARACTERS), *steps]


def _size(lines: list[str]) -> Point:
    width = round(max(map(len, lines)) * _CHARACTER_PX)
    return width + 2 * _PADDING_PX, len(lines) * _LINE_PX + 2 * _PADDING_PX
