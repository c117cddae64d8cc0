"""Replies on their way to a client, encoded no faster than the client reads them."""

import asyncio
from collections.abc import Iterator

from redquake_reference.wire import Loose, Reply, encode_reply
from redquake_reference.wire.encoding import encode_in_pieces

_HIGH_WATER_BYTES = 1024 * 1024
_WRITE_BYTES = 64 * 1024
_AGGREGATES = (list, Loose)


class Outbox:
    def __init__(self, transport: asyncio.Transport) -> None:
        transport.set_write_buffer_limits(_HIGH_WATER_BYTES)
        self._transport = transport
        self._ready = bytearray()
        self._rest_of_reply: Iterator[bytes] | None = None
        self._parked = bytearray()  # messages that must wait their turn
        self.is_full = False
        self.awaits_reply = False  # a message that a command causes must not overtake its reply

    @property
    def parked_bytes(self) -> int:
        return len(self._parked)

    @property
    def held_bytes(self) -> int:
        """Beyond the little that any client may hold."""
        return len(self._parked) + self._transport.get_write_buffer_size() if self.is_full else 0

    def add_reply(self, reply: Reply, protocol: int) -> None:
        """The next reply must wait until this is not full."""
        if self._parked and not self.awaits_reply:
            self._unpark()
        if isinstance(reply, _AGGREGATES):
            self._encode(encode_in_pieces(reply, protocol))
        else:
            self._ready += encode_reply(reply, protocol)
            if len(self._ready) > _WRITE_BYTES:
                self.flush()
        self.awaits_reply = False
        if self._parked and self._rest_of_reply is None:
            self._unpark()

    def add_message(self, message: Reply, protocol: int) -> None:
        if self.is_full or self.awaits_reply:
            self._parked += encode_reply(message, protocol)
        else:
            self.add_reply(message, protocol)

    def drained(self) -> None:
        self.is_full = False
        if self._rest_of_reply is not None:
            self._encode(self._rest_of_reply)
        if self._rest_of_reply is None:
            self._unpark()
        self.flush()

    def flush(self) -> None:
        data, self._ready = self._ready, bytearray()
        if self._transport.is_closing():
            self.is_full = True
        elif data:
            self._transport.write(data)

    def _encode(self, pieces: Iterator[bytes]) -> None:
        self._rest_of_reply = pieces
        for piece in pieces:
            self._ready += piece
            if len(self._ready) > _WRITE_BYTES:
                self.flush()
                if self.is_full:
                    return
        self._rest_of_reply = None

    def _unpark(self) -> None:
        self._ready += self._parked
        self._parked.clear()
