"""All that differs from run to run, or from one machine to the next, drawn from the seed."""

import os
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from redquake_worlds.sim.runtime import hashes
from redquake_worlds.sim.runtime.scheduler import SCHEDULER
from redquake_worlds.sim.runtime.stand_ins import replace

CORES = 2  # so a pool of the default size has two processes

_source = random.Random(0)
_seed = random.Random.seed
_uname = os.uname()


def reseed(seed: str) -> None:
    _source.seed(seed)
    random.seed()


def reseed_child(pid: int) -> None:
    reseed(f"{pid} {_source.random()}")


@contextmanager
def library_import(module: str) -> Iterator[None]:
    """What follows it is the same as if the template had done this import."""
    states = _source.getstate(), random.getstate()
    SCHEDULER.library_imports += 1
    reseed(f"{SCHEDULER.pid} {SCHEDULER.epoch_ns} {module}")
    try:
        with hashes.numbered_apart(module):
            yield
    finally:
        SCHEDULER.library_imports -= 1
        _source.setstate(states[0])
        random.setstate(states[1])


def _urandom(size: int) -> bytes:
    return _source.randbytes(size)


def _seed_unless_given(generator: random.Random, a: Any = None, version: int = 2) -> None:
    _seed(generator, int.from_bytes(os.urandom(16)) if a is None else a, version)


def install() -> None:
    reseed("template")  # this imports a hash, which `library_import` must not need to
    replace(
        os,
        urandom=_urandom,
        getrandom=lambda size, flags=0: os.urandom(size),
        cpu_count=lambda: CORES,
        sched_getaffinity=lambda pid: set(range(CORES)),
        getloadavg=lambda: (0.0, 0.0, 0.0),
        uname=lambda: os.uname_result((_uname[0], SCHEDULER.hostname, *_uname[2:])),
    )
    random.Random.seed = _seed_unless_given  # type: ignore[method-assign,assignment]
    shared = vars(random)["_inst"]
    vars(random).update(_urandom=lambda size: os.urandom(size), seed=shared.seed)
