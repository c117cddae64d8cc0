"""Bytes from a server to replies. It is strict, because conformance reports what it refuses."""

import re
from enum import Enum
from typing import Any

from redquake_reference.wire.inline import quote
from redquake_reference.wire.replies import (
    NULL_ARRAY,
    BigNumber,
    Error,
    Map,
    Members,
    ProtocolError,
    Push,
    Reply,
    Status,
    Verbatim,
)

MAX_DEPTH = 128
MAX_REPLY_BYTES = 600 * 1024 * 1024
_SHOWN_BYTES = 40
_MANY_ITEMS = 256
_USUAL_ITEM_BYTES = 100
_BULK_HEADERS = {length: b"$%d" % length for length in range(1000)}
_ARRAY_HEADERS = {b"*%d" % count: count for count in range(_MANY_ITEMS)}
_BULK_LENGTHS = {header: length for length, header in _BULK_HEADERS.items()}
_USUAL_LINES: dict[bytes, Reply] = {
    **{b":%d" % number: number for number in range(-2, 1000)},
    **{b"+" + word: Status(word) for word in (b"OK", b"QUEUED", b"PONG", b"none")},
}

_AGGREGATES: dict[int, type[list[Reply]]] = {
    ord("*"): list,
    ord("%"): Map,
    ord("|"): Map,
    ord("~"): Members,
    ord(">"): Push,
}
_MARKS = frozenset(b"+-:$_,#(=!") | _AGGREGATES.keys()
_INTEGER = re.compile(rb"[+-]?\d{1,20}")
_DOUBLE = re.compile(rb"[+-]?(\d+(\.\d+)?([eE][+-]?\d+)?|inf|nan)")


class Incomplete(Enum):
    INCOMPLETE = "more bytes are needed"


INCOMPLETE = Incomplete.INCOMPLETE


class _NeedMore(Exception):
    pass


