"""Ranges whose ends are equal, adjacent or crossed, or lie at or past the ends of the data."""

from collections.abc import Sequence

from redquake_conformance.generate.pools.registry import menu

_INDEXES = (
    "0 0, 1 1, -1 -1, 1 2, 2 1, -2 -1, -1 -2, 1 -1, -1 1,"
    "0 -1, 0 1000, -1000 0, 0 -1000, -1000 -1000, 1000 1000"
)
_SCORES = (
    "1 1, (1 1, 1 (1, 1 2, 2 1, (1 (2, (1 +inf, -inf (1, +inf (1, (1 -inf, +inf +inf, -inf -inf"
)
_NAMES = "[a [a, (a [a, [a (a, [a [b, [b [a, (a (b, (a +, - (b, + -, - -, + +"
_IDS = "1-1 1-1, 1 1, (1-1 1-1, 1-1 2-1, 2-1 1-1, (1-1 (2-1, (1-1 +, - (2-1, + -, - -, + +"
_RANGES = {
    **dict.fromkeys(("index", "bit_index"), _INDEXES),
    **dict.fromkeys(("low_score", "high_score"), _SCORES),
    **dict.fromkeys(("low_name", "high_name"), _NAMES),
    **dict.fromkeys(("low_id", "high_id"), _IDS),
}


def ranges_of(pool: str, following: str | None) -> list[Sequence[bytes]]:
    """There are none unless two words from these pools make a range."""
    if pool not in _RANGES or following not in _RANGES:
        return []
    return [menu(ends) for ends in _RANGES[pool].split(",")]
