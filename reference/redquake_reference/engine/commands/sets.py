from collections.abc import Iterable, Sequence
from itertools import chain, islice

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import INT64_MAX, Options, integer
from redquake_reference.engine.context import Context
from redquake_reference.engine.members import (
    difference,
    intersection,
    pick_many,
    pick_one,
    remove_members,
    scan_members,
)
from redquake_reference.engine.set import Set
from redquake_reference.engine.table import (
    ALL_KEYS,
    GROWS,
    READS,
    TWO_KEYS,
    WRITES,
    CountedKeys,
    Group,
)
from redquake_reference.wire import Error, Members, Reply

command = Group("set")


def _read(ctx: Context, key: bytes) -> Set:
    return ctx.read(key, Set) or Set()


@command("SADD", -3, GROWS, since="1.0.0")
def sadd(ctx: Context, key: bytes, *members: bytes) -> int:
    added = sum(map(ctx.open(key, Set).add, members))
    if added:
        ctx.changed(key, b"sadd")
    return added


@command("SREM", -3, WRITES, since="1.0.0")
def srem(ctx: Context, key: bytes, *members: bytes) -> int:
    return remove_members(ctx, key, _read(ctx, key), members, b"srem")


@command("SMOVE", 4, WRITES, TWO_KEYS, since="1.0.0")
def smove(ctx: Context, source: bytes, destination: bytes, member: bytes) -> int:
    members = _read(ctx, source)
    if members:
        ctx.read(destination, Set)
    if member not in members:
        return 0
    if source != destination:
        srem(ctx, source, member)
        sadd(ctx, destination, member)
    return 1


@command("SCARD", 2, READS, since="1.0.0")
def scard(ctx: Context, key: bytes) -> int:
    return len(_read(ctx, key))


@command("SISMEMBER", 3, READS, since="1.0.0")
def sismember(ctx: Context, key: bytes, member: bytes) -> int:
    return int(member in _read(ctx, key))


@command("SMISMEMBER", -3, READS, since="6.2.0")
def smismember(ctx: Context, key: bytes, *members: bytes) -> Reply:
    return [sismember(ctx, key, member) for member in members]


@command("SMEMBERS", 2, READS, since="1.0.0")
def smembers(ctx: Context, key: bytes) -> Reply:
    return Members(_read(ctx, key))


@command("SRANDMEMBER", -2, READS, since="1.0.0")
def srandmember(ctx: Context, key: bytes, *counts: bytes) -> Reply:
    if len(counts) > 1:
        raise Error(errors.SYNTAX)
    if not counts:
        return pick_one(ctx, _read(ctx, key))
    count = integer(counts[0], low=-INT64_MAX)
    return pick_many(ctx, _read(ctx, key), count)


@command("SPOP", -2, WRITES, since="1.0.0")
def spop(ctx: Context, key: bytes, *counts: bytes) -> Reply:
    if len(counts) > 1:
        raise Error(errors.SYNTAX)
    if counts:
        count = integer(counts[0], low=0, error=errors.NOT_POSITIVE)
        picked = pick_many(ctx, _read(ctx, key), count)
    elif (member := pick_one(ctx, _read(ctx, key))) is not None:
        picked = [member]
    else:
        return None
    remove_members(ctx, key, _read(ctx, key), picked, b"spop")
    ctx.effect = (b"SREM", key, *picked)
    return Members(picked) if counts else picked[0]


@command("SSCAN", -3, READS, since="2.8.0")
def sscan(ctx: Context, key: bytes, *words: bytes) -> Reply:
    return scan_members(ctx, key, Set, words)


def _combine(ctx: Context, keys: Sequence[bytes]) -> Iterable[bytes]:
    """The members that the operation in the command's name gives."""
    sets = [_read(ctx, key) for key in keys]
    if "UNION" in ctx.command.name:
        return dict.fromkeys(chain.from_iterable(sets))
    return intersection(sets) if "INTER" in ctx.command.name else difference(sets)


@command("SUNION", -2, READS, ALL_KEYS, since="1.0.0")
@command("SINTER", -2, READS, ALL_KEYS, since="1.0.0")
@command("SDIFF", -2, READS, ALL_KEYS, since="1.0.0")
def combine(ctx: Context, *keys: bytes) -> Reply:
    return Members(_combine(ctx, keys))


@command("SUNIONSTORE", -3, GROWS, ALL_KEYS, since="1.0.0")
@command("SINTERSTORE", -3, GROWS, ALL_KEYS, since="1.0.0")
@command("SDIFFSTORE", -3, GROWS, ALL_KEYS, since="1.0.0")
def combine_and_store(ctx: Context, destination: bytes, *keys: bytes) -> int:
    members = Set(_combine(ctx, keys))
    ctx.store(destination, members)
    return len(members)


@command("SINTERCARD", -3, READS, CountedKeys(1), since="7.0.0")
def sintercard(ctx: Context, key_count_word: bytes, *words: bytes) -> int:
    key_count = integer(key_count_word, low=1, error="ERR numkeys should be greater than 0")
    if key_count > len(words):
        raise Error("ERR Number of keys can't be greater than number of args")
    limit = 0
    options = Options(words[key_count:])
    for option in options:
        if option != b"LIMIT":
            raise Error(errors.SYNTAX)
        limit = integer(options.value(), low=0, error="ERR LIMIT can't be negative")
    return sum(1 for _ in islice(_combine(ctx, words[:key_count]), limit or None))
