"""A timeline: rows of bars and pins, with time running to the right.

It keeps the order of events and is not to scale, because what matters often happens a millisecond
after a wait of seconds. The page places everything in percent, so that to zoom is to widen it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from redquake_core.text import printable

CHARACTER_PX = 6.7
MARGIN_PX = 20


@dataclass(frozen=True)
class Bar:
    row: int
    start_px: float
    end_px: float
    kind: str  # its CSS classes
    label: str
    tip: str


@dataclass(frozen=True)
class Pin:
    """The mark of one numbered sentence."""

    row: int
    at_px: float
    number: int
    kind: str
    label: str
    tip: str
    reaches: list[int]  # the rows of the nodes that its commands went to


@dataclass(frozen=True)
class Tick:
    at_px: float
    label: str
    is_fine: bool = False  # shown only when zoomed in


@dataclass(frozen=True, kw_only=True)
class Chart:
    rows: list[str]
    width_px: float  # at which every label has room
    starts_fitted: bool = False  # without scripts too, it is only as wide as the page
    bands: list[Bar] = field(default_factory=list)  # faults, behind the rest
    bars: list[Bar]
    pins: list[Pin] = field(default_factory=list)
    ticks: list[Tick]
    key: dict[str, str]  # what each kind of mark means

    def percent(self, px: float) -> str:
        return f"{100 * px / self.width_px:.3f}%"


class Rows:
    """Gives each lane as many rows as its overlapping bars need."""

    def __init__(self, lanes: Sequence[str]) -> None:
        self._free_from: dict[str, list[float]] = {lane: [] for lane in lanes}

    def take(self, lane: str, start: float, end: float) -> tuple[str, int]:
        """Call it in order of `start`. `numbers` tells the rows once all are taken."""
        free_from = self._free_from[lane]
        depth = next((at for at, free in enumerate(free_from) if free <= start), len(free_from))
        free_from[depth : depth + 1] = [end]
        return lane, depth

    @property
    def numbers(self) -> dict[tuple[str, int], int]:
        places = (
            (lane, depth)
            for lane, rows in self._free_from.items()
            for depth in range(len(rows) or 1)
        )
        return {place: number for number, place in enumerate(places)}

    @property
    def names(self) -> list[str]:
        return ["" if depth else lane_name(lane) for lane, depth in self.numbers]


def lane_name(lane: str) -> str:
    return lane.replace("-", " ")


def wait_px(duration_ms: float) -> float:
    """A longer wait looks longer, but only by its order of magnitude."""
    return 6 * math.log10(1 + max(0.0, duration_ms))


def text_px(text: str) -> float:
    return len(text) * CHARACTER_PX


def clip(text: str, length: int) -> str:
    text = printable(text)
    return text if len(text) <= length else f"{text[: length // 2]}…{text[1 - length // 2 :]}"
