"""Differences of version in the commands on the deadlines of hash fields."""

from redquake_reference.engine.quirks import Quirk


class HashQuirk(Quirk):
    # The key's type is checked last, the errors are others, and HEXPIRE takes XX with GT or LT.
    WORDS_COME_BEFORE_TYPE = "valkey 9.0"
    OPTIONS_MAY_FOLLOW_FIELDS = "redis 8.4"
    DEADLINES_HAVE_46_BITS = "redis 7.4"  # a later one is refused
    SECONDS_ROUND_UP = "redis 7.4"  # in HTTL and HEXPIRETIME; else to the nearest, as in TTL
    HSETEX_TAKES_NX_AND_XX = "valkey 9.1"
    HSETEX_IN_THE_PAST_WRITES = "redis 8.0"  # so it breaks a WATCH though it deletes nothing
