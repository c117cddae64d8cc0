import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple, Self

from redquake_reference.engine import bits, errors
from redquake_reference.engine.arguments import integer, one_of
from redquake_reference.engine.context import Context
from redquake_reference.engine.quirks.data import DataQuirk
from redquake_reference.engine.quirks.options import OptionQuirk
from redquake_reference.engine.table import GROWS, READS, Group, KeyRange
from redquake_reference.wire import Error

command = Group("bitmap")

_INVERTED = bytes(range(255, -1, -1))


@command("SETBIT", 4, GROWS, since="2.2.0")
def setbit(ctx: Context, key: bytes, offset_word: bytes, bit_word: bytes) -> int:
    offset = bits.parse_offset(offset_word)
    bit = integer(bit_word, 0, 1, "ERR bit is not an integer or out of range")
    data = ctx.buffer(key)
    grew = bits.grow(data, offset + 1)
    flipped = bits.write(data, offset, 1, bit)
    if grew or flipped:
        ctx.changed(key, b"setbit")
    return bit ^ flipped


@command("GETBIT", 3, READS, since="2.2.0")
def getbit(ctx: Context, key: bytes, offset_word: bytes) -> int:
    offset = bits.parse_offset(offset_word)
    return bits.read(ctx.string(key) or b"", offset, 1)


class _Bounds(NamedTuple):
    start: int = 0
    end: int = -1
    unit_bits: int = 8

    @classmethod
    def parse(cls, words: Sequence[bytes]) -> Self:
        """`[start [end [BYTE | BIT]]]`"""
        if len(words) > 3:
            raise Error(errors.SYNTAX)
        bounds = cls(*map(integer, words[:1]))
        if words[2:] and one_of(words[2], b"BIT", b"BYTE") == b"BIT":
            bounds = bounds._replace(unit_bits=1)
        return bounds._replace(end=integer(words[1])) if words[1:] else bounds

    def span(self, data: bytes | bytearray) -> range:
        """In bits. Unlike in a list, an end before the first unit stands for that unit."""
        length = len(data) * 8 // self.unit_bits
        first, last = (max(0, at + length) if at < 0 else at for at in (self.start, self.end))
        return range(first * self.unit_bits, min(last + 1, length) * self.unit_bits)


@command("BITCOUNT", -2, READS, since="2.6.0")
def bitcount(ctx: Context, key: bytes, *words: bytes) -> int:
    if not ctx.has(DataQuirk.BIT_RANGES_ARE_CHECKED_FIRST):
        if ctx.string(key) is None:
            return 0
        if len(words) in (2, 3) and _are_backwards(*map(integer, words[:2])):
            return 0
    if len(words) == 1 and not ctx.has(DataQuirk.BITCOUNT_END_IS_OPTIONAL):
        raise Error(errors.SYNTAX)
    bounds = _Bounds.parse(words)
    data = ctx.string(key) or b""
    return 0 if _are_backwards(bounds.start, bounds.end) else bits.count(data, bounds.span(data))


def _are_backwards(start: int, end: int) -> bool:
    return end < start < 0


@command("BITPOS", -3, READS, since="2.8.7")
def bitpos(ctx: Context, key: bytes, bit_word: bytes, *words: bytes) -> int:
    if (bit := integer(bit_word)) not in (0, 1):
        raise Error("ERR The bit argument must be 1 or 0.")
    if ctx.has(DataQuirk.BIT_RANGES_ARE_CHECKED_FIRST):
        _Bounds.parse(words)
    data = ctx.string(key)
    if data is None:
        return -1 if bit else 0
    span = _Bounds.parse(words).span(data)
    if (found := bits.find(data, bit, span)) is not None:
        return found
    # With no end given, the zeros past the string count too.
    return span.stop if span and bit == 0 and len(words) < 2 else -1


def _any_of(numbers: Sequence[int]) -> int:
    return reduce(operator.or_, numbers)


def _just_one_of(numbers: Sequence[int]) -> int:
    once = repeated = 0
    for number in numbers:
        repeated |= once & number
        once |= number
    return once & ~repeated


_Operators = dict[bytes, Callable[[Sequence[int]], int]]

_OLDER: _Operators = {
    b"AND": lambda numbers: reduce(operator.and_, numbers),
    b"OR": _any_of,
    b"XOR": lambda numbers: reduce(operator.xor, numbers),
}
_FIRST_AGAINST_REST: _Operators = {
    b"DIFF": lambda numbers: numbers[0] & ~_any_of(numbers[1:]),
    b"DIFF1": lambda numbers: ~numbers[0] & _any_of(numbers[1:]),
    b"ANDOR": lambda numbers: numbers[0] & _any_of(numbers[1:]),
}
_NEWER: _Operators = {**_FIRST_AGAINST_REST, b"ONE": _just_one_of}
_OPERATORS = _OLDER | _NEWER


@command("BITOP", -4, GROWS, KeyRange(2, -1), since="2.6.0")
def bitop(ctx: Context, operation: bytes, destination: bytes, *keys: bytes) -> int:
    operation = one_of(operation, b"NOT", *_OPERATORS)
    is_known = operation not in _NEWER or ctx.has(OptionQuirk.BITOP_TAKES_MORE_OPERATORS)
    if not (is_known or ctx.engine.is_replaying):
        raise Error(errors.SYNTAX)
    if operation == b"NOT" and len(keys) > 1:
        raise Error("ERR BITOP NOT must be called with a single source key.")
    if operation in _FIRST_AGAINST_REST and len(keys) < 2:
        raise Error(f"ERR BITOP {operation.decode()} must be called with at least two source keys.")
    sources = [ctx.string(key) or b"" for key in keys]
    length = max(map(len, sources))
    if not length:
        ctx.db.delete(destination)
    elif operation == b"NOT":
        ctx.store(destination, sources[0].translate(_INVERTED), b"set")
    else:
        # Read from the little end, a shorter string is padded with zeros at its tail.
        numbers = [int.from_bytes(source, "little") for source in sources]
        ctx.store(destination, _OPERATORS[operation](numbers).to_bytes(length, "little"), b"set")
    return length
