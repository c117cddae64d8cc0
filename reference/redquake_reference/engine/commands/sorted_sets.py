"""Sorted sets, a member at a time. Ranges, pops and set operations have their own modules."""

import math
from itertools import takewhile

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import one_of, pairs
from redquake_reference.engine.context import Context
from redquake_reference.engine.members import pick, remove_members, scan_members
from redquake_reference.engine.scores import read_scored, read_sorted_set
from redquake_reference.engine.sorted_set import SortedSet
from redquake_reference.engine.strtod import exact_double
from redquake_reference.engine.table import GROWS, READS, WRITES, Group
from redquake_reference.engine.tolerance import near
from redquake_reference.wire import NULL_ARRAY, Error, Reply

command = Group("sorted-set")

_WITHOUT_WITHSCORE = {"7.0 to 7.2": {"arity": 3}}
_ZADD_FLAGS = (b"NX", b"XX", b"GT", b"LT", b"CH", b"INCR")


def _score(zset: SortedSet, member: bytes) -> Reply:
    score = zset.scores.get(member)
    return near(score, *zset.estimate(member)) if member in zset.margins else score


@command("ZADD", -4, GROWS, since="1.2.0")
def zadd(ctx: Context, key: bytes, *words: bytes) -> Reply:
    leading = list(takewhile(_ZADD_FLAGS.__contains__, map(bytes.upper, words)))
    flags, words = set(leading), words[len(leading) :]
    _check_zadd(flags, len(words))
    entries = [(member, exact_double(ctx, score)) for score, member in pairs(words)]
    zset = read_sorted_set(ctx, key)
    if any(member in zset.margins for member, _ in entries):
        ctx.unspecified()
    size_before, written, score = len(zset), 0, None
    for member, given in entries:
        old = zset.scores.get(member)
        score = _new_score(flags, old, given)
        if score is not None and score != old:
            zset = ctx.open(key, SortedSet)
            zset.put(member, score)
            written += 1
    if written:
        ctx.changed(key, b"zincr" if b"INCR" in flags else b"zadd")
    if b"INCR" in flags:
        return score
    return written if b"CH" in flags else len(zset) - size_before


def _check_zadd(flags: set[bytes], word_count: int) -> None:
    if word_count % 2 or not word_count:
        raise Error(errors.SYNTAX)
    if flags >= {b"NX", b"XX"}:
        raise Error("ERR XX and NX options at the same time are not compatible")
    if len(flags & {b"NX", b"GT", b"LT"}) > 1:
        raise Error("ERR GT, LT, and/or NX options at the same time are not compatible")
    if b"INCR" in flags and word_count > 2:
        raise Error("ERR INCR option supports a single increment-element pair")


def _new_score(flags: set[bytes], old: float | None, given: float) -> float | None:
    """None where the flags forbid the write."""
    if old is None:
        return None if b"XX" in flags else given
    if b"NX" in flags:
        return None
    score = old + given if b"INCR" in flags else given
    if math.isnan(score):
        raise Error("ERR resulting score is not a number (NaN)")
    if (b"GT" in flags and score <= old) or (b"LT" in flags and score >= old):
        return None
    return score


@command("ZINCRBY", 4, GROWS, since="1.2.0")
def zincrby(ctx: Context, key: bytes, amount: bytes, member: bytes) -> Reply:
    return zadd(ctx, key, b"INCR", amount, member)


@command("ZREM", -3, WRITES, since="1.2.0")
def zrem(ctx: Context, key: bytes, *members: bytes) -> int:
    return remove_members(ctx, key, read_sorted_set(ctx, key), members, b"zrem")


@command("ZCARD", 2, READS, since="1.2.0")
def zcard(ctx: Context, key: bytes) -> int:
    return len(read_sorted_set(ctx, key))


@command("ZSCORE", 3, READS, since="1.2.0")
def zscore(ctx: Context, key: bytes, member: bytes) -> Reply:
    return _score(read_sorted_set(ctx, key), member)


@command("ZMSCORE", -3, READS, since="6.2.0")
def zmscore(ctx: Context, key: bytes, *members: bytes) -> Reply:
    zset = read_sorted_set(ctx, key)
    return [_score(zset, member) for member in members]


@command("ZRANK", -3, READS, since="2.0.0", differs=_WITHOUT_WITHSCORE)
@command("ZREVRANK", -3, READS, since="2.0.0", differs=_WITHOUT_WITHSCORE)
def zrank(ctx: Context, key: bytes, member: bytes, *words: bytes) -> Reply:
    if len(words) > 1:
        raise errors.wrong_arity(ctx.command.name)
    with_score = bool(words and one_of(words[0], b"WITHSCORE"))
    zset = read_scored(ctx, key)
    if member not in zset:
        return NULL_ARRAY if with_score else None
    rank = zset.rank(member)
    rank = len(zset) - 1 - rank if "REV" in ctx.command.name else rank
    return [rank, _score(zset, member)] if with_score else rank


@command("ZRANDMEMBER", -2, READS, since="6.2.0")
def zrandmember(ctx: Context, key: bytes, *words: bytes) -> Reply:
    return pick(ctx, lambda: read_sorted_set(ctx, key), words, b"WITHSCORES", _score)


@command("ZSCAN", -3, READS, since="2.8.0")
def zscan(ctx: Context, key: bytes, *words: bytes) -> Reply:
    def score_as_text(zset: SortedSet, member: bytes) -> Reply:
        return near(ctx.engine.profile.double_format(zset.scores[member]), *zset.estimate(member))

    return scan_members(ctx, key, SortedSet, words, score_as_text)
