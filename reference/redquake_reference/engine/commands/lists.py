from collections.abc import Sequence
from itertools import islice

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import (
    INT64_MIN,
    Options,
    index_range,
    integer,
    one_of,
    timeout_ms,
)
from redquake_reference.engine.client import Wait
from redquake_reference.engine.context import Context
from redquake_reference.engine.multi_pop import MultiPop
from redquake_reference.engine.quirks.bugs import BugQuirk
from redquake_reference.engine.quirks.data import DataQuirk
from redquake_reference.engine.table import (
    BLOCKS,
    GROWS,
    NO_SCRIPT,
    READS,
    TWO_KEYS,
    WRITES,
    CountedKeys,
    Group,
    KeyRange,
)
from redquake_reference.engine.values import List
from redquake_reference.wire import NULL_ARRAY, OK, Error, Reply

command = Group("list")

LEFT, RIGHT = b"LEFT", b"RIGHT"
_POP_EVENTS = {LEFT: b"lpop", RIGHT: b"rpop"}


def _named_end(ctx: Context) -> bytes:
    """The end that the L or R in the command's name stands for."""
    return LEFT if ctx.command.name.removeprefix("B").startswith("L") else RIGHT


def _push(ctx: Context, key: bytes, end: bytes, items: Sequence[bytes]) -> int:
    values = ctx.open(key, List)
    (values.extendleft if end == LEFT else values.extend)(items)
    ctx.changed(key, b"lpush" if end == LEFT else b"rpush")
    return len(values)


def _pop(ctx: Context, key: bytes, end: bytes, count: int) -> list[bytes]:
    values = ctx.read(key, List) or List()
    take = values.popleft if end == LEFT else values.pop
    items = [take() for _ in range(min(count, len(values)))]
    if items:
        ctx.changed(key, _POP_EVENTS[end])
    return items


@command("LPUSH", -3, GROWS, since="1.0.0")
@command("RPUSH", -3, GROWS, since="1.0.0")
def push(ctx: Context, key: bytes, *items: bytes) -> int:
    return _push(ctx, key, _named_end(ctx), items)


@command("LPUSHX", -3, GROWS, since="2.2.0")
@command("RPUSHX", -3, GROWS, since="2.2.0")
def pushx(ctx: Context, key: bytes, *items: bytes) -> int:
    return push(ctx, key, *items) if ctx.read(key, List) else 0


@command("LPOP", -2, WRITES, since="1.0.0")
@command("RPOP", -2, WRITES, since="1.0.0")
def pop(ctx: Context, key: bytes, *counts: bytes) -> Reply:
    if len(counts) > 1:
        raise errors.wrong_arity(ctx.command.name)
    count = integer(counts[0], low=0, error=errors.NOT_POSITIVE) if counts else 1
    if ctx.read(key, List) is None:
        return NULL_ARRAY if counts else None
    items = _pop(ctx, key, _named_end(ctx), count)
    return items if counts else items[0]


@command("BLPOP", -3, WRITES | BLOCKS | NO_SCRIPT, KeyRange(1, -2), since="2.0.0")
@command("BRPOP", -3, WRITES | BLOCKS | NO_SCRIPT, KeyRange(1, -2), since="2.0.0")
def blocking_pop(ctx: Context, *words: bytes) -> Reply | Wait:
    *keys, seconds = words
    wait_ms = timeout_ms(seconds, ctx.now_ms)
    for key in keys:
        if items := _pop(ctx, key, _named_end(ctx), 1):
            return [key, *items]
    name = ctx.command.name.encode()
    return Wait(keys, List, wait_ms, lambda key: (name, key, b"0"))


_MULTI_POP = MultiPop(b"LMPOP", List, (LEFT, RIGHT), _pop)


@command("LMPOP", -4, WRITES, CountedKeys(1), since="7.0.0")
def lmpop(ctx: Context, *words: bytes) -> Reply:
    return _MULTI_POP.now(ctx, words)


@command("BLMPOP", -5, WRITES | BLOCKS, CountedKeys(2), since="7.0.0")
def blmpop(ctx: Context, seconds: bytes, *words: bytes) -> Reply | Wait:
    return _MULTI_POP.within(ctx, seconds, words)


@command("LMOVE", 5, GROWS, TWO_KEYS, since="6.2.0")
def lmove(ctx: Context, source: bytes, destination: bytes, *ends: bytes) -> bytes | None:
    from_end, to_end = (one_of(end, LEFT, RIGHT) for end in ends)
    values = ctx.read(source, List)
    if values is None:
        return None
    ctx.read(destination, List)
    item = values.popleft() if from_end == LEFT else values.pop()
    # The push comes first, so that a list of one item keeps its deadline when it is rotated.
    _push(ctx, destination, to_end, [item])
    ctx.changed(source, _POP_EVENTS[from_end])
    return item


@command("RPOPLPUSH", 3, GROWS, TWO_KEYS, since="1.2.0")
def rpoplpush(ctx: Context, source: bytes, destination: bytes) -> Reply:
    return lmove(ctx, source, destination, RIGHT, LEFT)


