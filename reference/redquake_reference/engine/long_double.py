"""The arithmetic of INCRBYFLOAT and HINCRBYFLOAT, done exactly.

Redis uses C's `long double`, which is 80 bits wide on x86 and 128 on Arm. We answer as x86 does,
and allow either.
"""

import math
from decimal import Decimal
from fractions import Fraction

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import FLOAT_SYNTAX
from redquake_reference.engine.chooser import Chooser
from redquake_reference.wire import Error

LongDouble = Fraction | float  # a float only for the infinities

_X86_BITS, _ARM_BITS = 64, 113
_MAX_CHARACTERS = 5 * 1024 - 1
_MAX_EXPONENT = 30_000
_LARGEST = Fraction(2**16384)
_SMALLEST = Fraction(1, 2**16495)
_DECIMALS = 17


def parse(word: bytes, error: str = errors.NOT_A_FLOAT) -> LongDouble:
    match = FLOAT_SYNTAX.fullmatch(word) if len(word) <= _MAX_CHARACTERS else None
    if match is None:
        raise Error(error)
    digits = match["decimal"] or match["hex"]
    if not digits:
        return float(word)
    if not digits.strip(b"0."):
        return Fraction(0)
    exponent = int(Decimal((match["tens"] or match["twos"] or b"0").decode()))
    if abs(exponent) > _MAX_EXPONENT:
        raise Error(error)
    if match["hex"]:
        whole, _, part = digits.partition(b".")
        size = int(whole + part, 16) * Fraction(2) ** (exponent - 4 * len(part))
    else:
        size = Fraction(Decimal(digits.decode())) * Fraction(10) ** exponent
    if not _SMALLEST < size < _LARGEST:
        raise Error(error)
    return -size if word.startswith(b"-") else size


def add(chooser: Chooser, first: LongDouble, second: LongDouble) -> bytes:
    """The sum, as the text that Redis stores."""
    if isinstance(first, float) or isinstance(second, float) or abs(first + second) >= _LARGEST:
        raise Error("ERR increment would produce NaN or Infinity")

    def total(bits: int) -> bytes:
        return _format(_rounded(_rounded(first, bits) + _rounded(second, bits), bits))

    return chooser.choose(total(_X86_BITS), lambda seen: seen if seen == total(_ARM_BITS) else None)


def _rounded(number: Fraction, bits: int) -> Fraction:
    exponent = abs(number.numerator).bit_length() - number.denominator.bit_length()
    if abs(number) >= Fraction(2) ** exponent:
        exponent += 1
    unit = Fraction(2) ** (exponent - bits)
    return round(number / unit) * unit


def _format(number: Fraction) -> bytes:
    scaled = round(number * 10**_DECIMALS)
    # Through Decimal, since Python limits the digits that an int may print.
    digits = f"{Decimal(abs(scaled)):f}".rjust(_DECIMALS + 1, "0")
    text = f"{digits[:-_DECIMALS]}.{digits[-_DECIMALS:]}".rstrip("0").rstrip(".")
    return (text if scaled >= 0 else f"-{text}").encode()


def is_infinite(number: LongDouble) -> bool:
    return isinstance(number, float) and math.isinf(number)
