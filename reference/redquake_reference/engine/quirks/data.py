"""Differences of version in commands on keys, strings, bitmaps, lists and sorted sets."""

from redquake_reference.engine.quirks import Quirk


class DataQuirk(Quirk):
    MSETEX_NAMES_BAD_PAIRS = "redis 8.4"  # else a syntax error
    SET_IN_THE_PAST_DELETES = "valkey 8.0"  # so it breaks no WATCH on a missing key
    GETEX_CHECKS_LIFETIME_FIRST = "valkey 9.1"  # so also on a missing key
    LREM_REFUSES_LOWEST_COUNT = "redis 7.4, valkey 8.0"  # -2^63 is out of range
    SCAN_REFUSES_UNKNOWN_TYPE = "valkey 8.0"  # an error in place of no keys
    BITCOUNT_END_IS_OPTIONAL = "valkey 8.0"  # BITCOUNT key start counts to the end of the string
    # BITCOUNT and BITPOS refuse bad ones on a missing key.
    BIT_RANGES_ARE_CHECKED_FIRST = "redis 7.4, valkey 8.0"
    NOOP_LTRIM_KEEPS_WATCH = "valkey 9.0"  # one that keeps every item is no write
    # Score ranges and SORT take no leading space, and no hexadecimal.
    STRTOD_READS_PLAIN_DECIMALS = "redis 8.0, valkey 9.1"
    SCORES_ARE_NEVER_HEXADECIMAL = "valkey 9.1"  # nor are weights, coordinates and distances
    SORT_TAKES_TINY_NUMBERS = "redis 8.0, valkey 9.1"  # such as 1e-310
    SORT_SATURATES_NUMBERS = "redis 8.0"  # 1e999 is infinite, and 1e-999 is zero
    SORT_REFUSES_EMPTY_NUMBER = "valkey 9.1"  # it is not zero
