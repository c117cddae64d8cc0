"""Blocking sockets, over the simulated network."""

import asyncio
import errno
import io
import os
import select
import socket
from collections.abc import Iterable
from typing import Any, Self

from redquake_worlds.sim.shim.process import Process
from redquake_worlds.sim.shim.standing_in import Override, Simulated, for_function, for_method
from redquake_worlds.sim.shim.threads import Waiters, running_thread

_FIRST_DESCRIPTOR = 1 << 24  # far past any real one, so that no real call can take it for one
_DONT_WAIT, _PEEK = int(socket.MSG_DONTWAIT), int(socket.MSG_PEEK)  # to test an enum is slow
_WAITING = "on a socket"


def _error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


class _Inbox(asyncio.Protocol):
    """The kernel's side of a socket."""

    def __init__(self) -> None:
        self.data = bytearray()
        self.ended = False
        self.error: Exception | None = None
        self.readers = Waiters()

    def is_readable(self) -> bool:
        return bool(self.data) or self.ended

    def data_received(self, data: bytes) -> None:
        self.data += data
        self.readers.wake()

    def eof_received(self) -> bool:
        self.connection_lost(None)
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        self.ended, self.error = True, exc
        self.readers.wake()


class SimSocket:
    """A client's TCP socket. As everywhere in the simulation, a write never has to wait."""

    family, type, proto = socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP

    def __init__(self, process: Process) -> None:
        self.inbox = _Inbox()
        self._process = process
        self._descriptor = _FIRST_DESCRIPTOR + next(process.serials)
        self._timeout_s = socket.getdefaulttimeout()
        self._transport: asyncio.Transport | None = None
        self._closed = False

    def connect(self, address: tuple[str, int]) -> None:
        inbox, process = self.inbox, self._process
        process.loop.network.check_reachable(process.loop, address[0])
        process.blockable_thread(_WAITING)
        connecting = process.loop.create_connection(lambda: inbox, *address[:2])
        self._transport, _ = process.wait_for(connecting, _WAITING, self._timeout_s or None)

    def send(self, data: Any, flags: int = 0) -> int:
        transport, loop = self._connected(), self._process.loop
        if transport.is_closing():
            raise self.inbox.error or _error(errno.EPIPE)
        transport.write(data)
        if not loop.awake and (thread := running_thread()):  # the write set off a fault
            thread.wait(0)
        return memoryview(data).nbytes

    def sendall(self, data: Any, flags: int = 0) -> None:
        self.send(data)

    def recv(self, size: int, flags: int = 0) -> bytes:
        self._connected()
        inbox = self.inbox
        if not inbox.is_readable():
            if self._timeout_s == 0 or flags & _DONT_WAIT:
                raise _error(errno.EAGAIN)
            thread = self._process.blockable_thread(_WAITING)
            if not thread.wait_until(inbox.is_readable, self._timeout_s, inbox.readers):
                raise TimeoutError("timed out")
        if inbox.error and not inbox.data:
            raise _error(errno.ECONNRESET)
        data = bytes(inbox.data[:size])
        if not flags & _PEEK:
            del inbox.data[:size]
        return data

    def recv_into(self, buffer: Any, size: int = 0, flags: int = 0) -> int:
        data = self.recv(size or len(buffer), flags)
        buffer[: len(data)] = data
        return len(data)

    def makefile(self, mode: str = "r", buffering: int | None = None, **options: Any) -> Any:
        stream = _Stream(self)
        buffered = io.BufferedRWPair(stream, stream)
        return buffered if "b" in mode else io.TextIOWrapper(buffered, **options)

    def shutdown(self, how: int) -> None:
        transport = self._connected()
        if how == socket.SHUT_WR:
            transport.write_eof()
        elif how == socket.SHUT_RDWR:
            transport.close()

    def close(self) -> None:
        self._closed = True
        if self._transport is not None:
            self._transport.close()

    __del__ = close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def fileno(self) -> int:
        return -1 if self._closed else self._descriptor

    def getsockname(self) -> Any:
        return self._connected().get_extra_info("sockname")

    def getpeername(self) -> Any:
        return self._connected().get_extra_info("peername")

    def settimeout(self, timeout_s: float | None) -> None:
        self._timeout_s = timeout_s

    def gettimeout(self) -> float | None:
        return self._timeout_s

    def setblocking(self, blocking: bool) -> None:
        self._timeout_s = None if blocking else 0.0

    def setsockopt(self, *option: object) -> None:
        pass

    def getsockopt(self, *option: object) -> int:
        return 0

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(socket.socket, name):
            self._process.refuse(f"used a socket's {name}, which the simulation does not have")
        raise AttributeError(name)

    def _connected(self) -> asyncio.Transport:
        if self._closed or self._transport is None:
            raise _error(errno.EBADF if self._closed else errno.ENOTCONN)
        return self._transport


