"""`maxmemory`. As in Redis, the victim is the worst of a few keys drawn at random."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from redquake_reference.engine.config import Policy
from redquake_reference.engine.database import Database

if TYPE_CHECKING:
    from redquake_reference.engine.engine import Engine

_EMPTY_BYTES = 64  # so that `maxmemory 1`, the usual way to test for OOM, needs no key


def used_bytes(engine: Engine) -> int:
    held_bytes = sum(each.census.total_bytes for each in engine.databases if each.values)
    return held_bytes or _EMPTY_BYTES


def make_room(engine: Engine) -> bool:
    """Evict until the data fits. False if it cannot."""
    while used_bytes(engine) > engine.config.maxmemory_bytes:
        candidates = _candidates(engine)
        if not candidates:
            return False
        worth = _worth(engine)
        database, key = min(candidates, key=lambda candidate: worth(*candidate))
        database.drop(key, b"evicted")
        engine.evicted_keys += 1
    return True


def _candidates(engine: Engine) -> list[tuple[Database, bytes]]:
    config = engine.config
    if config.policy is Policy.NOEVICTION:
        return []
    candidates = []
    for database in engine.databases:
        if database.values:
            census = database.census
            pool = census.volatile_keys if config.policy.startswith("volatile") else census.all_keys
            keys = pool.sample(engine.chooser.random, config.samples)
            candidates += [(database, key) for key in keys]
    return candidates


def _worth(engine: Engine) -> Callable[[Database, bytes], float]:
    match engine.config.policy:
        case Policy.ALLKEYS_LRU | Policy.VOLATILE_LRU:
            return lambda database, key: database.used_ms[key]
        case Policy.VOLATILE_TTL:
            return lambda database, key: database.deadlines_ms[key]
    return lambda database, key: engine.chooser.random.random()
