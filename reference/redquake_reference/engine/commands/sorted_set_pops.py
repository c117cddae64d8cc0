from redquake_reference.engine import errors
from redquake_reference.engine.arguments import integer, timeout_ms
from redquake_reference.engine.client import Wait
from redquake_reference.engine.context import Context
from redquake_reference.engine.members import remove_members
from redquake_reference.engine.multi_pop import MultiPop
from redquake_reference.engine.scores import read_scored
from redquake_reference.engine.sorted_set import SortedSet
from redquake_reference.engine.table import BLOCKS, WRITES, CountedKeys, Flag, Group, KeyRange
from redquake_reference.wire import Error, Pairs, Reply

command = Group("sorted-set")

MIN, MAX = b"MIN", b"MAX"


def _named_end(ctx: Context) -> bytes:
    return MIN if ctx.command.name.endswith("MIN") else MAX


def _pop(ctx: Context, key: bytes, end: bytes, count: int) -> list[list[Reply]]:
    zset = read_scored(ctx, key)
    ranks = range(len(zset))[:: 1 if end == MIN else -1]
    entries = list(zset.entries(ranks[:count]))
    remove_members(ctx, key, zset, [member for member, _ in entries], b"zpop" + end.lower())
    return [[member, score] for member, score in entries]


@command("ZPOPMIN", -2, WRITES, since="5.0.0")
@command("ZPOPMAX", -2, WRITES, since="5.0.0")
def zpop(ctx: Context, key: bytes, *counts: bytes) -> Reply:
    if len(counts) > 1:
        raise Error(errors.SYNTAX)
    count = integer(counts[0], low=0, error=errors.NOT_POSITIVE) if counts else 1
    entries = _pop(ctx, key, _named_end(ctx), count)
    return Pairs(entries) if counts else next(iter(entries), [])


@command("BZPOPMIN", -3, WRITES | BLOCKS | {Flag.NO_SCRIPT}, KeyRange(1, -2), since="5.0.0")
@command("BZPOPMAX", -3, WRITES | BLOCKS | {Flag.NO_SCRIPT}, KeyRange(1, -2), since="5.0.0")
def bzpop(ctx: Context, *words: bytes) -> Reply | Wait:
    *keys, seconds = words
    wait_ms = timeout_ms(seconds, ctx.now_ms)
    for key in keys:
        if entries := _pop(ctx, key, _named_end(ctx), 1):
            return [key, *entries[0]]
    name = ctx.command.name.encode()
    return Wait(keys, SortedSet, wait_ms, lambda key: (name, key, b"0"))


_MULTI_POP = MultiPop(b"ZMPOP", SortedSet, (MIN, MAX), _pop)


@command("ZMPOP", -4, WRITES, CountedKeys(1), since="7.0.0")
def zmpop(ctx: Context, *words: bytes) -> Reply:
    return _MULTI_POP.now(ctx, words)


@command("BZMPOP", -5, WRITES | BLOCKS, CountedKeys(2), since="7.0.0")
def bzmpop(ctx: Context, seconds: bytes, *words: bytes) -> Reply | Wait:
    return _MULTI_POP.within(ctx, seconds, words)
