"""Which orders SORT may give, where its rows tie or the server's locale decides."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from redquake_reference.engine.tolerance import may_ascend
from redquake_reference.wire import Plain

# Locales collate these words as bytes do. Case, punctuation and accents are another matter.
_PORTABLE = re.compile(rb"[0-9a-z]*")

Output = tuple[bytes | None, ...]


class Row(NamedTuple):
    rank: int | None  # equal for rows that tie; None for a row that may stand anywhere
    output: Output


def is_portable(word: bytes) -> bool:
    return _PORTABLE.fullmatch(word) is not None


def is_settled(rows: Sequence[Row], window: range) -> bool:
    """Whether every allowed order of the sorted `rows` shows the same in the window."""
    tied: dict[int | None, set[Output]] = defaultdict(set)
    for row in rows:
        tied[row.rank].add(row.output)
    if None in tied:
        return len(rows) == 1 or not window
    return all(len(tied[rows[position].rank]) == 1 for position in window)


def allows(rows: Sequence[Row], window: range, seen: Plain) -> bool:
    """Whether some allowed order of the sorted `rows` shows `seen` in the window."""
    width = len(rows[0].output)
    if len(seen) != width * len(window) or any(isinstance(item, list) for item in seen):
        return False
    outputs = [tuple(seen[start : start + width]) for start in range(0, len(seen), width)]
    return _fit_positions(rows, window, outputs) and _keep_order(rows, outputs)


def _fit_positions(rows: Sequence[Row], window: range, outputs: Sequence[Output]) -> bool:
    """Each output must come from a row of its own, one that can stand in that position."""
    ranks = [row.rank for row in rows if row.rank is not None]
    floating = len(rows) - len(ranks)
    spans: dict[Output, list[range]] = defaultdict(list)
    for rank, output in rows:
        if rank is None:
            spans[output].append(range(len(rows)))
        else:
            first, end = bisect_left(ranks, rank), bisect_right(ranks, rank)
            spans[output].append(range(first, end + floating))
    for position, output in zip(window, outputs, strict=True):
        fitting = [span for span in spans[output] if position in span]
        if not fitting:
            return False
        spans[output].remove(min(fitting, key=lambda span: span.stop))
    return True


def _keep_order(rows: Sequence[Row], outputs: Sequence[Output]) -> bool:
    """Rows that float may shift the others, but not swap them."""
    ranks: dict[Output, list[int]] = defaultdict(list)
    for rank, output in rows:
        ranks[output] += (0, len(rows)) if rank is None else (rank,)
    return may_ascend((min(ranks[output]), max(ranks[output])) for output in outputs)
