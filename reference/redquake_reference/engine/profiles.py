"""How versions of Redis and Valkey differ from Redis 7.0, which has none of these quirks."""

from enum import StrEnum, auto


class Quirk(StrEnum):
    WAKING_RERUNS_COMMAND = auto()


PROFILES: dict[str, frozenset[Quirk]] = {
    "redis-7.0": frozenset(),
    "valkey-8.0": frozenset(Quirk),
}
