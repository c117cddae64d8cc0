"""Round numbers along the edge of a plot."""

import math
from collections.abc import Callable

Axis = dict[float, str]  # labels, by how far along they are, in percent

_MOST_TICKS = 5
_UNITS_MS = {"h": 3_600_000, "min": 60_000, "s": 1000, "ms": 1}


def linear_axis(low: float, high: float, label: Callable[[float], str]) -> Axis:
    least_step = (high - low) / _MOST_TICKS
    decade = 10.0 ** math.floor(math.log10(least_step))
    step = next(decade * each for each in (1, 2, 5, 10) if decade * each >= least_step)
    values = (step * each for each in range(math.ceil(low / step), math.floor(high / step) + 1))
    return {round(100 * (value - low) / (high - low), 2): label(value) for value in values}


def time_axis(low_ms: float, high_ms: float) -> Axis:
    unit, unit_ms = _unit_for((high_ms - low_ms) / 1.5)
    return linear_axis(low_ms / unit_ms, high_ms / unit_ms, lambda value: f"{value:,g} {unit}")


def spoken_duration(duration_ms: float) -> str:
    unit, unit_ms = _unit_for(abs(duration_ms))
    return f"{duration_ms / unit_ms:,.4g} {unit}" if unit_ms > 1 else f"{duration_ms:,.0f} ms"


def _unit_for(duration_ms: float) -> tuple[str, int]:
    return next((each for each in _UNITS_MS.items() if each[1] <= duration_ms), ("ms", 1))
