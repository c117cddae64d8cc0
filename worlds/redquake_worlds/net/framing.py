"""Finds where commands end in a client's bytes, so that a fault can strike between two."""

import re
from itertools import pairwise

STAGE = "SYNCSLOTS "  # begins the name of each command of an atomic slot migration

_ARRAY = re.compile(rb"\*([1-9]\d{0,9})\r\n")
_BULK = re.compile(rb"\$(\d{1,10})\r\n")
_UNFINISHED_HEADER = re.compile(rb"([*$]\d{0,10}\r?)?")
_SYNCSLOTS = rb"\$7\r\nCLUSTER\r\n\$9\r\nSYNCSLOTS\r\n\$\d+\r\n([A-Z-]+)\r\n"
_STAGE = re.compile(rb"\*\d+\r\n" + _SYNCSLOTS)
_BARE_STAGE = re.compile(rb"\*3\r\n" + _SYNCSLOTS)
_LINES_AFTER = {b"*%d" % words: 2 * words + 1 for words in range(1, 64)}
_BULK_HEADERS = {length: b"$%d" % length for length in range(1024)}


class CommandSplitter:
    def __init__(self) -> None:
        self._unfinished = b""

    def feed(self, data: bytes) -> list[tuple[str | None, bytes]]:
        """Give the name and bytes of each whole command. Bytes that are not one have no name."""
        data = self._unfinished + data
        if (only := _name_if_one_command(data)) is not None:
            self._unfinished = b""
            return [(only, data)]
        pieces: list[tuple[str | None, bytes]] = []
        start = 0
        while start < len(data):
            try:
                name, end = _measure(data, start)
            except EOFError:
                break
            except ValueError:
                name, end = None, len(data)
            pieces.append((name, data[start:end]))
            start = end
        self._unfinished = data[start:]
        return pieces


def stage_of(command: bytes) -> str | None:
    """Such as `SYNCSLOTS PAUSED`, for a command of an atomic slot migration."""
    found = _STAGE.match(command)
    return STAGE + found[1].decode() if found else None


def split_at_stages(data: bytes) -> list[tuple[str | None, bytes]]:
    """The end that was dialled mixes commands with replies, so nothing is held back to be whole."""
    edges = [0, *(edge for found in _BARE_STAGE.finditer(data) for edge in found.span()), len(data)]
    pieces = enumerate(data[start:end] for start, end in pairwise(edges))
    return [(stage_of(piece) if at % 2 else None, piece) for at, piece in pieces if piece]


def _name_if_one_command(data: bytes) -> str | None:
    """The usual write is one short command, which this tells without a loop."""
    lines = data.split(b"\r\n")
    if _LINES_AFTER.get(lines[0]) != len(lines) - 1 or lines[-1]:
        return None
    if lines[1:-1:2] != list(map(_BULK_HEADERS.get, map(len, lines[2::2]))):
        return None
    return lines[2].upper().decode("latin-1")


def _measure(data: bytes, start: int) -> tuple[str, int]:
    """The name and the end of the array of bulk strings at `start`."""
    header = _ARRAY.match(data, start)
    if header is None:
        raise _mismatch(data, start)
    name = None
    position = header.end()
    for _ in range(int(header[1])):
        word = _BULK.match(data, position)
        if word is None:
            raise _mismatch(data, position)
        position = word.end() + int(word[1]) + 2
        if name is None:
            name = data[word.end() : position - 2].upper().decode("latin-1")
    if position > len(data):
        raise EOFError
    return name or "", position


def _mismatch(data: bytes, position: int) -> Exception:
    return EOFError() if _UNFINISHED_HEADER.fullmatch(data[position:]) else ValueError()
