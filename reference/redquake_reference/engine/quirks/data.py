"""Differences of version in commands on keys, strings, bitmaps, lists and sorted sets."""

from redquake_reference.engine.quirks import Quirk


class DataQuirk(Quirk):
    SET_IN_THE_PAST_DELETES = "valkey 8.0"  # so it breaks no WATCH on a missing key
    LREM_REFUSES_LOWEST_COUNT = "redis 7.4, valkey 8.0"  # -2^63 is out of range
    LSET_WRAPS_HUGE_INDEX = "7.2"  # in a short list, an index is cut to 32 bits
    SCAN_REFUSES_UNKNOWN_TYPE = "valkey 8.0"  # an error in place of no keys
    BITCOUNT_END_IS_OPTIONAL = "valkey 8.0"  # BITCOUNT key start counts to the end of the string
    # BITCOUNT and BITPOS refuse bad ones on a missing key.
    BIT_RANGES_ARE_CHECKED_FIRST = "redis 7.4, valkey 8.0"
    # LIMIT -2 may start at the last two of a zset range.
    NEGATIVE_OFFSET_COUNTS_BACK = "redis 7.4, valkey 8.0"
