"""`cache_scenario`: clients that read and write one value through a user's own cache."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

from redquake_chaos.actors.python.client_env import ClientEnv
from redquake_chaos.actors.python.code import UserCode, then
from redquake_chaos.scenarios.scenario import Claim
from redquake_chaos.scenarios.user.checks import checked_ms, int_or_text, require_methods
from redquake_chaos.scenarios.user.defining import Factory, Options, name_of_function, own_scenario
from redquake_chaos.scenarios.user.general import FunctionWorkload
from redquake_chaos.scenarios.user.judging import finding_at, invocation_of
from redquake_chaos.scenarios.user.sources import OwnScenario
from redquake_checkers.judgement import Judgement
from redquake_checkers.values import show
from redquake_core.check import CheckFinding
from redquake_core.history import HEALED, NEMESIS, Event, spoken_time

_STORED = "stored"
_LONGEST_STALE_S = 86_400
_SCALES_S = (0.5, 300)  # of stories, however long the cache keeps a value
_MARGIN_MS = 100


def cache_scenario(
    make_cache: Factory, stale_for_s: float, **options: Unpack[Options]
) -> OwnScenario:
    """Claim that `stale_for_s` after the last write and fault, every client reads what is stored.

    `make_cache(env)` gives each client's view of one cached value, plain or async: `read()`,
    `write(value)`, and `stored()`, which reads the source of truth and passes the cache by.
    """
    stale_for_ms = checked_ms("stale_for_s", stale_for_s, 0, _LONGEST_STALE_S)

    def workload(code: UserCode) -> FunctionWorkload:
        return FunctionWorkload(
            dataclasses.replace(code, adapter=_Cache),
            description=f"the cache from {name_of_function(make_cache)}",
            operations=("read", "write"),
            inputs={"write": None},
            final=(_STORED, "read"),
            final_wait_ms=stale_for_ms + _MARGIN_MS,
        )

    text = f"{stale_for_s:g} s after the last write and fault, every client reads what is stored"
    scale_s = min(max(stale_for_s, _SCALES_S[0]), _SCALES_S[1])
    made = own_scenario(make_cache, workload, Claim(text, _check), lease_s=scale_s, **options)
    return dataclasses.replace(made, after_final_read=("read",))  # each may have its own copy


class _Cache:
    def __init__(self, cache: Any, env: ClientEnv) -> None:
        require_methods(cache, "read", "write", _STORED)
        self._cache = cache

    def perform(self, name: str, value: object) -> Any:
        if name == "write":
            return then(self._cache.write(value), lambda result: value)
        return then(getattr(self._cache, name)(), partial(_value, name))


def _value(method: str, value: object) -> object:
    rule = f"{method} must give what write was given, or None"
    return None if value is None else int_or_text(value, rule)


def _check(history: Sequence[Event]) -> Judgement:
    done = [event for event in history if event.type == "ok"]
    stored = next((event for event in done if event.f == _STORED), None)
    reads = [event for event in done if event.f == "read"]
    if stored is None or not reads or reads[-1].index < stored.index:
        return Judgement.unknown("the cache was never compared with what is stored")
    for read in reads:
        if read.index > stored.index and read.value != stored.value:
            return Judgement.of([_stale(read, stored, history)])
    writes = (event for event in history if event.f == "write" and event.type != "invoke")
    if not any(write.index > reads[0].index for write in writes):
        return Judgement.unknown("no write came after a read, so nothing could go stale")
    if stored.value is None and not any(read.value is not None for read in reads):
        return Judgement.unknown("no read ever gave a value that was written")
    return Judgement.of([])


def _stale(read: Event, stored: Event, history: Sequence[Event]) -> CheckFinding:
    healed = next(each for each in history if each.process == NEMESIS and each.f == HEALED)
    invoke = invocation_of(read, history)
    sentence = (
        f"{spoken_time(invoke.time - healed.time)} after the last write and fault, "
        f"#{invoke.index} still gave {show(read.value)}, though {show(stored.value)} was stored."
    )
    return finding_at(invoke, read, "stays-stale", sentence)
