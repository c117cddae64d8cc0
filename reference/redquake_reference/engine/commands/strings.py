from collections.abc import Sequence

from redquake_reference.engine import errors, long_double
from redquake_reference.engine.arguments import INT64_MAX, INT64_MIN, Options, integer, pairs
from redquake_reference.engine.context import Context
from redquake_reference.engine.deadlines import UNITS, expire_at, parse_deadline_ms
from redquake_reference.engine.quirks.data import DataQuirk
from redquake_reference.engine.table import ALL_KEYS, GROWS, READS, WRITES, Group, KeyRange
from redquake_reference.engine.values import Structure
from redquake_reference.wire import OK, Error, Reply
from redquake_reference.wire.request_parser import MAX_BULK_BYTES

command = Group("string")

_EVERY_OTHER_KEY = KeyRange(1, -1, 2)


@command("GET", 2, READS, since="1.0.0")
def get(ctx: Context, key: bytes) -> bytes | None:
    value = ctx.string(key)
    if type(value) is bytearray:  # so that replies share it, however often they name this key
        value = ctx.db.values[key] = bytes(value)
    return None if value is None else bytes(value)


@command("SET", -3, GROWS, since="1.0.0")
def set_(ctx: Context, key: bytes, value: bytes, *words: bytes) -> Reply:
    if not words:
        ctx.db.put(key, value)
        return OK
    flags, lifetime, amount = _parse_options(words, (b"NX", b"XX", b"GET"), b"KEEPTTL")
    if b"NX" in flags and b"XX" in flags:
        raise Error(errors.SYNTAX)
    deadline_ms = None
    if lifetime in UNITS:
        deadline_ms = parse_deadline_ms(ctx, lifetime, amount, positive=True)
    old = get(ctx, key) if b"GET" in flags else None
    if (b"XX" if ctx.db.get(key) is None else b"NX") in flags:
        return old
    if lifetime == b"KEEPTTL":
        ctx.db.put(key, value, ctx.db.deadlines_ms.get(key))
    elif deadline_ms and deadline_ms <= ctx.now_ms and ctx.has(DataQuirk.SET_IN_THE_PAST_DELETES):
        ctx.db.delete(key)
    else:
        ctx.db.put(key, value, deadline_ms)
    return old if b"GET" in flags else OK


@command("GETEX", -2, WRITES, since="6.2.0")
def getex(ctx: Context, key: bytes, *words: bytes) -> Reply:
    _, lifetime, amount = _parse_options(words, (), b"PERSIST")
    value = get(ctx, key)
    if value is None:
        return None
    if lifetime in UNITS:
        expire_at(ctx, key, parse_deadline_ms(ctx, lifetime, amount, positive=True))
    elif lifetime and key in ctx.db.deadlines_ms:
        ctx.db.set_deadline(key, None)
    return value


def _parse_options(
    words: Sequence[bytes], known_flags: Sequence[bytes], bare_lifetime: bytes
) -> tuple[set[bytes], bytes, bytes]:
    """The flags, the one option that is about the key's lifetime, and that option's amount."""
    flags = set()
    lifetime = amount = b""
    options = Options(words)
    for option in options:
        if option in known_flags:
            flags.add(option)
        elif option in (*UNITS, bare_lifetime) and lifetime in (b"", option):
            lifetime = option
            amount = options.value() if option in UNITS else b""
        else:
            raise Error(errors.SYNTAX)
    return flags, lifetime, amount


@command("SETNX", 3, GROWS, since="1.0.0")
def setnx(ctx: Context, key: bytes, value: bytes) -> int:
    return msetnx(ctx, key, value)


@command("SETEX", 4, GROWS, since="2.0.0")
def setex(ctx: Context, key: bytes, seconds: bytes, value: bytes) -> Reply:
    return set_(ctx, key, value, b"EX", seconds)


@command("PSETEX", 4, GROWS, since="2.6.0")
def psetex(ctx: Context, key: bytes, milliseconds: bytes, value: bytes) -> Reply:
    return set_(ctx, key, value, b"PX", milliseconds)


@command("GETSET", 3, GROWS, since="1.0.0")
def getset(ctx: Context, key: bytes, value: bytes) -> Reply:
    return set_(ctx, key, value, b"GET")


