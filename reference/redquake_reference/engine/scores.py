"""Reads sorted sets whose scores another server may have rounded differently.

Stored distances, and sums of three or more scores, carry margins. Little can be predicted of such
a set until a reply lists all of it with its scores: those are then checked and adopted.
"""

from collections.abc import Iterable

from redquake_reference.engine.arguments import pairs
from redquake_reference.engine.context import Context
from redquake_reference.engine.sorted_set import Entry, SortedSet
from redquake_reference.engine.tolerance import bounds, is_near, may_ascend
from redquake_reference.wire import Loose, Pairs, Plain, Reply


def read_sorted_set(ctx: Context, key: bytes) -> SortedSet:
    """The sorted set, or an empty one."""
    return ctx.read(key, SortedSet) or SortedSet()


def read_scored(ctx: Context, key: bytes) -> SortedSet:
    """The same, for a command that depends on the exact scores."""
    zset = read_sorted_set(ctx, key)
    if zset.margins:
        ctx.unspecified()
    return zset


def list_entries(entries: Iterable[Entry], *, with_scores: bool) -> Reply:
    if with_scores:
        return Pairs(map(list, entries))
    return [member for member, _ in entries]


def list_whole(ctx: Context, zset: SortedSet, *, with_scores: bool) -> Reply:
    """Every member, from the lowest score up."""
    if zset.margins and not with_scores:
        return _in_loose_order(zset)
    if zset.margins:
        _settle(ctx, zset)
    return list_entries(zset.entries(range(len(zset))), with_scores=with_scores)


def _settle(ctx: Context, zset: SortedSet) -> None:
    def adopt(seen: Plain) -> list[Entry] | None:
        scores = dict(pairs(seen))
        if all(is_near(scores[member], *zset.estimate(member)) for member in zset.margins):
            return [(member, float(scores[member])) for member in zset.margins]
        return None

    for member, score in ctx.chooser.choose(list[Entry](), adopt):
        zset.put(member, score)


def _in_loose_order(zset: SortedSet) -> Loose:
    ranks = {}
    for member in zset:
        lowest, highest = bounds(*zset.estimate(member))
        ranks[member] = (lowest, member), (highest, member)

    def allows(seen: Plain) -> bool:
        complete = len(seen) == len(ranks) and all(member in seen for member in ranks)
        return complete and may_ascend(ranks[member] for member in seen)

    return Loose(list(zset), allows)
