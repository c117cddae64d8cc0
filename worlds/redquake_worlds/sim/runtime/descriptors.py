"""Reading, writing and waiting on pipes and other descriptors."""

import fcntl
import io
import os
import select
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from os import close, closerange, read, readv, write
from select import POLLIN, POLLOUT, poll
from select import select as real_select
from typing import Any, Self

from redquake_worlds.sim.runtime import clocks
from redquake_worlds.sim.runtime.scheduler import SCHEDULER
from redquake_worlds.sim.runtime.stand_ins import replace

_FILE_LOCK_POLL_S = 0.01
_open = io.open
_epoll: Any = getattr(select, "epoll", None)


def wait_for(fd: int, events: int, deadline_ns: int | None = None) -> bool:
    watcher = poll()
    watcher.register(fd, events)
    return SCHEDULER.wait(lambda: watcher.poll(0), deadline_ns)


def _may_wait(fd: int, events: int) -> bool:
    """A call on the wrong end of a pipe fails at once."""
    flags = fcntl.fcntl(fd, fcntl.F_GETFL)
    wrong_end = os.O_WRONLY if events == POLLIN else os.O_RDONLY
    return not flags & os.O_NONBLOCK and flags & os.O_ACCMODE != wrong_end


def _wait_unless_nonblocking(fd: int, events: int) -> None:
    if _may_wait(fd, events):
        wait_for(fd, events)
    else:
        SCHEDULER.tick()


def _read(fd: int, size: int, /) -> bytes:
    if size:
        _wait_unless_nonblocking(fd, POLLIN)
    return read(fd, size)


def _readv(fd: int, buffers: Any, /) -> int:
    _wait_unless_nonblocking(fd, POLLIN)
    return readv(fd, buffers)


def _write(fd: int, data: Any, /) -> int:
    """A pipe that has any room takes `PIPE_BUF` bytes without waiting."""
    if not _may_wait(fd, POLLOUT) or not _is_stream(fd):
        return write(fd, data)
    view, written = memoryview(data).cast("B"), 0
    while written < len(view):
        wait_for(fd, POLLOUT)
        written += write(fd, view[written : written + select.PIPE_BUF])
    return written


def _is_stream(fd: int) -> bool:
    mode = os.fstat(fd).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


class _Pipe(io.FileIO):
    """The plain one waits in C."""

    read, readall = io.RawIOBase.read, io.RawIOBase.readall  # type: ignore[assignment]

    def readinto(self, buffer: Any) -> int | None:
        _wait_unless_nonblocking(self.fileno(), POLLIN)
        return super().readinto(buffer)

    def write(self, data: Any) -> int:
        return (
            _write(self.fileno(), data) if os.get_blocking(self.fileno()) else super().write(data)
        )


def _open_file(file: Any, mode: str = "r", buffering: int = -1, *args: Any, **options: Any) -> Any:
    own_folder = f"/proc/{SCHEDULER.pid}/"  # psutil reads it, but no real process has that pid
    if str(file).startswith(own_folder):
        file = str(file).replace(own_folder, "/proc/self/")
    if type(file) is not int or not _is_stream(file):
        return _open(file, mode, buffering, *args, **options)
    options |= zip(("encoding", "errors", "newline", "closefd"), args, strict=False)
    raw = _Pipe(file, mode.replace("t", ""), options.pop("closefd", True))
    if buffering == 0:
        return raw
    buffered = io.BufferedReader(raw) if "r" in mode else io.BufferedWriter(raw)
    if "b" in mode:
        return buffered
    return io.TextIOWrapper(buffered, line_buffering=buffering == 1, **options)


def _deadline(timeout: float | None, unit_s: float) -> int | None:
    return None if timeout is None or timeout < 0 else SCHEDULER.deadline(timeout * unit_s)


def _select(
    reading: Iterable[Any], writing: Iterable[Any], failing: Iterable[Any], timeout: Any = None
) -> Any:
    if timeout is not None and timeout < 0:
        raise ValueError("timeout must be non-negative")
    lists = list(reading), list(writing), list(failing)

    def is_ready() -> bool:
        try:
            return any(real_select(*lists, 0))
        except (OSError, TypeError, ValueError):  # which is for the caller to hear
            return True

    SCHEDULER.wait(is_ready, _deadline(timeout, 1))
    return real_select(*lists, 0)


class _Poll:
    def __init__(self) -> None:
        self._real = real = poll()
        self.register, self.modify, self.unregister = real.register, real.modify, real.unregister

    def poll(self, timeout: float | None = None) -> list[tuple[int, int]]:
        SCHEDULER.wait(lambda: self._real.poll(0), _deadline(timeout, 0.001))
        return self._real.poll(0)


class _Epoll:
    def __init__(self, *args: Any, **options: Any) -> None:
        self._real = _epoll(*args, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._real.close()

    def poll(self, timeout: float | None = None, maxevents: int = -1) -> Any:
        """To ask the epoll itself would use up an edge, so its own descriptor is watched."""
        wait_for(self._real.fileno(), POLLIN, _deadline(timeout, 1))
        return self._real.poll(0, maxevents)


def _polling_for(lock: Callable[..., None]) -> Callable[..., None]:
    """Another client may hold a file's lock, and the kernel hears nothing of its release."""

    def lock_file(fd: Any, operation: int, *args: int) -> None:
        while not operation & (fcntl.LOCK_NB | fcntl.LOCK_UN):
            with suppress(BlockingIOError, PermissionError):
                return lock(fd, operation | fcntl.LOCK_NB, *args)
            clocks.sleep(_FILE_LOCK_POLL_S)
        return lock(fd, operation, *args)

    return lock_file


def _close(fd: int) -> None:
    """A daemon closes every descriptor, and must not close the channel."""
    if fd != SCHEDULER.channel_fd:
        close(fd)


def _closerange(low: int, high: int) -> None:
    closerange(low, min(high, SCHEDULER.channel_fd))
    closerange(max(low, SCHEDULER.channel_fd + 1), high)


def install() -> None:
    replace(os, read=_read, readv=_readv, write=_write, close=_close, closerange=_closerange)
    replace(os, readinto=lambda fd, buffer: _readv(fd, [buffer]))
    replace(io, open=_open_file)
    replace(fcntl, flock=_polling_for(fcntl.flock), lockf=_polling_for(fcntl.lockf))
    replace(select, select=_select, poll=_Poll)
    if _epoll:
        vars(select).update(epoll=_Epoll)
    vars(select).pop("kqueue", None)  # so on macOS `selectors` takes `poll`
