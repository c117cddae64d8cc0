"""How versions of Redis and Valkey differ from Redis 7.0, which has none of these quirks."""

from enum import StrEnum, auto


class Quirk(StrEnum):
    SET_IN_THE_PAST_DELETES = auto()  # so it breaks no WATCH on a missing key
    UNSUBSCRIBE_NEEDS_SUBSCRIPTION = auto()  # without one of any kind, the NOSUB error
    MISPLACED_MULTI_ABORTS = auto()  # MULTI or WATCH inside MULTI makes EXEC fail
    LREM_REFUSES_LOWEST_COUNT = auto()  # -2^63 is out of range
    LSET_WRAPS_HUGE_INDEX = auto()  # in a short list, an index is cut to 32 bits
    SCAN_REFUSES_UNKNOWN_TYPE = auto()  # an error in place of no keys
    CLIENT_NAME_CHECKED_UP_TO_NUL = auto()  # any bytes may follow a NUL
    HELLO_CHECKS_ALL_FIRST = auto()  # no option is applied before all are read
    SCRIPTS_HAVE_SERVER_GLOBAL = auto()  # `server` is another name for `redis`
    SCRIPTS_CALL_BLOCKING_COMMANDS = auto()  # BLPOP and the like answer at once, as in MULTI
    SCRIPTS_PASS_SHORTEST_NUMBERS = auto()  # redis.call turns 0.1 into "0.1", not 17 digits
    XSETID_MINDS_DELETED_IDS = auto()  # it refuses an id below the greatest deleted one
    BITCOUNT_END_IS_OPTIONAL = auto()  # BITCOUNT key start counts to the end of the string
    BIT_RANGES_ARE_CHECKED_FIRST = auto()  # BITCOUNT and BITPOS refuse bad ones on a missing key
    CONSUMERS_HAVE_ACTIVE_TIME = auto()  # XINFO shows it; a fruitless read or claim counts as seen
    ZRANK_TAKES_AN_OPTION = auto()  # so with one word too many it is still queued in MULTI
    XREAD_TAKES_PLUS = auto()  # as an id, it reads the last entry
    NEGATIVE_OFFSET_COUNTS_BACK = auto()  # LIMIT -2 may start at the last two of a zset range
    WAKING_RERUNS_COMMAND = auto()  # a woken client looks at all its keys, not just the ready one
    WAKING_IS_ROUTED_AGAIN = auto()  # so in a slot move it may end in ASK or TRYAGAIN
    SPOILT_EXEC_IS_NOT_ROUTED = auto()  # EXECABORT, or the nil of a broken WATCH, comes first
    EXEC_IS_ROUTED_BY_KEYS_ALONE = auto()  # in a slot move, a channel is not a missing key


PROFILES: dict[str, frozenset[Quirk]] = {
    "redis-7.0": frozenset(),
    "valkey-8.0": frozenset(Quirk),
}