@command("BLMOVE", 6, GROWS | BLOCKS | NO_SCRIPT, TWO_KEYS, since="6.2.0")
def blmove(ctx: Context, source: bytes, destination: bytes, *words: bytes) -> Reply | Wait:
    ends = [one_of(end, LEFT, RIGHT) for end in words[:2]]
    wait_ms = timeout_ms(words[2], ctx.now_ms)
    if (item := lmove(ctx, source, destination, *ends)) is not None:
        return item
    return Wait([source], List, wait_ms, lambda key: (b"LMOVE", key, destination, *ends), None)


@command("BRPOPLPUSH", 4, GROWS | BLOCKS | NO_SCRIPT, TWO_KEYS, since="2.2.0")
def brpoplpush(ctx: Context, source: bytes, destination: bytes, seconds: bytes) -> Reply | Wait:
    return blmove(ctx, source, destination, RIGHT, LEFT, seconds)


@command("LLEN", 2, READS, since="1.0.0")
def llen(ctx: Context, key: bytes) -> int:
    return len(ctx.read(key, List) or ())


@command("LINDEX", 3, READS, since="1.0.0")
def lindex(ctx: Context, key: bytes, index_word: bytes) -> Reply:
    values = ctx.read(key, List)
    if values is None:
        return None
    index = integer(index_word)
    return values[index] if -len(values) <= index < len(values) else None


@command("LSET", 4, GROWS, since="1.0.0")
def lset(ctx: Context, key: bytes, index_word: bytes, item: bytes) -> Reply:
    values = ctx.read(key, List)
    if values is None:
        raise Error(errors.NO_SUCH_KEY)
    index = integer(index_word)
    if not -(2**31) <= index < 2**31 and ctx.has(BugQuirk.LSET_WRAPS_HUGE_INDEX):
        ctx.unspecified()
    if not -len(values) <= index < len(values):
        raise Error("ERR index out of range")
    values[index] = item
    ctx.changed(key, b"lset")
    return OK


@command("LRANGE", 4, READS, since="1.0.0")
def lrange(ctx: Context, key: bytes, start: bytes, stop: bytes) -> Reply:
    bounds = integer(start), integer(stop)
    values = ctx.read(key, List) or List()
    span = index_range(*bounds, len(values))
    if span.start <= len(values) - span.stop:
        return list(islice(values, span.start, span.stop))
    return list(islice(reversed(values), len(values) - span.stop, len(values) - span.start))[::-1]


@command("LTRIM", 4, WRITES, since="1.0.0")
def ltrim(ctx: Context, key: bytes, start: bytes, stop: bytes) -> Reply:
    bounds = integer(start), integer(stop)
    if values := ctx.read(key, List):
        span = index_range(*bounds, len(values))
        if len(span) == len(values) and ctx.has(DataQuirk.NOOP_LTRIM_KEEPS_WATCH):
            ctx.db.notify(key, b"ltrim")
            return OK
        for _ in range(len(values) - span.stop):
            values.pop()
        for _ in range(span.start):
            values.popleft()
        ctx.changed(key, b"ltrim")
    return OK


@command("LINSERT", 5, GROWS, since="2.2.0")
def linsert(ctx: Context, key: bytes, side: bytes, pivot: bytes, item: bytes) -> int:
    after = one_of(side, b"BEFORE", b"AFTER") == b"AFTER"
    values = ctx.read(key, List)
    if values is None:
        return 0
    if pivot not in values:
        return -1
    values.insert(values.index(pivot) + after, item)
    ctx.changed(key, b"linsert")
    return len(values)


@command("LREM", 4, WRITES, since="1.0.0")
def lrem(ctx: Context, key: bytes, count_word: bytes, item: bytes) -> int:
    count = integer(count_word)
    if count == INT64_MIN and ctx.has(DataQuirk.LREM_REFUSES_LOWEST_COUNT):
        raise Error("ERR value is out of range")
    values = ctx.read(key, List) or List()
    doomed = set(_positions(values, item, from_tail=count < 0)[: abs(count) or None])
    if doomed:
        kept = [value for index, value in enumerate(values) if index not in doomed]
        values.clear()
        values.extend(kept)
        ctx.changed(key, b"lrem")
    return len(doomed)


@command("LPOS", -3, READS, since="6.0.6")
def lpos(ctx: Context, key: bytes, item: bytes, *words: bytes) -> Reply:
    rank, count, max_length = 1, None, 0
    options = Options(words)
    for option in options:
        if option == b"RANK":
            rank = integer(options.value())
            if rank == INT64_MIN:
                raise errors.Unspecified("ERR value is out of range")
            if rank == 0:
                raise Error(
                    "ERR RANK can't be zero: use 1 to start from the first match, 2 from the "
                    "second ... or use negative to start from the end of the list"
                )
        elif option == b"COUNT":
            count = integer(options.value(), low=0, error="ERR COUNT can't be negative")
        elif option == b"MAXLEN":
            max_length = integer(options.value(), low=0, error="ERR MAXLEN can't be negative")
        else:
            raise Error(errors.SYNTAX)
    values = ctx.read(key, List) or List()
    found = _positions(values, item, from_tail=rank < 0, within=max_length)[abs(rank) - 1 :]
    if count is None:
        return found[0] if found else None
    return found[: count or None]


def _positions(values: List, item: bytes, *, from_tail: bool, within: int = 0) -> list[int]:
    indexes = range(len(values))
    walk = zip(indexes[::-1], reversed(values), strict=True) if from_tail else enumerate(values)
    return [index for index, value in islice(walk, within or None) if value == item]
