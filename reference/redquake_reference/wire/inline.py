"""Commands as people type them: the quoting of inline requests and of `redis-cli`."""

import re

from redquake_reference.wire.replies import ProtocolError

_WORD = re.compile(
    rb"""(?P<bare>[^ \t\r\n"']*+)
         (?: "(?P<double>(?:\\.|[^"\\])*+)" | '(?P<single>(?:\\'|[^'])*+)' )?
         (?:\s+|\Z)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(rb"\\(?:x([0-9a-fA-F]{2})|(.))", re.DOTALL)
_NAMED_ESCAPES = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"b": b"\b", b"a": b"\a"}
_NEEDS_NO_QUOTES = re.compile(rb"[!#-&(-\[\]-~]+")
_SPELLINGS = {
    **{byte: f"\\x{byte:02x}" for byte in (*range(32), *range(127, 256))},
    **{ord(char): f"\\{name.decode()}" for name, char in _NAMED_ESCAPES.items()},
    ord('"'): '\\"',
    ord("\\"): "\\\\",
}


def split_words(line: bytes) -> list[bytes]:
    words = []
    at = len(line) - len(line.lstrip())
    while at < len(line):
        match = _WORD.match(line, at)
        if match is None:
            raise ProtocolError("unbalanced quotes in request")
        double = _ESCAPE.sub(_unescape, match["double"] or b"")
        single = (match["single"] or b"").replace(b"\\'", b"'")
        words.append(match["bare"] + double + single)
        at = match.end()
    return words


def _unescape(match: re.Match[bytes]) -> bytes:
    return bytes([int(match[1], 16)]) if match[1] else _NAMED_ESCAPES.get(match[2], match[2])


def quote(word: bytes) -> str:
    """`word` in double quotes, as printable ASCII."""
    return f'"{word.decode("latin-1").translate(_SPELLINGS)}"'


def join_words(words: tuple[bytes, ...] | list[bytes]) -> str:
    """The line that `split_words` reads as `words`."""
    return " ".join(
        word.decode() if _NEEDS_NO_QUOTES.fullmatch(word) else quote(word) for word in words
    )