class _Stream(io.RawIOBase):
    def __init__(self, connected: SimSocket) -> None:
        self._socket = connected

    def readable(self) -> bool:
        return True

    writable = readable

    def readinto(self, buffer: Any) -> int:
        return self._socket.recv_into(buffer)

    def write(self, data: Any) -> int:
        return self._socket.send(data)


class _Poll:
    def __init__(self, process: Process) -> None:
        self._process = process
        self._wanted: dict[SimSocket, int] = {}

    def register(self, watched: SimSocket, events: int = select.POLLIN | select.POLLOUT) -> None:
        self._wanted[_simulated(self._process, watched)] = events

    modify = register

    def unregister(self, watched: SimSocket) -> None:
        del self._wanted[watched]

    def poll(self, timeout_ms: float | None = None) -> list[tuple[int, int]]:
        self.wait(None if timeout_ms is None or timeout_ms < 0 else timeout_ms / 1000)
        return self._events()

    def wait(self, timeout_s: float | None) -> None:
        if timeout_s != 0 and not self._events():
            readers = (each.inbox.readers for each in self._wanted)
            self._process.blockable_thread(_WAITING).wait_until(self._events, timeout_s, *readers)

    def _events(self) -> list[tuple[int, int]]:
        found = []
        for watched, wanted in self._wanted.items():
            inbox = watched.inbox
            events = wanted & (select.POLLOUT | select.POLLIN * inbox.is_readable())
            if events := events | select.POLLHUP * inbox.ended:
                found.append((watched.fileno(), events))
        return found


def _select(
    process: Process,
    reading: Iterable[SimSocket],
    writing: Iterable[SimSocket],
    failing: Iterable[SimSocket],
    timeout_s: float | None = None,
) -> tuple[list[SimSocket], list[SimSocket], list[SimSocket]]:
    reading, writing, poll = list(reading), list(writing), _Poll(process)
    for each in reading:
        poll.register(each, select.POLLIN)
    poll.wait(0 if writing else timeout_s)
    return [each for each in reading if each.inbox.is_readable()], writing, []


def _simulated(process: Process, watched: object) -> SimSocket:
    if not isinstance(watched, SimSocket):
        process.refuse(f"waited on {watched!r}, which is not a simulated socket")
    return watched


def _new_socket(
    process: Process, cls: type, family: int = -1, type: int = -1, *rest: Any, **options: Any
) -> SimSocket:
    is_tcp = family in (-1, socket.AF_INET, socket.AF_INET6) and type in (-1, socket.SOCK_STREAM)
    if cls is not socket.socket or not is_tcp:
        process.refuse("opened a socket that is not plain TCP, which the simulation does not have")
    return SimSocket(process)


def _resolve(process: Process, host: str) -> str:
    """A simulated host's name is its address."""
    process.loop.network.check_reachable(process.loop, host)
    return host


def _getaddrinfo(process: Process, host: str, port: Any, *hints: int, **more: int) -> list[Any]:
    address = _resolve(process, host), int(port or 0)
    return [(SimSocket.family, SimSocket.type, SimSocket.proto, "", address)]


def _refuse_real_socket(process: Process, *args: object) -> None:
    process.refuse("used a real connection, opened before the simulation; connect to env.url")


NAMES: dict[Any, Simulated] = {
    socket.getaddrinfo: _getaddrinfo,
    socket.gethostbyname: _resolve,
    select.poll: _Poll,
    select.select: _select,
}

OVERRIDES = [
    Override(
        socket.socket, "__new__", staticmethod(for_function(socket.socket.__new__, _new_socket))
    ),
    # Python raises no audit event for these.
    *(for_method(socket.socket, name, _refuse_real_socket) for name in ("send", "sendall")),
]
