"""Messages, and descriptors with them, between two processes of ours.

It uses only what the simulated runtime leaves as it is, so it works on both sides of that.
"""

import pickle
import struct
from _socket import CMSG_SPACE, SCM_RIGHTS, SOL_SOCKET, socket
from array import array
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

_LENGTH = struct.Struct("!Q")
_CHUNK_BYTES = 1 << 16
_ROOM_FOR_FDS = CMSG_SPACE(64)


class Channel:
    """Unlike a `multiprocessing` pipe, it need never wait on a peer paused in mid-message."""

    def __init__(self, fd: int) -> None:
        self.socket = socket(fileno=fd)
        self.socket.setblocking(True)
        self.fds: deque[int] = deque()  # as they came; each message says how many are its own
        self.messages: deque[Any] = deque()
        self._unread = bytearray()

    def fileno(self) -> int:
        return self.socket.fileno()

    def close(self) -> None:
        self.socket.close()

    def send(self, *messages: object, fds: Sequence[int] = ()) -> None:
        """If the peer has ended, it is `read` that says so."""
        body = pickle.dumps(messages)
        data = _LENGTH.pack(len(body)) + body
        with suppress(ConnectionError):
            if fds:
                rights = SOL_SOCKET, SCM_RIGHTS, array("i", fds)
                data = data[self.socket.sendmsg([data], [rights]) :]
            if data:
                self.socket.sendall(data)

    def receive(self) -> Any:
        while not self.messages:
            self.read()
        return self.messages.popleft()

    def read(self) -> None:
        """Read once, and add the messages that are now whole. Raises `EOFError` at the end."""
        try:
            chunk, rights, _, _ = self.socket.recvmsg(_CHUNK_BYTES, _ROOM_FOR_FDS)
        except ConnectionError:
            chunk = b""
        if not chunk:
            raise EOFError
        for _, _, numbers in rights:
            self.fds.extend(array("i", numbers))
        unread = self._unread
        unread += chunk
        while len(unread) >= _LENGTH.size:
            size = _LENGTH.size + _LENGTH.unpack_from(unread)[0]
            if len(unread) < size:
                break
            body = unread[_LENGTH.size : size]
            del unread[:size]
            self.messages.extend(pickle.loads(body))
