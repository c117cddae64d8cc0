from collections.abc import Sequence
from dataclasses import dataclass, field

from redquake_reference.engine import errors, long_double
from redquake_reference.engine.arguments import INT64_MAX, INT64_MIN, Options, integer, pairs
from redquake_reference.engine.context import Context
from redquake_reference.engine.deadlines import UNITS, expire_at, parse_deadline_ms
from redquake_reference.engine.quirks.data import DataQuirk
from redquake_reference.engine.quirks.events import EventQuirk
from redquake_reference.engine.quirks.options import OptionQuirk
from redquake_reference.engine.string_conditions import COMPARISONS, comparison_holds, digest
from redquake_reference.engine.table import ALL_KEYS, GROWS, READS, WRITES, Group, KeyRange
from redquake_reference.engine.values import Structure
from redquake_reference.wire import OK, Error, Reply
from redquake_reference.wire.request_parser import MAX_BULK_BYTES

command = Group("string")

_EVERY_OTHER_KEY = KeyRange(1, -1, 2)
_MAX_PAIRS = 2**31 - 1


@command("GET", 2, READS, since="1.0.0")
def get(ctx: Context, key: bytes) -> bytes | None:
    value = ctx.string(key)
    if type(value) is bytearray:  # so that replies share it, however often they name this key
        value = ctx.db.values[key] = bytes(value)
    return None if value is None else bytes(value)


@command("SET", -3, GROWS, since="1.0.0")
def set_(ctx: Context, key: bytes, value: bytes, *words: bytes) -> Reply:
    if not words:
        ctx.db.put(key, value, None, b"set")
        return OK
    given = _parse_options(ctx, words, (b"NX", b"XX", b"GET", b"KEEPTTL", *COMPARISONS))
    deadline_ms = given.deadline_ms(ctx)
    gets = b"GET" in given.flags
    old = get(ctx, key) if gets or given.comparison else None
    is_ruled_out = (b"XX" if ctx.db.get(key) is None else b"NX") in given.flags
    if is_ruled_out or (given.comparison and not comparison_holds(*given.comparison, old)):
        return old if gets else None
    if given.comparison:
        ctx.effect = (b"SET", key, value, *given.lifetime)
    if given.keeps_deadline:
        ctx.db.put(key, value, ctx.db.deadlines_ms.get(key), b"set")
    elif deadline_ms and deadline_ms <= ctx.now_ms and ctx.has(DataQuirk.SET_IN_THE_PAST_DELETES):
        expire_at(ctx, key, deadline_ms)
    elif deadline_ms:
        ctx.db.put(key, value, deadline_ms, b"set", b"expire")
    else:
        ctx.db.put(key, value, None, b"set")
    return old if gets else OK


@command("GETEX", -2, WRITES, since="6.2.0")
def getex(ctx: Context, key: bytes, *words: bytes) -> Reply:
    given = _parse_options(ctx, words, (b"PERSIST",))
    if given.lifetime[1:] and ctx.has(DataQuirk.GETEX_CHECKS_LIFETIME_FIRST):
        given.deadline_ms(ctx)
    value = get(ctx, key)
    if value is None:
        return None
    if (deadline_ms := given.deadline_ms(ctx)) is not None:
        expire_at(ctx, key, deadline_ms)
    elif given.lifetime and key in ctx.db.deadlines_ms:
        ctx.db.set_deadline(key, None)
        ctx.db.notify(key, b"persist")
    return value


@dataclass
class _Given:
    flags: set[bytes] = field(default_factory=set)
    lifetime: tuple[bytes, ...] = ()  # KEEPTTL, PERSIST, or a unit and its amount
    comparison: tuple[bytes, bytes] | None = None

    @property
    def keeps_deadline(self) -> bool:
        return self.lifetime == (b"KEEPTTL",)

    def deadline_ms(self, ctx: Context) -> int | None:
        if len(self.lifetime) < 2:
            return None
        return parse_deadline_ms(ctx, *self.lifetime, positive=True)


def _parse_options(ctx: Context, words: Sequence[bytes], known: Sequence[bytes]) -> _Given:
    """`known` are the command's options besides the units of time."""
    given, options = _Given(), Options(words)
    for option in options:
        if option not in known and option not in UNITS:
            raise Error(errors.SYNTAX)
        if option in (*UNITS, b"KEEPTTL", b"PERSIST"):
            if given.lifetime and given.lifetime[0] != option:
                raise Error(errors.SYNTAX)
            given.lifetime = (option, options.value()) if option in UNITS else (option,)
        elif given.comparison and option != b"GET":
            # The manual allows one condition. Redis takes some pairs, in some orders.
            is_lax = ctx.has(OptionQuirk.SET_TAKES_IFNE_AND_DIGESTS)
            raise (errors.Unspecified if is_lax else Error)(errors.SYNTAX)
        elif option in COMPARISONS:
            if given.flags - {b"GET"} or not _takes_comparison(ctx, option):
                raise Error(errors.SYNTAX)
            given.comparison = (option, options.value())
        else:
            given.flags.add(option)
    if given.flags >= {b"NX", b"XX"}:
        raise Error(errors.SYNTAX)
    return given


def _takes_comparison(ctx: Context, option: bytes) -> bool:
    if option == b"IFEQ":
        return ctx.has(OptionQuirk.SET_TAKES_IFEQ)
    return ctx.has(OptionQuirk.SET_TAKES_IFNE_AND_DIGESTS)