@command("GETDEL", 2, WRITES, since="6.2.0")
def getdel(ctx: Context, key: bytes) -> Reply:
    value = get(ctx, key)
    ctx.db.delete(key)
    return value


@command("MGET", -2, READS, ALL_KEYS, since="1.0.0")
def mget(ctx: Context, *keys: bytes) -> Reply:
    return [None if isinstance(ctx.db.get(key), Structure) else get(ctx, key) for key in keys]


@command("MSET", -3, GROWS, _EVERY_OTHER_KEY, since="1.0.1")
def mset(ctx: Context, *words: bytes) -> Reply:
    if len(words) % 2:
        raise errors.wrong_arity(ctx.command.name)
    for key, value in pairs(words):
        ctx.db.put(key, value)
    return OK


@command("MSETNX", -3, GROWS, _EVERY_OTHER_KEY, since="1.0.1")
def msetnx(ctx: Context, *words: bytes) -> int:
    if len(words) % 2 == 0 and any(ctx.db.get(key) is not None for key in words[::2]):
        return 0
    mset(ctx, *words)
    return 1


@command("STRLEN", 2, READS, since="2.2.0")
def strlen(ctx: Context, key: bytes) -> int:
    return len(ctx.string(key) or b"")


@command("APPEND", 3, GROWS, since="2.0.0")
def append(ctx: Context, key: bytes, tail: bytes) -> int:
    return _write_at(ctx, key, strlen(ctx, key), tail)


@command("SETRANGE", 4, GROWS, since="2.2.0")
def setrange(ctx: Context, key: bytes, offset_word: bytes, part: bytes) -> int:
    offset = integer(offset_word)
    if offset < 0:
        raise Error("ERR offset is out of range")
    length = strlen(ctx, key)
    return _write_at(ctx, key, offset, part) if part else length


def _write_at(ctx: Context, key: bytes, offset: int, part: bytes) -> int:
    if offset + len(part) > MAX_BULK_BYTES:
        raise Error("ERR string exceeds maximum allowed size (proto-max-bulk-len)")
    buffer = ctx.buffer(key)
    buffer += bytes(max(0, offset - len(buffer)))
    buffer[offset : offset + len(part)] = part
    ctx.changed(key)
    return len(buffer)


@command("SUBSTR", 4, READS, since="1.0.0")
@command("GETRANGE", 4, READS, since="2.4.0")
def getrange(ctx: Context, key: bytes, start_word: bytes, end_word: bytes) -> bytes:
    start, end = integer(start_word), integer(end_word)
    value = ctx.string(key) or b""
    if end < start < 0:
        return b""
    # Unlike in LRANGE, an end before the first byte means the first byte.
    start, end = (max(0, index + len(value)) if index < 0 else index for index in (start, end))
    return bytes(value[start : end + 1])


@command("INCR", 2, GROWS, since="1.0.0")
def incr(ctx: Context, key: bytes) -> int:
    return _add(ctx, key, 1)


@command("DECR", 2, GROWS, since="1.0.0")
def decr(ctx: Context, key: bytes) -> int:
    return _add(ctx, key, -1)


@command("INCRBY", 3, GROWS, since="1.0.0")
def incrby(ctx: Context, key: bytes, amount: bytes) -> int:
    return _add(ctx, key, integer(amount))


@command("DECRBY", 3, GROWS, since="1.0.0")
def decrby(ctx: Context, key: bytes, amount_word: bytes) -> int:
    amount = integer(amount_word)
    if amount == INT64_MIN:
        raise Error("ERR decrement would overflow")
    return _add(ctx, key, -amount)


def _add(ctx: Context, key: bytes, amount: int) -> int:
    old = get(ctx, key)
    total = amount + (0 if old is None else integer(old))
    if not INT64_MIN <= total <= INT64_MAX:
        raise Error(errors.OVERFLOW)
    ctx.db.put(key, b"%d" % total, ctx.db.deadlines_ms.get(key))
    return total


@command("INCRBYFLOAT", 3, GROWS, since="2.6.0")
def incrbyfloat(ctx: Context, key: bytes, amount: bytes) -> bytes:
    old = get(ctx, key)
    start = long_double.parse(b"0" if old is None else old)
    total = long_double.add(ctx.chooser, start, long_double.parse(amount))
    ctx.db.put(key, total, ctx.db.deadlines_ms.get(key))
    ctx.effect = (b"SET", key, total, b"KEEPTTL")
    return total
