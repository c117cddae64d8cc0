"""`_socket`. A TCP connection is one end of a real socket pair, whose other end the kernel has."""

import _socket
import errno
import os
from _socket import AF_INET, AF_INET6, MSG_DONTWAIT, SO_ERROR, SOCK_STREAM, SOL_SOCKET, socketpair
from _socket import socket as RealSocket
from select import POLLIN, POLLOUT
from typing import Any, NoReturn

from redquake_worlds.sim import syscalls
from redquake_worlds.sim.runtime.descriptors import wait_for
from redquake_worlds.sim.runtime.scheduler import SCHEDULER
from redquake_worlds.sim.runtime.stand_ins import os_error, replace

_PADDING = bytes(1 << 16)
_OWN_ADDRESS = "127.0.0.1"

_peers: dict[int, tuple[str, int]] = {}  # by the socket's inode


class Socket(RealSocket):
    __slots__ = ()

    def connect(self, address: Any) -> None:
        if number := self.connect_ex(address):
            is_timeout = number == errno.EAGAIN
            raise TimeoutError("timed out") if is_timeout else os_error(number)

    def connect_ex(self, address: Any) -> int:
        if not self._is_internet or self.type != SOCK_STREAM:
            SCHEDULER.refuse(f"tried to reach {address!r}, outside the simulation")
        if self._inode not in _peers:
            self._begin_connecting(os.fsdecode(address[0]), address[1])
        if self.gettimeout() == 0:
            return errno.EINPROGRESS
        if not wait_for(self.fileno(), POLLOUT, SCHEDULER.deadline(self.gettimeout())):
            return errno.EAGAIN
        return self._state()[0]

    def _begin_connecting(self, host: str, port: int) -> None:
        """A socket that is still connecting is not writable, so it is filled until it is not."""
        near, far = socketpair()
        padding = 0
        while not padding or wait_for(near.fileno(), POLLOUT, 0):
            padding += near.send(_PADDING, MSG_DONTWAIT)
        os.dup2(near.fileno(), self.fileno(), inheritable=False)
        near.close()
        self.settimeout(self.gettimeout())
        _peers[self._inode] = host, port
        is_known = SCHEDULER.call(syscalls.Connect(host, port, self._inode, padding), far.fileno())
        far.close()
        if not is_known:
            _refuse_host(host)

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        self._wait(POLLIN, flags)
        return RealSocket.recv(self, size, flags) or self._end(b"")

    def recv_into(self, buffer: Any, nbytes: int = 0, flags: int = 0) -> int:
        self._wait(POLLIN, flags)
        return RealSocket.recv_into(self, buffer, nbytes, flags) or self._end(0)

    def recvfrom(self, size: int, flags: int = 0, /) -> Any:
        return self.recv(size, flags), None

    def recvmsg(self, size: int, room: int = 0, flags: int = 0, /) -> Any:
        self._wait(POLLIN, flags)
        return RealSocket.recvmsg(self, size, room, flags)

    def send(self, data: Any, flags: int = 0, /) -> int:
        self._wait(POLLOUT, flags)
        return self._sent(RealSocket.send(self, data, flags | MSG_DONTWAIT))

    def sendall(self, data: Any, flags: int = 0, /) -> None:
        view = memoryview(data).cast("B")
        while view := view[self.send(view, flags) :]:
            pass

    def sendmsg(self, buffers: Any, rights: Any = (), flags: int = 0, address: Any = None) -> int:
        if address is not None:
            self.sendto(address)
        self._wait(POLLOUT, flags)
        return self._sent(RealSocket.sendmsg(self, buffers, rights, flags | MSG_DONTWAIT))

    def sendto(self, *args: Any) -> NoReturn:
        SCHEDULER.refuse(f"called sendto, for {args[-1]!r}, outside the simulation")

    def bind(self, address: Any) -> NoReturn:
        if SCHEDULER.library_imports:  # as urllib3 does, to learn whether there is IPv6
            raise os_error(errno.EADDRNOTAVAIL)
        SCHEDULER.refuse(f"called bind, for {address!r}; a simulated client cannot listen")

    def listen(self, backlog: int = 0, /) -> NoReturn:
        SCHEDULER.refuse("called listen; a simulated client cannot")

    def getpeername(self) -> Any:
        return _peers.get(self._inode) or RealSocket.getpeername(self)

    def getsockname(self) -> Any:
        if self._inode in _peers:
            return SCHEDULER.hostname, self._state()[1]
        return RealSocket.getsockname(self)

    def setsockopt(self, level: int, *option: Any) -> None:
        if not self._is_internet:  # TCP's options mean nothing to a socket pair
            RealSocket.setsockopt(self, level, *option)

    def getsockopt(self, level: int, option: int, *size: Any) -> Any:
        if self._inode in _peers and (level, option) == (SOL_SOCKET, SO_ERROR):
            return self._state()[0]
        if self._inode in _peers and level != SOL_SOCKET:
            return 0
        return RealSocket.getsockopt(self, level, option, *size)

    @property
    def _is_internet(self) -> bool:
        return super().family in (AF_INET, AF_INET6)  # a subclass makes an enum of it

    @property
    def _inode(self) -> int:
        return os.fstat(self.fileno()).st_ino

    def _state(self) -> tuple[int, int]:
        state: tuple[int, int] = SCHEDULER.call(syscalls.SocketState(self._inode))
        return state

    def _wait(self, events: int, flags: int) -> None:
        timeout_s = self.gettimeout()
        if self.fileno() < 0 or timeout_s == 0 or flags & MSG_DONTWAIT:
            SCHEDULER.tick()
        elif not wait_for(self.fileno(), events, SCHEDULER.deadline(timeout_s)):
            raise TimeoutError("timed out")

    def _sent(self, size: int) -> int:
        """If a pause strikes before a command, the wait for its reply begins only after that."""
        if self._is_internet:
            sent_ns = SCHEDULER.call(syscalls.Sent(SCHEDULER.writer()))
            SCHEDULER.now_ns = max(SCHEDULER.now_ns, sent_ns)
        return size

    def _end(self, nothing: Any) -> Any:
        if self._inode in _peers and (number := self._state()[0]):
            raise os_error(number)
        return nothing


def has_dialled() -> bool:
    return bool(_peers)


def _refuse_host(host: str) -> NoReturn:
    SCHEDULER.refuse(f"tried to reach {host}, outside the simulation, where Redis is at env.url")


def _getaddrinfo(host: Any, port: Any, *hints: int, **more: int) -> list[Any]:
    """A simulated host's name is its address. The kernel refuses any other when it is dialled."""
    return [(AF_INET, SOCK_STREAM, _socket.IPPROTO_TCP, "", (_resolve(host), int(port or 0)))]


class _NoHostYet(BaseException):
    """Ends an import in the template, so that each client does it for itself."""


def _hostname() -> str:
    """Celery reads it on import, and names its worker after it."""
    if not SCHEDULER.has_started:
        raise _NoHostYet
    return SCHEDULER.hostname


def _resolve(host: Any) -> str:
    return _OWN_ADDRESS if host in (None, "localhost", SCHEDULER.hostname) else os.fsdecode(host)


def _host_entry(host: str) -> tuple[str, list[str], list[str]]:
    return host, [], [_resolve(host)]


def install() -> None:
    vars(_socket).update(socket=Socket, SocketType=Socket)
    replace(
        _socket,
        getaddrinfo=_getaddrinfo,
        gethostbyname=_resolve,
        gethostbyname_ex=_host_entry,
        gethostbyaddr=_host_entry,
        getnameinfo=lambda address, flags: (address[0], str(address[1])),
        gethostname=_hostname,
    )
