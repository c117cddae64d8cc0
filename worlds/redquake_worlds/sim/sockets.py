"""Joins a client's sockets to the simulated network. The client has the other end of each."""

import asyncio
import re
import select
import socket
from collections.abc import Callable

from redquake_core.errors import UsageError
from redquake_reference.engine.table import find_command
from redquake_worlds.net.loop import HostLoop
from redquake_worlds.sim import syscalls

_CHUNK_BYTES = 1 << 18
# Libraries try CLIENT's subcommands as they connect, and know that a server may lack them.
_UNKNOWN = re.compile(
    rb"^-ERR unknown (?:command '([^']+)'|subcommand '([^']+)'\. Try (?!CLIENT)(\w+))", re.MULTILINE
)
_UNKNOWN_IN_SCRIPT = re.compile(rb"^-.*Unknown Redis command called from script", re.MULTILINE)


class _Connection(asyncio.Protocol):
    def __init__(self, end: socket.socket, loop: HostLoop, wake: Callable[[], None]) -> None:
        self.end = end
        self.error = 0
        self.port = 0
        self.transport: asyncio.WriteTransport | None = None
        self.unsent = bytearray()  # to the client
        self._loop = loop
        self._wake = wake
        self._is_ending = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.WriteTransport)
        self.transport, self.port = transport, transport.get_extra_info("sockname")[1]

    def data_received(self, data: bytes) -> None:
        if missing := _missing_command(data):
            cause = f"sent {missing}, which the simulated server lacks; a real one runs --on local"
            self._loop.stop_world(UsageError(f"{self._loop.name} {cause}"))
        self.unsent += data
        self.deliver()

    def eof_received(self) -> bool:
        self.connection_lost(None)
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        self.error = getattr(exc, "errno", 0)
        self._is_ending = True
        self.deliver()

    def deliver(self) -> None:
        try:
            if self.unsent:
                del self.unsent[: self.end.send(self.unsent)]
            if self._is_ending and not self.unsent:
                self.end.shutdown(socket.SHUT_RDWR if self.error else socket.SHUT_WR)
        except BlockingIOError:
            return
        except OSError:
            self.unsent.clear()  # the client has closed its end
        self._wake()


class ClientSockets:
    def __init__(self, loop: HostLoop, wake: Callable[[], None]) -> None:
        self._loop = loop
        self._wake = wake
        self._by_inode: dict[int, _Connection] = {}
        self._open: dict[int, _Connection] = {}  # by descriptor, in the order that they opened
        self._watcher = select.poll()

    def connect(self, call: syscalls.Connect, fd: int) -> bool:
        """Say whether there is such a host."""
        end = socket.socket(fileno=fd)
        end.setblocking(False)
        self._by_inode[call.inode] = connection = _Connection(end, self._loop, self._wake)
        host = call.host.removesuffix(syscalls.DOMAIN)
        if is_known := host in self._loop.network.hosts:
            self._loop.spawn(self._connect(connection, (host, call.port), call.padding))
        return is_known

    def state(self, inode: int) -> tuple[int, int]:
        return self._by_inode[inode].error, self._by_inode[inode].port

    def flush(self) -> None:
        """Pass on what the client has written, and what it had no room for."""
        readable = dict(self._watcher.poll(0))
        for fd, connection in list(self._open.items()):
            if connection.unsent:
                connection.deliver()
            if fd in readable:
                self._pass_on(fd, connection)

    def close(self) -> None:
        for connection in self._by_inode.values():
            connection.end.close()
            if connection.transport is not None:
                connection.transport.close()
        self._open.clear()

    async def _connect(
        self, connection: _Connection, address: tuple[str, int], padding: int
    ) -> None:
        try:
            await self._loop.network.connect(self._loop, lambda: connection, address)
        except ConnectionError as error:
            connection.error = error.errno or 0
            connection.end.close()
        if (fd := connection.end.fileno()) >= 0:
            while padding:
                padding -= len(connection.end.recv(padding))
            self._open[fd] = connection
            self._watcher.register(fd, select.POLLIN)
        elif connection.transport is not None:
            connection.transport.close()
        self._wake()

    def _pass_on(self, fd: int, connection: _Connection) -> None:
        assert connection.transport is not None
        data = b""
        while fd in self._open:
            try:
                data = connection.end.recv(_CHUNK_BYTES)
            except BlockingIOError:
                return
            except ConnectionError:  # it closed with replies unread
                data = b""
            if not data:
                del self._open[fd]
                self._watcher.unregister(fd)
                connection.transport.write_eof()
                if _has_hung_up(connection.end):
                    connection.transport.close()
                    connection.end.close()
                return
            connection.transport.write(data)
            if len(data) > select.PIPE_BUF:
                self._wake()  # it may be waiting for room


def _has_hung_up(end: socket.socket) -> bool:
    """Or has it only stopped writing?"""
    watcher = select.poll()
    watcher.register(end, select.POLLIN)
    return any(events & select.POLLHUP for _, events in watcher.poll(0))


def _missing_command(data: bytes) -> str | None:
    """One that only another version has is missing from the real server too."""
    if b"nknown " not in data:  # much quicker than the patterns
        return None
    for command, subcommand, container in _UNKNOWN.findall(data):
        words = [command] if command else [container, subcommand]
        if find_command(words) is None:
            return repr(b" ".join(words).decode(errors="replace"))
    return "a command from a script" if _UNKNOWN_IN_SCRIPT.search(data) else None
