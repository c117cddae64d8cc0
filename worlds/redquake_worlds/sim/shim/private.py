"""A module's own locks and thread-locals, of which each client has its own, as a process would."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from redquake_worlds.sim.shim.concurrency import SimLocal, SimLock, SimRLock
from redquake_worlds.sim.shim.process import running_process


class _Private:
    """For any caller but a simulated client, it is the original."""

    def __init__(self, new: Callable[[], object], original: object) -> None:
        vars(self).update(_private_new=new, _private_original=original)

    def __getattr__(self, name: str) -> Any:
        return getattr(_meant_by(self), name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(_meant_by(self), name, value)

    def __delattr__(self, name: str) -> None:
        delattr(_meant_by(self), name)

    def __enter__(self) -> object:
        return _meant_by(self).__enter__()

    def __exit__(self, *exception: object) -> None:
        _meant_by(self).__exit__(*exception)


def _meant_by(private: _Private) -> Any:
    original, process = private._private_original, running_process()
    if process is None:
        return original
    if private not in process.private:
        is_held = type(original) is _LOCK and original.locked()  # so it would be in any process
        process.private[private] = original if is_held else private._private_new()
    return process.private[private]


_LOCK = type(threading.Lock())

FOR_INSTANCES: dict[type, Callable[[Any], object]] = {
    _LOCK: partial(_Private, SimLock),
    type(threading.RLock()): partial(_Private, SimRLock),
    threading.local: partial(_Private, SimLocal),
}
