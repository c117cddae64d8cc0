"""Puts the stand-ins in place while any simulated client lives, and takes them away after."""

import asyncio
import ctypes
import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from redquake_worlds.sim.guests import chance, clocks, concurrency, sockets
from redquake_worlds.sim.guests.bindings import Bindings
from redquake_worlds.sim.guests.process import Process
from redquake_worlds.sim.guests.standing_in import Override, for_any
from redquake_worlds.sim.guests.watchdog import watching
from redquake_worlds.sim.host import SimHost

_PARTS = (chance, clocks, concurrency, sockets)
_PAIRS = [
    (original, for_any(original, simulated))
    for part in _PARTS
    for original, simulated in part.NAMES.items()
]
_STAND_INS = {id(original): stand_in for original, stand_in in _PAIRS}
_ORIGINALS = {id(stand_in): original for original, stand_in in _PAIRS}
_BINDINGS = Bindings({*_STAND_INS, *_ORIGINALS})
_IMMUTABLE_TYPE = 1 << 8  # in a class's `__flags__`
_ABSENT = object()


class _Shim:
    def __init__(self) -> None:
        self._turn = threading.RLock()  # real threads take turns, a whole simulation at a time
        self._processes = 0
        self._undo = ExitStack()

    def admit(self, process: Process) -> None:
        self._turn.acquire()
        self._processes += 1
        process.on_eviction = self._dismiss
        if self._processes == 1:
            with _outside_the_simulation():
                self._install(process)

    def _install(self, process: Process) -> None:
        self._undo.enter_context(watching(process))
        if gc.isenabled():  # a finalizer may close a socket, and must do so at the same moment
            gc.disable()
            self._undo.callback(gc.enable)
        self._undo.callback(_BINDINGS.swap, _ORIGINALS)
        _BINDINGS.swap(_STAND_INS)
        overrides = (override for part in _PARTS for override in part.OVERRIDES)
        for override in (*overrides, *chance.library_overrides()):
            self._override(override)

    def _override(self, override: Override) -> None:
        owner, name = override.owner, override.name
        self._undo.callback(_set_attribute, owner, name, vars(owner).get(name, _ABSENT))
        _set_attribute(owner, name, override.stand_in)

    def _dismiss(self) -> None:
        self._processes -= 1
        try:
            if not self._processes:
                with _outside_the_simulation():
                    self._undo.close()
        finally:
            self._turn.release()


_SHIM = _Shim()


def start_process(host: SimHost, on_stray_error: Callable[[BaseException], None]) -> Process:
    """From now until the world is cleared away, all that runs on this host meets the stand-ins."""
    process = Process(host, on_stray_error)
    _SHIM.admit(process)
    return process


@contextmanager
def _outside_the_simulation() -> Iterator[None]:
    loop = asyncio._get_running_loop()
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(loop)


def _set_attribute(owner: type, name: str, value: object) -> None:
    if owner.__flags__ & _IMMUTABLE_TYPE:  # such as `datetime`, whose dict is behind a proxy
        gc.get_referents(vars(owner))[0][name] = value
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))
    elif value is _ABSENT:
        delattr(owner, name)
    else:
        setattr(owner, name, value)
