"""Ranges whose ends are equal, adjacent or crossed, or lie at or past the ends of the data."""

from collections.abc import Sequence

from redquake_conformance.generate.pools.registry import menu

_RANGES = {
    pool: [menu(ends) for text in ranges for ends in text.split(",")]
    for pools, *ranges in (
        (
            "index bit_index",
            "0 0, 1 1, -1 -1, 1 2, 2 1, -2 -1, -1 -2, 1 -1, -1 1",
            "0 -1, 0 1000, -1000 0, 0 -1000, -1000 -1000, 1000 1000",
        ),
        (
            "low_score high_score",
            "1 1, (1 1, 1 (1, 1 2, 2 1, (1 (2",
            "(1 +inf, -inf (1, +inf (1, (1 -inf, +inf +inf, -inf -inf",
        ),
        (
            "low_name high_name",
            "[a [a, (a [a, [a (a, [a [b, [b [a, (a (b",
            "(a +, - (b, + -, - -, + +",
        ),
        (
            "low_id high_id",
            "1-1 1-1, 1 1, (1-1 1-1, 1-1 2-1, 2-1 1-1, (1-1 (2-1",
            "(1-1 +, - (2-1, + -, - -, + +",
        ),
    )
    for pool in pools.split()
}


def ranges_of(pool: str, following: str | None) -> Sequence[Sequence[bytes]]:
    """There are none unless two words from these pools make a range."""
    return _RANGES[pool] if pool in _RANGES and following in _RANGES else ()
