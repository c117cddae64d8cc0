"""A string as a row of bits, from the top bit of its first byte. Past its end they are all 0."""

import re

from redquake_reference.engine.arguments import integer
from redquake_reference.wire import Error

MAX_BITS = 2**32

_BAD_OFFSET = "ERR bit offset is not an integer or out of range"
_CHUNK_BITS = 2**23
_BYTE_WITH = {0: re.compile(rb"[^\xff]"), 1: re.compile(rb"[^\x00]")}


def parse_offset(word: bytes, unit: int = 1) -> int:
    offset = integer(word, low=0, error=_BAD_OFFSET) * unit
    if offset >= MAX_BITS:
        raise Error(_BAD_OFFSET)
    return offset


def read(data: bytes | bytearray, offset: int, width: int) -> int:
    first, stop, spare_bits = _bytes_around(offset, width)
    number = int.from_bytes(data[first:stop].ljust(stop - first, b"\0"))
    return number >> spare_bits & (1 << width) - 1


def write(data: bytearray, offset: int, width: int, number: int) -> bool:
    """Store the low bits of `number`, and say whether any changed. `data` must be long enough."""
    first, stop, spare_bits = _bytes_around(offset, width)
    flips = read(data, offset, width) ^ number & (1 << width) - 1
    data[first:stop] = (int.from_bytes(data[first:stop]) ^ flips << spare_bits).to_bytes(
        stop - first
    )
    return flips != 0


def grow(data: bytearray, bit_count: int) -> bool:
    missing_bytes = max(0, (bit_count + 7) // 8 - len(data))
    data += bytes(missing_bytes)
    return missing_bytes > 0


def count(data: bytes | bytearray, span: range) -> int:
    return sum(
        read(data, offset, min(_CHUNK_BITS, span.stop - offset)).bit_count()
        for offset in span[::_CHUNK_BITS]
    )


def find(data: bytes | bytearray, bit: int, span: range) -> int | None:
    for match in _BYTE_WITH[bit].finditer(data, span.start // 8, (span.stop + 7) // 8):
        for offset in range(match.start() * 8, match.end() * 8):
            if offset in span and read(data, offset, 1) == bit:
                return offset
    return None


def _bytes_around(offset: int, width: int) -> tuple[int, int, int]:
    """The slice that holds these bits, and how many bits of its last byte come after them."""
    end = offset + width
    return offset // 8, (end + 7) // 8, -end % 8
