"""Messages between this process and one that was forked from it."""

import pickle
import socket
import struct
import threading
from contextlib import suppress
from typing import Any

_LENGTH = struct.Struct("!Q")
_CHUNK_BYTES = 1 << 16


class Channel:
    """Unlike a `multiprocessing` pipe, it never waits on a peer that was paused in mid-message."""

    def __init__(self, end: socket.socket) -> None:
        self._end = end
        self._sending = threading.Lock()
        self._unread = bytearray()

    def send(self, message: object) -> None:
        """If the peer has ended, it is `receive` that says so."""
        body = pickle.dumps(message)
        with self._sending, suppress(ConnectionError):
            self._end.sendall(_LENGTH.pack(len(body)) + body)

    def receive(self) -> list[Any]:
        """Read once, and give the messages that are now whole. Raises `EOFError` at the end."""
        try:
            chunk = self._end.recv(_CHUNK_BYTES)
        except ConnectionError:
            chunk = b""
        if not chunk:
            raise EOFError
        self._unread += chunk
        messages = []
        while len(self._unread) >= _LENGTH.size:
            size = _LENGTH.size + _LENGTH.unpack_from(self._unread)[0]
            if len(self._unread) < size:
                break
            messages.append(pickle.loads(self._unread[_LENGTH.size : size]))
            del self._unread[:size]
        return messages
