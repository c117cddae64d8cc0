"""Puts the stand-ins in place around a simulation, and takes them away after."""

import asyncio
import ctypes
import gc
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from redquake_worlds.net.network import Network
from redquake_worlds.net.scheduler import Scheduler
from redquake_worlds.sim.host import SimHost
from redquake_worlds.sim.shim import chance, clocks, concurrency, private, sockets
from redquake_worlds.sim.shim.bindings import Bindings
from redquake_worlds.sim.shim.process import Process
from redquake_worlds.sim.shim.standing_in import for_any
from redquake_worlds.sim.shim.watchdog import watching

_PARTS = (chance, clocks, concurrency, sockets)
_PAIRS = [
    (original, for_any(original, simulated))
    for part in _PARTS
    for original, simulated in part.NAMES.items()
]
_BINDINGS = Bindings(_PAIRS, private.FOR_INSTANCES)
_TURN = threading.Lock()  # real threads take turns, a whole simulation at a time
_IMMUTABLE_TYPE = 1 << 8  # in a class's `__flags__`
_ABSENT = object()


@contextmanager
def shimmed() -> Iterator[None]:
    """Around the whole life of a world in which there is a `Process`."""
    with _TURN, ExitStack() as undo:
        undo.enter_context(watching())
        if gc.isenabled():  # a finalizer may close a socket, and must do so at the same moment
            gc.disable()
            undo.callback(gc.enable)
        undo.callback(_BINDINGS.restore)
        _BINDINGS.replace()
        overrides = (override for part in _PARTS for override in part.OVERRIDES)
        for override in (*overrides, *chance.library_overrides()):
            owner, name = override.owner, override.name
            undo.callback(_set_attribute, owner, name, vars(owner).get(name, _ABSENT))
            _set_attribute(owner, name, override.stand_in)
        undo.callback(_finalize_what_is_left)
        yield


def shim_within(*roots: object) -> None:
    """In `shimmed`: find the originals that a user's functions hold, as in their closures."""
    _BINDINGS.replace_within(*roots)


def _finalize_what_is_left() -> None:
    """Now, and on a dead host, since a `__del__` that ran later could reach the real network."""
    scheduler = Scheduler()
    loop = Network(scheduler, seed=0, latency_us=0).add_host("a client")
    Process(SimHost(loop, scheduler, seed=0), on_stray_error=lambda error: None)
    loop.kill()
    outer_loop, outer_hook = asyncio._get_running_loop(), sys.unraisablehook
    try:
        asyncio._set_running_loop(loop)
        sys.unraisablehook = lambda unraisable: None
        with warnings.catch_warnings(action="ignore"):  # of clients that were never closed
            gc.collect(0)  # the collector has been off, so all that they made is this young
    finally:
        sys.unraisablehook = outer_hook
        asyncio._set_running_loop(outer_loop)


def _set_attribute(owner: type, name: str, value: object) -> None:
    if owner.__flags__ & _IMMUTABLE_TYPE:  # such as `datetime`, whose dict is behind a proxy
        gc.get_referents(vars(owner))[0][name] = value
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))
    elif value is _ABSENT:
        delattr(owner, name)
    else:
        setattr(owner, name, value)
