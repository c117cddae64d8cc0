"""Virtual time, for `time` and `datetime`."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, tzinfo
from typing import Any

from redquake_worlds.sim.shim.process import Process
from redquake_worlds.sim.shim.standing_in import Override, Simulated, for_function

_SHORTEST_SLEEP_S = 50e-6  # as on Linux; and so a loop around `sleep(0)` lets time pass
_strftime, _localtime = time.strftime, time.localtime


def _wall_ns(process: Process) -> int:
    return process.epoch_ns + process.read_clock_ns()


def _wall_s(process: Process) -> float:
    return _wall_ns(process) / 1e9


def _monotonic_s(process: Process) -> float:
    return process.read_clock_ns() / 1e9


def _clock_ns(process: Process, clock: int) -> int:
    return _wall_ns(process) if clock == time.CLOCK_REALTIME else process.read_clock_ns()


def _sleep(process: Process, duration_s: float) -> None:
    if duration_s < 0:
        raise ValueError("sleep length must be non-negative")
    process.sleep(max(duration_s, _SHORTEST_SLEEP_S))


def _now_by_default(convert: Callable[[float], Any]) -> Simulated:
    return lambda process, when_s=None: convert(_wall_s(process) if when_s is None else when_s)


def _format(process: Process, pattern: str, when: Any = None) -> str:
    return _strftime(pattern, when or _localtime(_wall_s(process)))


def _now(process: Process, cls: type[datetime], tz: tzinfo | None = None) -> datetime:
    return cls.fromtimestamp(_wall_s(process), tz)


def _utcnow(process: Process, cls: type[datetime]) -> datetime:
    return _now(process, cls, UTC).replace(tzinfo=None)


NAMES: dict[Any, Simulated] = {
    time.time: _wall_s,
    time.time_ns: _wall_ns,
    time.monotonic: _monotonic_s,
    time.monotonic_ns: Process.read_clock_ns,
    time.perf_counter: _monotonic_s,
    time.perf_counter_ns: Process.read_clock_ns,
    time.clock_gettime: lambda process, clock: _clock_ns(process, clock) / 1e9,
    time.clock_gettime_ns: _clock_ns,
    time.sleep: _sleep,
    time.strftime: _format,
    **{each: _now_by_default(each) for each in (time.gmtime, time.localtime, time.ctime)},
}

OVERRIDES = [
    Override(datetime, name, classmethod(for_function(vars(datetime)[name], simulated)))
    for name, simulated in (("now", _now), ("utcnow", _utcnow))
]
