"""Numbers that another server may round differently, and orders that rest on them."""

import math
from collections.abc import Iterable
from typing import TypeVar

from redquake_reference.wire import Loose, Plain, Reply

Rank = TypeVar("Rank", float, tuple[float, bytes])


def bounds(number: float, margin: float) -> tuple[float, float]:
    """An infinite margin allows any number at all."""
    return (-math.inf, math.inf) if math.isinf(margin) else (number - margin, number + margin)


def is_near(seen: Plain, number: float, margin: float) -> bool:
    lowest, highest = bounds(number, margin)
    try:
        return lowest <= float(seen) <= highest
    except (TypeError, ValueError):
        return False


def near(reply: Reply, number: float, margin: float) -> Loose:
    """We send `reply`; any spelling of a number within the margin is allowed."""
    return Loose(reply, lambda seen: is_near(seen, number, margin))


def may_ascend(intervals: Iterable[tuple[Rank, Rank]]) -> bool:
    """Whether one value from each interval can make a sequence that never falls."""
    floor = None
    for lowest, highest in intervals:
        floor = lowest if floor is None else max(floor, lowest)
        if highest < floor:
            return False
    return True
