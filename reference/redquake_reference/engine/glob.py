"""Redis's patterns: `*`, `?`, `[a-c]`, `[^a]` and backslash."""

import re
from collections.abc import Callable
from functools import lru_cache

_TOKEN = re.compile(rb"\[(\^?)((?:\\.|[^\]]-.|[^\]])*+)\]?|\\(.)|(.)", re.DOTALL)
_CLASS_ITEM = re.compile(rb"\\(.)|(.)-(.)|(.)", re.DOTALL)


@lru_cache(maxsize=256)
def matcher(pattern: bytes) -> Callable[[bytes], object]:
    """A test of whole names, in time bounded by the name's length times the pattern's."""
    runs = [b""]
    for token in _TOKEN.finditer(pattern):
        if token[4] == b"*":
            runs.append(b"")
        else:
            runs[-1] += _one_byte(token)
    if len(runs) == 1:
        return re.compile(runs[0], re.DOTALL).fullmatch
    # The earliest place for each middle run is always best, so there is no need to backtrack.
    middle = b"".join(b"(?>.*?%b)" % run for run in runs[1:-1] if run)
    not_empty = b"" if pattern == b"*" else b"(?=.)"
    return re.compile(b"%b%b%b.*%b" % (not_empty, runs[0], middle, runs[-1]), re.DOTALL).fullmatch


def _one_byte(token: re.Match[bytes]) -> bytes:
    negated, items, escaped, plain = token.groups()
    if items is None:
        return b"." if plain == b"?" else re.escape(escaped or plain)
    spans = b""
    for literal, low, high, single in _CLASS_ITEM.findall(items):
        ends = sorted((low + high) or (literal or single) * 2)
        spans += b"\\x%02x-\\x%02x" % (ends[0], ends[1])
    if not spans:
        return b"." if negated else b"(?!)"
    return b"[%b%b]" % (negated, spans)
