"""Doubles as each release reads them. Score ranges and SORT take more than scores do."""

import math

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import FLOAT_SYNTAX, double
from redquake_reference.engine.context import Context
from redquake_reference.engine.quirks.data import DataQuirk
from redquake_reference.wire import Error


def c_string(word: bytes) -> bytes:
    return word.partition(b"\0")[0]


def exact_double(ctx: Context, word: bytes, error: str = errors.NOT_A_FLOAT) -> float:
    """A score, a weight, a coordinate or a distance."""
    number = double(word, error)
    if b"x" in word.lower() and ctx.has(DataQuirk.SCORES_ARE_NEVER_HEXADECIMAL):
        raise Error(error)
    return number


def numeral(ctx: Context, word: bytes, error: str) -> bytes:
    """The part that strtod reads. It skips leading space, and takes the empty word for zero."""
    text = c_string(word)
    is_plain = not (text[:1].isspace() or b"x" in text.lower())
    if not is_plain and ctx.has(DataQuirk.STRTOD_READS_PLAIN_DECIMALS):
        raise Error(error)
    return text.lstrip() if text else b"0"


def saturating_double(ctx: Context, word: bytes, error: str) -> float:
    """A number too large for a double is infinite, and one too small is zero."""
    text = numeral(ctx, word, error)
    match = FLOAT_SYNTAX.fullmatch(text)
    if match is None:
        raise Error(error)
    try:
        return float.fromhex(text.decode()) if match["hex"] else float(text)
    except OverflowError:
        return -math.inf if text.startswith(b"-") else math.inf
