"""Replies on their way to a client, encoded no faster than the client reads them."""

import asyncio
from collections.abc import Callable, Iterator

from redquake_reference.wire import Loose, Reply, encode_reply
from redquake_reference.wire.encoding import DoubleFormat, encode_in_pieces

_HIGH_WATER_BYTES = 1024 * 1024
_WRITE_BYTES = 64 * 1024
_AGGREGATES = (list, Loose)


class Outbox:
    def __init__(
        self, transport: asyncio.Transport, commit: Callable[[], bool], doubles: DoubleFormat
    ) -> None:
        """No byte leaves unless `commit` has just said that all it could reveal is stored."""
        self._commit = commit
        self._doubles = doubles
        transport.set_write_buffer_limits(_HIGH_WATER_BYTES)
        self._transport = transport
        self._ready = bytearray()
        self._rest_of_reply: Iterator[bytes] | None = None
        self._parked = bytearray()  # messages that must wait their turn
        self.is_full = False  # the connection keeps this equal to the transport's state
        self.awaits_reply = False  # a message that a command causes must not overtake its reply

    @property
    def parked_bytes(self) -> int:
        return len(self._parked) + len(self._ready)

    @property
    def held_bytes(self) -> int:
        """Beyond the little that any client may hold."""
        return len(self._parked) + self._transport.get_write_buffer_size() if self.is_full else 0

    def add_reply(self, reply: Reply, protocol: int) -> None:
        """Before the next reply, call `catch_up` until this is not full."""
        if self._parked and not self.awaits_reply:
            self._unpark()
        if isinstance(reply, _AGGREGATES):
            self._encode(encode_in_pieces(reply, protocol, self._doubles))
        else:
            self._add(encode_reply(reply, protocol, self._doubles))
        self.awaits_reply = False
        if self._parked:
            self.catch_up()

    def add_message(self, message: Reply, protocol: int) -> None:
        self._parked += encode_reply(message, protocol)
        if not self.awaits_reply:
            self.catch_up()

    def catch_up(self) -> None:
        if self._rest_of_reply is not None and not self.is_full:
            self._encode(self._rest_of_reply)
        if self._parked and not self.is_full:
            self._unpark()

    def flush(self) -> None:
        if self._commit() or self._transport.is_closing():
            self.send()

    def send(self) -> None:
        """Only straight after a commit."""
        if self._transport.is_closing():
            self.is_full = True
        elif self._ready:
            data, self._ready = self._ready, bytearray()
            self._transport.write(data)

    def _add(self, data: bytes | bytearray) -> None:
        self._ready += data
        if len(self._ready) > _WRITE_BYTES:
            self.flush()

    def _encode(self, pieces: Iterator[bytes]) -> None:
        self._rest_of_reply = pieces
        for piece in pieces:
            self._add(piece)
            if self.is_full:
                return
        self._rest_of_reply = None

    def _unpark(self) -> None:
        parked, self._parked = self._parked, bytearray()
        self._add(parked)
