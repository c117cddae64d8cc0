"""The Bloom filter commands of RedisBloom."""

from collections.abc import Callable
from operator import itemgetter

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import Options, double, integer
from redquake_reference.engine.bloom import MAX_CAPACITY, MAX_EXPANSION, BloomFilter
from redquake_reference.engine.context import Context
from redquake_reference.engine.table import GROWS, READS, Group
from redquake_reference.wire import OK, Error, Loose, Plain, Reply

command = Group("bloom")

_DEFAULT_ERROR_RATE = 0.01
_DEFAULT_CAPACITY = 100
_DEFAULT_EXPANSION = 2


@command("BF.RESERVE", -4, GROWS, since="1.0.0")
def reserve(
    ctx: Context, key: bytes, rate_word: bytes, capacity_word: bytes, *words: bytes
) -> Reply:
    if not 0 < (error_rate := double(rate_word, "ERR bad error rate")) < 1:
        raise Error("ERR error rate must be in the range (0.000000, 1.000000)")
    if not 1 <= (capacity := integer(capacity_word, error="ERR bad capacity")) <= MAX_CAPACITY:
        raise Error(f"ERR capacity must be in the range [1, {MAX_CAPACITY}]")
    expansion = _parse_expansion(Options(words))
    if ctx.read(key, BloomFilter):
        raise Error("ERR item exists")
    ctx.store(key, BloomFilter.reserve(error_rate, capacity, expansion))
    return OK


def _parse_expansion(options: Options) -> int:
    """0 is the same as NONSCALING."""
    expansion, scales = None, True
    for option in options:
        if option == b"NONSCALING":
            scales = False
        elif option == b"EXPANSION":
            expansion = integer(options.value(), error="ERR bad expansion")
        else:
            raise Error(errors.SYNTAX)
    if expansion is None:
        return _DEFAULT_EXPANSION if scales else 0
    if expansion and not scales:
        raise Error("ERR nonscaling filters cannot expand")
    if not 0 <= expansion <= MAX_EXPANSION:
        raise Error(f"ERR expansion must be in the range [0, {MAX_EXPANSION}]")
    return expansion


@command("BF.ADD", 3, GROWS, since="1.0.0")
def add(ctx: Context, key: bytes, item: bytes) -> Reply:
    return _add(ctx, key, _open(ctx, key), item, lambda seen: seen)


@command("BF.MADD", -3, GROWS, since="1.0.0")
def madd(ctx: Context, key: bytes, *items: bytes) -> Reply:
    bloom = _open(ctx, key)
    replies: list[Reply] = []
    for index, item in enumerate(items):
        try:
            replies.append(_add(ctx, key, bloom, item, itemgetter(index)))
        except Error as full:
            if index + 1 < len(items):
                ctx.unspecified()  # RedisBloom's reply ends here, and other servers' go on
            return [*replies, full]
    return replies


def _open(ctx: Context, key: bytes) -> BloomFilter:
    bloom = ctx.read(key, BloomFilter)
    if bloom is None:
        bloom = BloomFilter.reserve(_DEFAULT_ERROR_RATE, _DEFAULT_CAPACITY, _DEFAULT_EXPANSION)
        ctx.store(key, bloom, b"bf.reserve")
    return bloom


def _add(
    ctx: Context, key: bytes, bloom: BloomFilter, item: bytes, part: Callable[[Plain], Plain]
) -> bool:
    """`part` finds this item's answer in another server's reply, whose false positives differ."""
    is_new = not bloom.may_hold(item)
    if not bloom.is_empty and not bloom.surely_holds(item):
        is_new = ctx.chooser.choose(is_new, lambda seen: part(seen) != 0)
    if is_new:
        bloom.add(item)
        ctx.changed(key, b"bf.add")
    return is_new


@command("BF.EXISTS", 3, READS, since="1.0.0")
def exists(ctx: Context, key: bytes, item: bytes) -> Reply:
    return mexists(ctx, key, item)[0]


@command("BF.MEXISTS", -3, READS, since="1.0.0")
def mexists(ctx: Context, key: bytes, *items: bytes) -> list[Reply]:
    if not isinstance(ctx.db.get(key), BloomFilter | None):
        ctx.unspecified()  # RedisBloom documents an error for another type, but answers 0
    bloom = ctx.read(key, BloomFilter)
    if bloom is None or bloom.is_empty:
        return [False] * len(items)
    return [
        bloom.surely_holds(item) or Loose(bloom.may_hold(item), lambda seen: seen in (0, 1))
        for item in items
    ]
