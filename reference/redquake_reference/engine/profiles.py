"""How versions of Redis and Valkey differ from Redis 7.0, which has none of these quirks."""

from enum import StrEnum, auto


class Quirk(StrEnum):
    SCRIPTS_HAVE_SERVER_GLOBAL = auto()  # `server` is another name for `redis`
    SCRIPTS_CALL_BLOCKING_COMMANDS = auto()  # BLPOP and the like answer at once, as in MULTI
    SCRIPTS_PASS_SHORTEST_NUMBERS = auto()  # redis.call turns 0.1 into "0.1", not 17 digits
    XSETID_MINDS_DELETED_IDS = auto()  # it refuses an id below the greatest deleted one
    WAKING_RERUNS_COMMAND = auto()


PROFILES: dict[str, frozenset[Quirk]] = {
    "redis-7.0": frozenset(),
    "valkey-8.0": frozenset(Quirk),
}