@command("DELEX", -2, WRITES, since="redis 8.4")
def delex(ctx: Context, key: bytes, *words: bytes) -> int:
    if len(words) not in (0, 2):
        raise errors.wrong_arity(ctx.command.name)
    if not words or (value := ctx.db.get(key)) is None:
        return int(ctx.db.delete(key))
    if isinstance(value, Structure):
        raise Error("ERR Key should be of string type if conditions are specified")
    if (comparison := words[0].upper()) not in COMPARISONS:
        raise Error("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE")
    return int(comparison_holds(comparison, words[1], get(ctx, key)) and ctx.db.delete(key))


@command("DELIFEQ", 3, WRITES, since="valkey 9.0")
def delifeq(ctx: Context, key: bytes, value: bytes) -> int:
    return int(get(ctx, key) == value and ctx.db.delete(key))


@command("DIGEST", 2, READS, since="redis 8.4")
def digest_(ctx: Context, key: bytes) -> bytes | None:
    value = get(ctx, key)
    return None if value is None else digest(value)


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
        ctx.db.put(key, value, None, b"set")
    return OK


@command("MSETNX", -3, GROWS, _EVERY_OTHER_KEY, since="1.0.1")
def msetnx(ctx: Context, *words: bytes) -> int:
    if len(words) % 2 == 0 and any(ctx.db.get(key) is not None for key in words[::2]):
        return 0
    mset(ctx, *words)
    return 1


def _counted_pairs(arguments: Sequence[bytes]) -> Sequence[int]:
    """With a count that cannot be right there are none."""
    digits = b"".join(arguments[1:2])
    end = 2 + 2 * int(digits) if digits.isdigit() and len(digits) < 20 else 0
    return range(2, end, 2) if end <= len(arguments) else ()


@command("MSETEX", -4, GROWS, _counted_pairs, since="redis 8.4, valkey 9.1")
def msetex(ctx: Context, count_word: bytes, *words: bytes) -> int:
    bad_count, too_few = (
        ("ERR invalid numkeys value", "ERR wrong number of key-value pairs")
        if ctx.has(DataQuirk.MSETEX_NAMES_BAD_PAIRS)
        else ("ERR invalid numkeys value or out of range", errors.SYNTAX)
    )
    end = 2 * integer(count_word, 1, _MAX_PAIRS, bad_count)
    if end > len(words):
        raise Error(too_few)
    given = _parse_options(ctx, words[end:], (b"NX", b"XX", b"KEEPTTL"))
    deadline_ms = given.deadline_ms(ctx)
    present = [ctx.db.get(key) is not None for key in words[:end:2]]
    if (b"NX" in given.flags and any(present)) or (b"XX" in given.flags and not all(present)):
        return 0
    events = [b"set", b"expire"] if deadline_ms else [b"set"]
    if ctx.has(EventQuirk.MSETEX_EXPIRES_FIRST):
        events.reverse()
    for key, value in pairs(words[:end]):
        kept_ms = ctx.db.deadlines_ms.get(key)
        ctx.db.put(key, value, kept_ms if given.keeps_deadline else deadline_ms, *events)
    return 1


@command("STRLEN", 2, READS, since="2.2.0")
def strlen(ctx: Context, key: bytes) -> int:
    return len(ctx.string(key) or b"")


@command("APPEND", 3, GROWS, since="2.0.0")
def append(ctx: Context, key: bytes, tail: bytes) -> int:
    return _write_at(ctx, key, strlen(ctx, key), tail, b"append")


@command("SETRANGE", 4, GROWS, since="2.2.0")
def setrange(ctx: Context, key: bytes, offset_word: bytes, part: bytes) -> int:
    offset = integer(offset_word)
    if offset < 0:
        raise Error("ERR offset is out of range")
    length = strlen(ctx, key)
    return _write_at(ctx, key, offset, part, b"setrange") if part else length


def _write_at(ctx: Context, key: bytes, offset: int, part: bytes, event: bytes) -> int:
    if offset + len(part) > MAX_BULK_BYTES:
        raise Error("ERR string exceeds maximum allowed size (proto-max-bulk-len)")
    buffer = ctx.buffer(key)
    buffer += bytes(max(0, offset - len(buffer)))
    buffer[offset : offset + len(part)] = part
    ctx.changed(key, event)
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
    _update(ctx, key, old, b"%d" % total, b"incrby")
    return total


def _update(ctx: Context, key: bytes, old: bytes | None, new: bytes, event: bytes) -> None:
    """A change to the value, which keeps its deadline and does not count as overwriting it."""
    if old is None:
        ctx.db.put(key, new, None, event)
    else:
        ctx.db.values[key] = new
        ctx.db.changed(key, event)


@command("INCRBYFLOAT", 3, GROWS, since="2.6.0")
def incrbyfloat(ctx: Context, key: bytes, amount: bytes) -> bytes:
    old = get(ctx, key)
    start = long_double.parse(b"0" if old is None else old)
    total = long_double.add(ctx.chooser, start, long_double.parse(amount))
    _update(ctx, key, old, total, b"incrbyfloat")
    ctx.effect = (b"SET", key, total, b"KEEPTTL")
    return total
