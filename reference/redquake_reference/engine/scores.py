"""Reads sorted sets whose scores another server may have rounded differently.

Stored distances, and sums of three or more scores, carry margins. Little can be predicted of such
a set until a reply lists all of it with its scores: those are then checked and adopted.
"""

import math
from collections.abc import Sequence

from redquake_reference.engine.arguments import pairs
from redquake_reference.engine.context import Context
from redquake_reference.engine.sorted_set import Entry, SortedSet
from redquake_reference.wire import Loose, Pairs, Plain, Reply


def read_scored(ctx: Context, key: bytes) -> SortedSet:
    """The sorted set, or an empty one, for a command that depends on its exact scores."""
    zset = ctx.read(key, SortedSet) or SortedSet()
    if zset.margins:
        ctx.unspecified()
    return zset


def loose_score(zset: SortedSet, member: bytes, reply: Reply) -> Loose:
    """`reply` stands for the member's score, however that is spelled and within its margin."""
    bounds = _score_bounds(zset, member)
    return Loose(reply, lambda seen: is_within(seen, *bounds))


def is_within(seen: Plain, lowest: float, highest: float) -> bool:
    try:
        return lowest <= float(seen) <= highest
    except (TypeError, ValueError):
        return False


def list_entries(entries: Sequence[Entry], *, with_scores: bool) -> list[Reply]:
    if with_scores:
        return Pairs([member, score] for member, score in entries)
    return [member for member, _ in entries]


def list_whole(ctx: Context, zset: SortedSet, *, with_scores: bool) -> Reply:
    """Every member, from the lowest score up."""
    if zset.margins and not with_scores:
        bounds = {member: _score_bounds(zset, member) for member in zset}
        return Loose(list(zset), lambda seen: _allows_order(bounds, seen))
    if zset.margins:
        _settle(ctx, zset)
    return list_entries(zset.entries(range(len(zset))), with_scores=with_scores)


def _settle(ctx: Context, zset: SortedSet) -> None:
    def adopt(seen: Plain) -> dict[bytes, float] | None:
        scores = dict(pairs(seen))
        if all(is_within(scores[member], *_score_bounds(zset, member)) for member in zset):
            return {member: float(scores[member]) for member in zset.margins}
        return None

    for member, score in ctx.chooser.choose(dict[bytes, float](), adopt).items():
        zset.put(member, score)


def _allows_order(bounds: dict[bytes, tuple[float, float]], seen: Plain) -> bool:
    if len(seen) != len(bounds) or not all(member in seen for member in bounds):
        return False
    floor = (-math.inf, b"")
    for member in seen:
        lowest, highest = bounds[member]
        if (highest, member) < floor:
            return False
        floor = max(floor, (lowest, member))
    return True


def _score_bounds(zset: SortedSet, member: bytes) -> tuple[float, float]:
    score, margin = zset.scores[member], zset.margins.get(member, 0)
    return (-math.inf, math.inf) if math.isinf(margin) else (score - margin, score + margin)
