"""Bytes from a client to commands, with Redis's limits and its protocol errors."""

import re
from collections import deque

from redquake_reference.wire.inline import split_words
from redquake_reference.wire.replies import ProtocolError

MAX_LINE_BYTES = 64 * 1024
MAX_BULK_BYTES = 512 * 1024 * 1024
MAX_ARGUMENTS = 2**31 - 1
MAX_REQUEST_BYTES = 1024 * 1024 * 1024
_MAX_UNAUTHENTICATED_ARGUMENTS = 10
_MAX_UNAUTHENTICATED_BULK_BYTES = 16 * 1024
BYTES_PER_ARGUMENT = 48  # what Python spends on keeping one, however short

_NUMBER = re.compile(rb"0|-?[1-9]\d{0,17}")
_COUNTS = {b"*%d" % count: count for count in range(1, 64)}
_LENGTHS = {b"$%d" % length: length for length in range(2048)}


class RequestParser:
    """`feed` it bytes and take whole commands from `commands`.

    After a malformed request, `error` is set and nothing more is read.
    """

    def __init__(self) -> None:
        self.commands: deque[list[bytes]] = deque()
        self.error: ProtocolError | None = None
        self.authenticated = True  # a stranger's requests are held to far lower limits
        self._buffer = bytearray()
        self._arguments: list[bytes] = []
        self._arguments_left = 0
        self._bulk_bytes: int | None = None
        self._request_bytes = 0

    @property
    def held_bytes(self) -> int:
        """The memory that the unfinished request takes."""
        return len(self._buffer) + self._request_bytes

    def feed(self, data: bytes) -> None:
        if self.error is not None:
            return
        if not self._buffer and not self._arguments_left and self.authenticated:
            data = self._take_small_commands(data)
            if not data:
                return
        self._buffer += data
        try:
            while self._take_argument() if self._arguments_left else self._take_header():
                pass
        except ProtocolError as error:
            self.error = error
            self._buffer.clear()
            self._arguments.clear()

    def _take_small_commands(self, data: bytes) -> bytes:
        """The usual case by one split: whole commands of short arguments. Returns the rest."""
        lines = data.split(b"\r\n")
        last = len(lines) - 1
        at = 0
        while count := _COUNTS.get(lines[at]):
            end = at + 1 + 2 * count
            arguments = lines[at + 2 : end : 2]
            lengths = map(_LENGTHS.get, lines[at + 1 : end : 2])
            if end > last or [*lengths] != [*map(len, arguments)]:
                break
            self.commands.append(arguments)
            at = end
        return b"\r\n".join(lines[at:])

    def _take_header(self) -> bool:
        if not self._buffer.startswith(b"*"):
            return self._take_inline()
        line = self._take_line("too big mbulk count string")
        if line is None:
            return False
        if not _NUMBER.fullmatch(line, 1) or int(line[1:]) > MAX_ARGUMENTS:
            raise ProtocolError("invalid multibulk length")
        self._arguments_left = max(0, int(line[1:]))
        if self._arguments_left > _MAX_UNAUTHENTICATED_ARGUMENTS and not self.authenticated:
            raise ProtocolError("unauthenticated multibulk length")
        return True

    def _take_inline(self) -> bool:
        end = self._find(b"\n", "too big inline request")
        if end < 0:
            return False
        if words := split_words(bytes(self._buffer[:end])):
            self.commands.append(words)
        del self._buffer[: end + 1]
        return True

    def _take_argument(self) -> bool:
        if self._bulk_bytes is None:
            line = self._take_line("too big bulk count string")
            if line is None:
                return False
            self._bulk_bytes = self._bulk_length(line)
        if len(self._buffer) < self._bulk_bytes + 2:
            return False
        self._arguments.append(bytes(self._buffer[: self._bulk_bytes]))
        del self._buffer[: self._bulk_bytes + 2]
        self._request_bytes += self._bulk_bytes + BYTES_PER_ARGUMENT
        self._bulk_bytes = None
        self._arguments_left -= 1
        if not self._arguments_left:
            self.commands.append(self._arguments)
            self._arguments, self._request_bytes = [], 0
        return True

    def _bulk_length(self, line: bytes) -> int:
        if not line.startswith(b"$"):
            raise ProtocolError(f"expected '$', got '{line[:1].decode('latin-1') or ' '}'")
        if not _NUMBER.fullmatch(line, 1) or not 0 <= int(line[1:]) <= MAX_BULK_BYTES:
            raise ProtocolError("invalid bulk length")
        length = int(line[1:])
        if length > _MAX_UNAUTHENTICATED_BULK_BYTES and not self.authenticated:
            raise ProtocolError("unauthenticated bulk length")
        if self._request_bytes + length > MAX_REQUEST_BYTES:
            raise ProtocolError("too big request")
        return length

    def _take_line(self, too_big: str) -> bytes | None:
        end = self._find(b"\r", too_big)
        if not 0 <= end < len(self._buffer) - 1:
            return None
        line = bytes(self._buffer[:end])
        del self._buffer[: end + 2]
        return line

    def _find(self, terminator: bytes, too_big: str) -> int:
        end = self._buffer.find(terminator, 0, MAX_LINE_BYTES + 1)
        if end < 0 and len(self._buffer) > MAX_LINE_BYTES:
            raise ProtocolError(too_big)
        return end
