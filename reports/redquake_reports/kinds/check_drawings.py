"""The geometry of a witness's two drawings. The template turns it into SVG."""

import math
import textwrap
from dataclasses import dataclass

from redquake_core.check import CheckFinding, WitnessOperation
from redquake_core.text import printable

_CHARACTER_PX = 7.3
_LINE_PX = 16
_PADDING_PX = 8

_TIMELINE_PX = 900
_LANE_NAME_PX = 100
_LANE_PX = 46
_MAX_LANES = 60
_MAX_LABEL_CHARACTERS = 60
_MAX_NOTE_LINES = 6

_MAX_BOX_CHARACTERS = 30
_MAX_BOX_LINES = 5
_ARROW_ROOM_PX = 90
_BEND_PX = 22

Point = tuple[float, float]


@dataclass(frozen=True)
class Box:
    x: float
    y: float
    width: float
    height: float
    lines: list[str]


@dataclass(frozen=True)
class Bar:
    operation: WitnessOperation
    y: float
    start_x: float
    end_x: float
    label: str
    label_x: float


@dataclass(frozen=True)
class Timeline:
    width: float
    height: float
    bars: list[Bar]
    note: Box | None  # the states that the culprit could have met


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


def draw_timeline(finding: CheckFinding) -> Timeline:
    """A lane for each operation. Only the order of calls and returns is to scale."""
    operations = finding.all_operations
    if len(operations) > _MAX_LANES:
        operations = finding.operations
    ends = {op.index: op.completion_index for op in operations if op.type != "info"}
    moments = sorted({*(op.index for op in operations), *filter(None, ends.values())})
    step_px = (_TIMELINE_PX - _LANE_NAME_PX) / (len(moments) + 0.5)
    x_at: dict[int | None, float] = {
        moment: round(_LANE_NAME_PX + number * step_px, 1) for number, moment in enumerate(moments)
    }
    bars, note, y = [], None, 0.0
    for operation in operations:
        outcome = {"ok": "", "fail": " (failed)", "info": " (crashed)"}[operation.type]
        mark = "✗ " if operation.index == finding.culprit else ""
        label = f"{mark}#{operation.index} {_clip(operation.text, _MAX_LABEL_CHARACTERS)}{outcome}"
        start_x = x_at[operation.index]
        end_x = x_at.get(ends.get(operation.index), _TIMELINE_PX)
        label_x = min(start_x, _TIMELINE_PX - len(label) * _CHARACTER_PX)
        bars.append(Bar(operation, y, start_x, end_x, label, round(label_x, 1)))
        y += _LANE_PX
        if mark and finding.states:
            lines = textwrap.wrap(
                printable("could have met: " + "  |  ".join(finding.states)),
                100,
                max_lines=_MAX_NOTE_LINES,
                placeholder=" …",
            )
            width, height = _size(lines)
            note = Box(
                round(min(start_x, _TIMELINE_PX - width - 1), 1), y - 3, width, height, lines
            )
            y += height + _PADDING_PX
    return Timeline(_TIMELINE_PX, y, bars, note)


def draw_cycle(finding: CheckFinding) -> CycleGraph:
    """The transactions on an ellipse, clockwise from the left."""
    by_index = {operation.index: operation for operation in finding.operations}
    texts = [_box_lines(by_index[edge.before]) for edge in finding.cycle]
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
        for edge, start, end in zip(finding.cycle, centres, centres[1:] + centres[:1], strict=True)
    ]
    left, top = min(box.x for box in boxes) - _BEND_PX, min(box.y for box in boxes) - _BEND_PX
    right = max(box.x for box in boxes) + width + _BEND_PX
    bottom = max(box.y for box in boxes) + height + _BEND_PX
    view = round(left), round(top), round(right - left), round(bottom - top)
    return CycleGraph(view, boxes, arrows)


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


def _box_lines(operation: WitnessOperation) -> list[str]:
    steps = [_clip(step, _MAX_BOX_CHARACTERS) for step in operation.text.split(", ")]
    if len(steps) > _MAX_BOX_LINES:
        steps[_MAX_BOX_LINES - 1 :] = [f"and {len(steps) - _MAX_BOX_LINES + 1} more"]
    return [_clip(f"#{operation.index}, process {operation.process}", _MAX_BOX_CHARACTERS), *steps]


def _size(lines: list[str]) -> Point:
    width = round(max(map(len, lines)) * _CHARACTER_PX)
    return width + 2 * _PADDING_PX, len(lines) * _LINE_PX + 2 * _PADDING_PX


def _clip(text: str, length: int) -> str:
    text = printable(text)
    return text if len(text) <= length else f"{text[: length // 2]}…{text[1 - length // 2 :]}"
