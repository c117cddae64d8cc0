"""A client's child process, for a library that has threads and sockets of its own."""

import asyncio
import socket
import sys
from typing import Any

import msgspec

from redquake_worlds.process.host import RealHost, outside
from redquake_worlds.world import WorldError

LONGEST_MESSAGE = 65536


class ChildProcess:
    """It pauses and dies with its host, and faults strike its connections to the nodes.

    It is `python -m module FD`, and answers each JSON packet on that socket with another.
    """

    def __init__(self, host: RealHost, module: str) -> None:
        self._host = host
        self._module = module
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._socket.setblocking(False)
        host.workspace.on_close.enter_context(self._socket)
        with theirs:
            command = [sys.executable, "-m", module, "0"]
            self._child = host.workspace.launch(host.loop.name, command, stdin=theirs.fileno())
        host.loop.adopt(self._child)

    async def ask(self, message: object) -> Any:
        """If this is cancelled the answer is still to come, so `kill` it then."""
        answer = await outside(self._exchange(msgspec.json.encode(message)))
        if not answer:
            log = self._host.workspace.log(self._host.loop.name)
            raise WorldError(f"{self._module} ended by itself: {log.strip()}")
        return msgspec.json.decode(answer)

    def kill(self) -> None:
        self._child.kill()

    async def _exchange(self, message: bytes) -> bytes:
        loop = asyncio.get_running_loop()
        try:
            await loop.sock_sendall(self._socket, message)
            return await loop.sock_recv(self._socket, LONGEST_MESSAGE)
        except ConnectionError:
            return b""
