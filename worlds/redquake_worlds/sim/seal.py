"""Keeps simulated code from real sockets, where it would touch real servers and not replay."""

import asyncio
import functools
import sys

from redquake_worlds.net.loop import HostLoop

_REACHING_OUT = frozenset(
    {
        "socket.bind",
        "socket.connect",
        "socket.getaddrinfo",
        "socket.gethostbyaddr",
        "socket.gethostbyname",
        "socket.getnameinfo",
        "socket.sendmsg",
        "socket.sendto",
    }
)
# What these start would run on real time, and beyond the reach of this hook.
_BREAKING_OUT = frozenset(
    {
        "_thread.start_joinable_thread",
        "_thread.start_new_thread",
        "os.exec",
        "os.fork",
        "os.forkpty",
        "os.posix_spawn",
        "os.system",
        "subprocess.Popen",
    }
)
_WATCHED = _REACHING_OUT | _BREAKING_OUT


@functools.cache
def seal_simulations() -> None:
    """An audit hook cannot be removed, so this one does nothing outside a simulated host."""
    sys.addaudithook(_refuse_what_is_real)


def _refuse_what_is_real(event: str, arguments: tuple[object, ...]) -> None:
    # A real world's hosts have a subclass of this loop.
    if event in _WATCHED and type(loop := asyncio._get_running_loop()) is HostLoop:
        if event in _REACHING_OUT:
            loop.refuse(f"tried to use the real network ({event})")
        if loop.runtime is not None:
            loop.refuse(f"tried to start a real process or thread ({event})")
