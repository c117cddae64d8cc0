import operator
from functools import reduce

from redquake_reference.engine import bits, errors
from redquake_reference.engine.arguments import integer, one_of
from redquake_reference.engine.context import Context
from redquake_reference.engine.table import GROWS, READS, Group, KeyRange
from redquake_reference.wire import Error

command = Group("bitmap")

_OPERATORS = {b"AND": operator.and_, b"OR": operator.or_, b"XOR": operator.xor}
_INVERTED = bytes(range(255, -1, -1))


@command("SETBIT", 4, GROWS, since="2.2.0")
def setbit(ctx: Context, key: bytes, offset_word: bytes, bit_word: bytes) -> int:
    offset = bits.parse_offset(offset_word)
    bit = integer(bit_word, 0, 1, "ERR bit is not an integer or out of range")
    data = ctx.buffer(key)
    grew = bits.grow(data, offset + 1)
    flipped = bits.write(data, offset, 1, bit)
    if grew or flipped:
        ctx.changed(key)
    return bit ^ flipped


@command("GETBIT", 3, READS, since="2.2.0")
def getbit(ctx: Context, key: bytes, offset_word: bytes) -> int:
    offset = bits.parse_offset(offset_word)
    return bits.read(ctx.string(key) or b"", offset, 1)


def _unit_bits(word: bytes = b"BYTE") -> int:
    return 1 if one_of(word, b"BIT", b"BYTE") == b"BIT" else 8


def _span(data: bytes | bytearray, start: int, end: int, unit_bits: int) -> range:
    """The bits from `start` to `end`. Unlike in a list, an end before the first unit is that unit."""
    length = len(data) * 8 // unit_bits
    first, last = (max(0, index + length) if index < 0 else index for index in (start, end))
    return range(first * unit_bits, min(last + 1, length) * unit_bits)


@command("BITCOUNT", -2, READS, since="2.6.0")
def bitcount(ctx: Context, key: bytes, *words: bytes) -> int:
    data = ctx.string(key)
    if data is None:
        return 0
    if len(words) not in (0, 2, 3):
        raise Error(errors.SYNTAX)
    start, end = map(integer, words[:2]) if words else (0, -1)
    if end < start < 0:
        return 0
    return bits.count(data, _span(data, start, end, _unit_bits(*words[2:])))


@command("BITPOS", -3, READS, since="2.8.7")
def bitpos(ctx: Context, key: bytes, bit_word: bytes, *words: bytes) -> int:
    if (bit := integer(bit_word)) not in (0, 1):
        raise Error("ERR The bit argument must be 1 or 0.")
    data = ctx.string(key)
    if data is None:
        return -1 if bit else 0
    if len(words) > 3:
        raise Error(errors.SYNTAX)
    start = integer(words[0]) if words else 0
    unit_bits = _unit_bits(*words[2:])
    has_end = len(words) > 1
    span = _span(data, start, integer(words[1]) if has_end else -1, unit_bits)
    if (found := bits.find(data, bit, span)) is not None:
        return found
    return span.stop if span and bit == 0 and not has_end else -1


@command("BITOP", -4, GROWS, KeyRange(2, -1), since="2.6.0")
def bitop(ctx: Context, operation: bytes, destination: bytes, *keys: bytes) -> int:
    operation = one_of(operation, b"NOT", *_OPERATORS)
    if operation == b"NOT" and len(keys) > 1:
        raise Error("ERR BITOP NOT must be called with a single source key.")
    sources = [ctx.string(key) or b"" for key in keys]
    length = max(map(len, sources))
    if not length:
        ctx.db.delete(destination)
    elif operation == b"NOT":
        ctx.store(destination, sources[0].translate(_INVERTED))
    else:
        # Read from the little end, a shorter string is padded with zeros at its tail.
        numbers = (int.from_bytes(source, "little") for source in sources)
        ctx.store(destination, reduce(_OPERATORS[operation], numbers).to_bytes(length, "little"))
    return length
