"""Reads a command's arguments as strictly as Redis does."""

import math
import re
from collections.abc import Iterator, Sequence

from redquake_reference.engine import errors
from redquake_reference.wire import Error

INT64_MIN = -(2**63)
INT64_MAX = 2**63 - 1

_INTEGER = re.compile(rb"0|-?[1-9]\d{0,18}")

# What C's strtod reads, but for NaN.
FLOAT_SYNTAX = re.compile(
    rb"""[+-]?(?: (?P<decimal>\d++\.?\d*+|\.\d++) (?:e(?P<tens>[+-]?\d+))?
                | 0x(?P<hex>[\da-f]++\.?[\da-f]*+|\.[\da-f]++) (?:p(?P<twos>[+-]?\d+))?
                | inf(?:inity)? )""",
    re.VERBOSE | re.IGNORECASE,
)


def is_integer(word: bytes) -> bool:
    return bool(_INTEGER.fullmatch(word)) and INT64_MIN <= int(word) <= INT64_MAX


def integer(
    word: bytes, low: int = INT64_MIN, high: int = INT64_MAX, error: str | None = None
) -> int:
    """`error` replaces both of Redis's usual texts: not an integer, and outside the bounds."""
    if not _INTEGER.fullmatch(word) or not INT64_MIN <= (number := int(word)) <= INT64_MAX:
        raise Error(error or errors.NOT_AN_INTEGER)
    if not low <= number <= high:
        raise Error(error or f"ERR value is out of range, value must between {low} and {high}")
    return number


def double(word: bytes, error: str = errors.NOT_A_FLOAT) -> float:
    if len(word) < 20 and word.isdigit():
        return float(word)
    match = FLOAT_SYNTAX.fullmatch(word)
    if match is None:
        raise Error(error)
    try:
        number = float.fromhex(word.decode()) if match["hex"] else float(word)
    except OverflowError:
        raise Error(error) from None
    digits = match["decimal"] or match["hex"]
    if digits and (math.isinf(number) or (number == 0 and digits.strip(b"0."))):
        raise Error(error)
    return number


def timeout_ms(seconds: bytes, now_ms: int) -> int:
    """A blocking command's timeout, where 0 is for ever."""
    milliseconds = double(seconds, "ERR timeout is not a float or out of range") * 1000
    if milliseconds == -1:  # rounding in C's long double decides
        raise errors.Unspecified("ERR timeout is negative")
    if milliseconds < -1:
        raise Error("ERR timeout is negative")
    if milliseconds > INT64_MAX - now_ms:
        raise errors.Unspecified("ERR timeout is out of range")
    return math.ceil(milliseconds)


def whole_timeout_ms(milliseconds: bytes, now_ms: int) -> int:
    amount = integer(milliseconds, error="ERR timeout is not an integer or out of range")
    if amount < 0:
        raise Error("ERR timeout is negative")
    if amount > INT64_MAX - now_ms:
        raise errors.Unspecified("ERR timeout is out of range")
    return amount


def index_range(start: int, stop: int, length: int) -> range:
    """The positions from `start` to `stop` inclusive, where negative ones count from the end."""
    first = max(0, start + length if start < 0 else start)
    last = min(length - 1, stop + length if stop < 0 else stop)
    return range(first, last + 1) if first <= last else range(0)


def one_of(word: bytes, *choices: bytes) -> bytes:
    word = word.upper()
    if word not in choices:
        raise Error(errors.SYNTAX)
    return word


def pairs(words: Sequence[bytes]) -> Iterator[tuple[bytes, bytes]]:
    return zip(words[::2], words[1::2], strict=True)


class Options:
    """Iterates over option names in upper case; `value` takes the word after the current one."""

    def __init__(self, words: Sequence[bytes]) -> None:
        self._words = words
        self._taken = 0

    def __iter__(self) -> Iterator[bytes]:
        while self._taken < len(self._words):
            yield self.value().upper()

    @property
    def left(self) -> int:
        return len(self._words) - self._taken

    @property
    def last(self) -> bytes:
        """The word that was taken last, as it was typed."""
        return self._words[self._taken - 1]

    def value(self) -> bytes:
        if not self.left:
            raise Error(errors.SYNTAX)
        self._taken += 1
        return self.last
