"""Virtual time, for `time` and `datetime`."""

import ctypes
import gc
import time
from collections.abc import Callable
from datetime import UTC, date, datetime, tzinfo
from time import localtime, strftime
from typing import Any

from redquake_worlds.sim.runtime.scheduler import SCHEDULER, never
from redquake_worlds.sim.runtime.stand_ins import replace

_SHORTEST_SLEEP_S = 50e-6  # as on Linux; and so a loop around `sleep(0)` lets time pass
_UPTIME_AT_START_NS = 1000 * 10**9  # some libraries take a clock at 0 for one that was never set


def _wall_ns() -> int:
    return SCHEDULER.epoch_ns + SCHEDULER.tick()


def _wall_s() -> float:
    return (SCHEDULER.epoch_ns + SCHEDULER.tick()) / 1e9


def _monotonic_ns() -> int:
    return _UPTIME_AT_START_NS + SCHEDULER.tick()


def _monotonic_s() -> float:
    return (_UPTIME_AT_START_NS + SCHEDULER.tick()) / 1e9


def _clock_ns(clock: int) -> int:
    return _wall_ns() if clock == time.CLOCK_REALTIME else _monotonic_ns()


def sleep(duration_s: float) -> None:
    if duration_s < 0:
        raise ValueError("sleep length must be non-negative")
    SCHEDULER.wait(never, SCHEDULER.deadline(max(duration_s, _SHORTEST_SLEEP_S)))


def _now_by_default(convert: Callable[[float], Any]) -> Callable[..., Any]:
    return lambda when_s=None: convert(_wall_s() if when_s is None else when_s)


def _now(cls: type[datetime], tz: tzinfo | None = None) -> datetime:
    return cls.fromtimestamp(_wall_s(), tz)


def _utcnow(cls: type[datetime]) -> datetime:
    return _now(cls, UTC).replace(tzinfo=None)


def _set_class_methods(owner: type, **functions: Callable[..., Any]) -> None:
    """A built-in class refuses `setattr`, and its dict is behind a proxy."""
    for name, function in functions.items():
        gc.get_referents(vars(owner))[0][name] = classmethod(function)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))


def install() -> None:
    replace(
        time,
        time=_wall_s,
        time_ns=_wall_ns,
        monotonic=_monotonic_s,
        monotonic_ns=_monotonic_ns,
        perf_counter=_monotonic_s,
        perf_counter_ns=_monotonic_ns,
        clock_gettime=lambda clock: _clock_ns(clock) / 1e9,
        clock_gettime_ns=_clock_ns,
        sleep=sleep,
        strftime=lambda pattern, when=None: strftime(pattern, when or localtime(_wall_s())),
        asctime=lambda when=None, real=time.asctime: real(when or localtime(_wall_s())),
        **{name: _now_by_default(getattr(time, name)) for name in ("gmtime", "localtime", "ctime")},
    )
    _set_class_methods(datetime, now=_now, utcnow=_utcnow)
    _set_class_methods(date, today=lambda cls: cls.fromtimestamp(_wall_s()))