class ReplyParser:
    def __init__(self) -> None:
        self._data = b""
        self._at = 0
        self._arrived: list[bytes] = []
        self._missing_bytes = 1
        self._start = 0  # of the reply that is being read
        # Of its long aggregates: the items so far and their end, by offsets from that start.
        self._progress: dict[int, tuple[list[Reply], int]] = {}

    @property
    def has_part(self) -> bool:
        """Of a reply, once `next` has given all that are whole."""
        return bool(self._arrived) or self._at < len(self._data)

    def feed(self, data: bytes) -> None:
        self._arrived.append(data)
        self._missing_bytes -= len(data)

    def next(self) -> Reply | Incomplete:
        """The next whole reply. Raises ProtocolError, after which the connection is of no use."""
        if self._missing_bytes > 0:
            return INCOMPLETE
        if self._arrived:
            self._data = b"".join((self._data[self._at :], *self._arrived))
            self._at = 0
            self._arrived.clear()
        start = self._start = self._at
        try:
            reply = self._reply(0)
        except _NeedMore:
            self._at = start
            if len(self._data) - start + self._missing_bytes > MAX_REPLY_BYTES:
                raise ProtocolError(f"a reply of over {MAX_REPLY_BYTES >> 20} MiB") from None
            return INCOMPLETE
        if self._progress:
            self._progress = {}
        self._missing_bytes = int(self._at == len(self._data))
        return reply

    def _reply(self, depth: int) -> Reply:
        data, start = self._data, self._at
        end = data.find(b"\r\n", start)
        if end < 0:
            if start < len(data) and data[start] not in _MARKS:
                raise _refused(data[start:])
            self._missing_bytes = 1
            raise _NeedMore
        header = data[start:end]
        self._at = start = end + 2
        if (usual := _USUAL_LINES.get(header)) is not None:
            return usual
        if (length := _BULK_LENGTHS.get(header)) is not None:
            end = start + length
            if data[end : end + 2] == b"\r\n":
                self._at = end + 2
                return data[start:end]
        elif (count := _ARRAY_HEADERS.get(header)) is not None and depth < MAX_DEPTH:
            return self._items(count, depth + 1)
        if not header:
            raise _refused(b"\r")
        mark, line = header[0], header[1:]
        if mark == 36:  # $
            return None if line == b"-1" else self._blob(line)
        if mark == 58 and _INTEGER.fullmatch(line):  # :
            return int(line)
        if mark in _AGGREGATES:
            return self._aggregate(mark, line, depth)
        return self._scalar(header[:1], line)

    def _scalar(self, mark: bytes, line: bytes) -> Reply:
        match mark:
            case b"+" if b"\n" not in line:
                return Status(line)
            case b"-" if b"\n" not in line:
                return Error(line.decode("latin-1"))
            case b"_" if not line:
                return None
            case b"," if _DOUBLE.fullmatch(line):
                return float(line)
            case b"#" if line in (b"t", b"f"):
                return line == b"t"
            case b"(":
                return BigNumber(line)
            case b"=":
                return Verbatim(self._blob(line)[len("txt:") :])
            case b"!":
                return Error(self._blob(line).decode("latin-1"))
            case b"+" | b"-":
                at = line.index(b"\n")
                raise _goes_on("a reply that must be one line", mark + line[:at], line[at:])
        raise _refused(mark + line)

    def _blob(self, header: bytes) -> bytes:
        start = self._at
        end = start + _length(header)
        if end + 2 > len(self._data):
            self._missing_bytes = end + 2 - len(self._data)
            raise _NeedMore
        if self._data[end : end + 2] != b"\r\n":
            what = f"a string of {int(header)} bytes"
            raise _goes_on(what, self._data[start:end], self._data[end:])
        self._at = end + 2
        return self._data[start:end]

    def _aggregate(self, mark: int, header: bytes, depth: int) -> Reply:
        if header == b"-1" and mark == ord("*"):
            return NULL_ARRAY
        if depth == MAX_DEPTH:
            raise ProtocolError(f"a reply nested over {MAX_DEPTH} deep")
        kind = _AGGREGATES[mark]
        count = _length(header) * (2 if kind is Map else 1)
        items = kind(self._items(count, depth + 1))
        is_attribute = mark == ord("|")
        return self._reply(depth + 1) if is_attribute else items

    def _items(self, count: int, depth: int) -> list[Reply]:
        if count > 3 and not self._progress and (strings := self._short_strings(count)):
            return strings
        if count >= _MANY_ITEMS:
            return self._many(count, depth)
        return [self._reply(depth) for _ in range(count)]

    def _short_strings(self, count: int) -> list[Any] | None:
        """All at once, if each is a bulk string of one line. Most long replies are so."""
        if self._data[self._at : self._at + 1] != b"$":
            return None
        window = self._data[self._at : self._at + count * _USUAL_ITEM_BYTES]
        *lines, rest = window.split(b"\r\n", 2 * count)
        strings = lines[1::2]
        if len(strings) < count or lines[::2] != [*map(_BULK_HEADERS.get, map(len, strings))]:
            return None
        self._at += len(window) - len(rest)
        return strings

    def _many(self, count: int, depth: int) -> list[Reply]:
        """It goes on where it stopped, or a reply that comes in pieces would take square time."""
        offset = self._at - self._start
        items, end = self._progress.get(offset, ([], offset))
        at = self._at = self._start + end
        try:
            for _ in range(count - len(items)):
                items.append(self._reply(depth))
                at = self._at
        finally:
            self._progress[offset] = items, at - self._start
        return items


def _length(header: bytes) -> int:
    if not header.isdigit() or len(header) > 18:
        raise ProtocolError(f"{_start_of(header)} is not a length")
    return int(header)


def _refused(data: bytes) -> ProtocolError:
    return ProtocolError(f"{_start_of(data)} is not a reply")


def _goes_on(what: str, right: bytes, wrong: bytes) -> ProtocolError:
    """It shows the bytes on both sides of the fault, however far in that lies."""
    before = ("..." if len(right) > _SHOWN_BYTES else "") + quote(right[-_SHOWN_BYTES:])
    return ProtocolError(f"{what}, after {before}, goes on with {_start_of(wrong)}")


def _start_of(data: bytes) -> str:
    rest = len(data) - _SHOWN_BYTES
    return quote(data[:_SHOWN_BYTES]) + (f" and {rest:,} more bytes" if rest > 0 else "")
