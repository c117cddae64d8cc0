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
        "socket.sendto",
    }
)


@functools.cache
def seal_simulations() -> None:
    """An audit hook cannot be removed, so this one does nothing outside a simulated host."""
    sys.addaudithook(_refuse_what_is_real)


def _refuse_what_is_real(event: str, arguments: tuple[object, ...]) -> None:
    # A real world's hosts have a subclass of this loop.
    if event in _REACHING_OUT and type(loop := asyncio._get_running_loop()) is HostLoop:
        loop.refuse(f"tried to use the real network ({event})")
