"""Keeps simulated code from real sockets, where it would touch real servers and not replay."""

import asyncio
import functools
import sys

from redquake_worlds.sim.loop import HostLoop
from redquake_worlds.sim.scheduler import SimulationError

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


@functools.cache
def seal_simulations() -> None:
    """An audit hook cannot be removed, so this one does nothing outside a simulated host."""
    sys.addaudithook(_refuse_real_network)


def _refuse_real_network(event: str, arguments: tuple[object, ...]) -> None:
    if event in _REACHING_OUT and isinstance(loop := asyncio._get_running_loop(), HostLoop):
        raise SimulationError(f"{loop.name} tried to use the real network ({event})")
