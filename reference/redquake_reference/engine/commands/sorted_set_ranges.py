"""Ranges of a sorted set. Whether by rank, by score or by name, each is a span of ranks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import Options, index_range, integer
from redquake_reference.engine.context import Context
from redquake_reference.engine.members import remove_members
from redquake_reference.engine.quirks.bugs import BugQuirk
from redquake_reference.engine.scores import list_entries, list_whole, read_scored, read_sorted_set
from redquake_reference.engine.sorted_set import SortedSet
from redquake_reference.engine.strtod import c_string, saturating_double
from redquake_reference.engine.table import GROWS, READS, TWO_KEYS, WRITES, Group
from redquake_reference.wire import Error, Reply

command = Group("sorted-set")

BY_RANK, BY_SCORE, BY_NAME = b"BYRANK", b"BYSCORE", b"BYLEX"

# One end of a range, as the number of a set's members that lie below it.
Bound = Callable[[SortedSet], int]


def _score_bound(ctx: Context, word: bytes, *, upper: bool) -> Bound:
    exclusive = word.startswith(b"(")
    score = saturating_double(ctx, word.removeprefix(b"("), "ERR min or max is not a float")
    return lambda zset: zset.count_below(score, or_equal=upper != exclusive)


def _name_bound(word: bytes, *, upper: bool) -> Bound:
    if c_string(word) == b"-":
        return lambda zset: 0
    if c_string(word) == b"+":
        return len
    if not word.startswith((b"(", b"[")):
        raise Error("ERR min or max not valid string range item")
    exclusive = word.startswith(b"(")
    return lambda zset: zset.count_before(word[1:], or_equal=upper != exclusive)


def _counts_back(ctx: Context) -> bool:
    """It depends on the set's encoding, so a reply that is not empty is the only sign."""
    return ctx.has(BugQuirk.NEGATIVE_OFFSET_COUNTS_BACK) and ctx.chooser.choose(False, bool)


@dataclass
class Query:
    by: bytes
    reverse: bool = False
    with_scores: bool = False
    offset: int = 0
    count: int = -1

    @classmethod
    def named(cls, name: str) -> "Query":
        """What a command's name says, as in ZREVRANGEBYLEX."""
        by = (
            BY_NAME if "LEX" in name else BY_SCORE if name.endswith(("SCORE", "COUNT")) else BY_RANK
        )
        return cls(by, reverse="REV" in name)

    @classmethod
    def parse(cls, name: str, words: Sequence[bytes]) -> "Query":
        query = cls.named(name)
        general = name in ("ZRANGE", "ZRANGESTORE")
        options = Options(words)
        for option in options:
            if option == b"WITHSCORES" and name != "ZRANGESTORE":
                query.with_scores = True
            elif option == b"LIMIT" and options.left >= 2:
                query.offset, query.count = integer(options.value()), integer(options.value())
            elif option == b"REV" and general and not query.reverse:
                query.reverse = True
            elif option in (BY_SCORE, BY_NAME) and general and query.by == BY_RANK:
                query.by = option
            else:
                raise Error(errors.SYNTAX)
        if query.by == BY_RANK and query.count != -1:
            raise Error(
                f"{errors.SYNTAX}, LIMIT is only supported in combination with either BYSCORE or "
                "BYLEX"
            )
        if query.by == BY_NAME and query.with_scores:
            raise Error(f"{errors.SYNTAX}, WITHSCORES not supported in combination with BYLEX")
        return query

    def select(
        self, ctx: Context, key: bytes, start: bytes, stop: bytes
    ) -> tuple[SortedSet, range]:
        """The set, and the ranks from `start` to `stop` in the order of the reply."""
        step = -1 if self.reverse else 1
        if self.by == BY_RANK:
            indexes = integer(start), integer(stop)
            zset = read_scored(ctx, key)
            span = index_range(*indexes, len(zset))
            return zset, range(len(zset))[::step][span.start : span.stop]
        bound = partial(_score_bound, ctx) if self.by == BY_SCORE else _name_bound
        low, high = (start, stop)[::step]
        lower, upper = bound(low, upper=False), bound(high, upper=True)
        zset = read_scored(ctx, key)
        if self.by == BY_NAME and zset.has_mixed_scores():
            ctx.unspecified()
        return zset, self._limited(ctx, range(lower(zset), upper(zset))[::step])

    def _limited(self, ctx: Context, ranks: range) -> range:
        if self.offset < 0 and not _counts_back(ctx):
            return range(0)
        return ranks[self.offset :][: self.count if self.count >= 0 else None]


@command("ZRANGE", -4, READS, since="1.2.0")
@command("ZREVRANGE", -4, READS, since="1.2.0")
@command("ZRANGEBYSCORE", -4, READS, since="1.0.5")
@command("ZREVRANGEBYSCORE", -4, READS, since="2.2.0")
@command("ZRANGEBYLEX", -4, READS, since="2.8.9")
@command("ZREVRANGEBYLEX", -4, READS, since="2.8.9")
def zrange(ctx: Context, key: bytes, start: bytes, stop: bytes, *words: bytes) -> Reply:
    query = Query.parse(ctx.command.name, words)
    if (query.by, query.reverse, start, stop) == (BY_RANK, False, b"0", b"-1"):
        return list_whole(ctx, read_sorted_set(ctx, key), with_scores=query.with_scores)
    zset, ranks = query.select(ctx, key, start, stop)
    return list_entries(zset.entries(ranks), with_scores=query.with_scores)


@command("ZRANGESTORE", -5, GROWS, TWO_KEYS, since="6.2.0")
def zrangestore(
    ctx: Context, destination: bytes, source: bytes, start: bytes, stop: bytes, *words: bytes
) -> int:
    zset, ranks = Query.parse(ctx.command.name, words).select(ctx, source, start, stop)
    ctx.store(destination, SortedSet(zset.entries(ranks)))
    return len(ranks)


@command("ZCOUNT", 4, READS, since="2.0.0")
@command("ZLEXCOUNT", 4, READS, since="2.8.9")
def zcount(ctx: Context, key: bytes, low: bytes, high: bytes) -> int:
    _, ranks = Query.named(ctx.command.name).select(ctx, key, low, high)
    return len(ranks)


@command("ZREMRANGEBYRANK", 4, WRITES, since="2.0.0")
@command("ZREMRANGEBYSCORE", 4, WRITES, since="1.2.0")
@command("ZREMRANGEBYLEX", 4, WRITES, since="2.8.9")
def zremrange(ctx: Context, key: bytes, low: bytes, high: bytes) -> int:
    zset, ranks = Query.named(ctx.command.name).select(ctx, key, low, high)
    members = [member for member, _ in zset.entries(ranks)]
    return remove_members(ctx, key, zset, members, ctx.command.name.lower().encode())
