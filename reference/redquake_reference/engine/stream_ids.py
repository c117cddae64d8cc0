"""The ids of stream entries, and the ways in which commands spell them."""

import re
from typing import NamedTuple, Self

from redquake_reference.wire import Error

UINT64_MAX = 2**64 - 1

_INVALID = "ERR Invalid stream ID specified as stream command argument"
_MAX_ID_BYTES = 127
_UNSIGNED = re.compile(rb"\s*[+-]?\d+")
_NEGATIVE = re.compile(rb"-[1-9]\d*")


class EntryId(NamedTuple):
    """`bytes(entry_id)` is its text."""

    ms: int
    sequence: int

    def __bytes__(self) -> bytes:
        return b"%d-%d" % self

    def shifted(self, steps: int) -> Self:
        return type(self)(*divmod((self.ms << 64) + self.sequence + steps, 1 << 64))


MIN_ID = EntryId(0, 0)
MAX_ID = EntryId(UINT64_MAX, UINT64_MAX)


def parse_id(word: bytes, default_sequence: int = 0) -> EntryId:
    """`ms-sequence`, or `ms` alone."""
    ms, dash, sequence = _split(word)
    return EntryId(_unsigned(ms), _unsigned(sequence) if dash else default_sequence)


def parse_open_ms(word: bytes) -> int | None:
    """The first half of `ms-*`, or None if the word has another form."""
    ms, _, sequence = _split(word)
    return _unsigned(ms) if sequence == b"*" else None


def parse_position(word: bytes, default_sequence: int = 0) -> EntryId:
    """An id, or `-` or `+` for the least or the greatest."""
    ends = {b"-": MIN_ID, b"+": MAX_ID}
    return ends.get(word.partition(b"\0")[0]) or parse_id(word, default_sequence)


def parse_start(word: bytes) -> EntryId:
    """The first id of a range. A `(` before it leaves it out."""
    if not word.startswith(b"("):
        return parse_position(word)
    if (excluded := parse_id(word[1:])) == MAX_ID:
        raise Error("ERR invalid start ID for the interval")
    return excluded.shifted(1)


def parse_end(word: bytes) -> EntryId:
    if not word.startswith(b"("):
        return parse_position(word, UINT64_MAX)
    if (excluded := parse_id(word[1:], UINT64_MAX)) == MIN_ID:
        raise Error("ERR invalid end ID for the interval")
    return excluded.shifted(-1)


def _split(word: bytes) -> tuple[bytes, bytes, bytes]:
    if len(word) > _MAX_ID_BYTES:
        raise Error(_INVALID)
    return word.partition(b"\0")[0].partition(b"-")


def _unsigned(digits: bytes) -> int:
    """As lenient as C's strtoull, in which a negative number that is oddly spelled wraps round."""
    if not _UNSIGNED.fullmatch(digits) or abs(number := int(digits)) > UINT64_MAX:
        raise Error(_INVALID)
    if _NEGATIVE.fullmatch(digits) and number >= -(2**63):
        raise Error(_INVALID)
    return number & UINT64_MAX
