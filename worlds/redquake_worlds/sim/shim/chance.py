"""All that differs from run to run, or from one machine to the next, drawn from the seed."""

import concurrent.futures
import os
import random
import socket
import sys
import threading
import uuid
from collections.abc import Iterator
from functools import cache
from typing import Any

from redquake_worlds.sim.shim.process import Process, running_process
from redquake_worlds.sim.shim.standing_in import Override, Simulated, for_method

_CORES = 4
_SERIAL = "_redquake_serial"
# Libraries keep these in sets, and go through them in the set's order.
_CLIENT_CLASSES = (("redis.client", "Redis"), ("redis.asyncio.client", "Redis"))
_seed = random.Random.seed


def _on_its_own_generator(name: str) -> Simulated:
    return lambda process, *args, **kwargs: getattr(process.random, name)(*args, **kwargs)


def _seed_unless_given(
    process: Process, generator: random.Random, a: Any = None, version: int = 2
) -> None:
    _seed(generator, process.entropy.getrandbits(64) if a is None else a, version)


def _uuid1(process: Process, node: int | None = None, clock_seq: int | None = None) -> uuid.UUID:
    return uuid.UUID(int=process.entropy.getrandbits(128), version=1)


def _hash_by_serial(instance: object) -> int:
    """In place of its address. It is numbered when a simulated client first hashes it."""
    attributes = vars(instance)
    if _SERIAL not in attributes and (process := running_process()):
        attributes[_SERIAL] = next(process.serials)
    return attributes.get(_SERIAL) or object.__hash__(instance)


@cache
def _hashed_by_serial(owner: type) -> Override:
    return Override(owner, "__hash__", _hash_by_serial)


def library_overrides() -> Iterator[Override]:
    """For those that have been imported by now."""
    for module, name in _CLIENT_CLASSES:
        if owner := getattr(sys.modules.get(module), name, None):
            yield _hashed_by_serial(owner)


NAMES: dict[Any, Simulated] = {
    os.urandom: lambda process, size: process.entropy.randbytes(size),
    os.getpid: lambda process: process.pid,
    os.cpu_count: lambda process: _CORES,
    socket.gethostname: lambda process: process.loop.name,
    uuid.uuid1: _uuid1,
    uuid.getnode: lambda process: process.pid,
    **{
        function: _on_its_own_generator(name)
        for name in random.__all__
        if not isinstance(function := getattr(random, name), type)
    },
}

OVERRIDES = [
    for_method(random.Random, "seed", _seed_unless_given),
    *map(_hashed_by_serial, (concurrent.futures.Future, threading.Thread)),
]
