"""Score ranges and SORT hand their words to C's strtod, which takes more than `double` does."""

import math

from redquake_reference.engine.arguments import FLOAT_SYNTAX
from redquake_reference.wire import Error


def c_string(word: bytes) -> bytes:
    return word.partition(b"\0")[0]


def numeral(word: bytes) -> bytes:
    """The part that strtod reads. It skips leading space, and takes the empty word for zero."""
    text = c_string(word)
    return text.lstrip() if text else b"0"


def saturating_double(word: bytes, error: str) -> float:
    """A number too large for a double is infinite, and one too small is zero."""
    text = numeral(word)
    match = FLOAT_SYNTAX.fullmatch(text)
    if match is None:
        raise Error(error)
    try:
        return float.fromhex(text.decode()) if match["hex"] else float(text)
    except OverflowError:
        return -math.inf if text.startswith(b"-") else math.inf
