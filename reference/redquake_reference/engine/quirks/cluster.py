"""Differences of version in a cluster."""

from redquake_reference.engine.quirks import Quirk


class ClusterQuirk(Quirk):
    WAKING_IS_ROUTED_AGAIN = "7.2"  # so in a slot move it may end in ASK or TRYAGAIN
    FAILED_EXEC_IS_NOT_ROUTED = "valkey 8.0"  # EXECABORT, or the nil of a broken WATCH, comes first
    # In a slot move, a channel is not a missing key.
    EXEC_IS_ROUTED_BY_KEYS_ALONE = "redis 7.4, valkey 8.0"
    SORT_TAKES_PATTERNS_OF_ITS_SLOT = "redis 7.4, valkey 8.0"  # by a hash tag before any wildcard
    MISSING_KEYS_WAIT_FOR_EXEC = "valkey 9.0"  # a command is queued, and EXEC gets ASK or TRYAGAIN
    SUNSUBSCRIBE_IS_NOT_ROUTED = "redis 8.4"
    OVERRIDDEN_STORE_IS_ROUTED = "redis 8.4"  # the first STORE and STOREDIST of GEORADIUS count too
    MALFORMED_XREAD_IS_ROUTED = "redis 8.4"  # by the first half of what follows STREAMS
    # In a slot move, MOVE and COPY to another database get TRYAGAIN on both nodes.
    CROSSING_DATABASES_WAITS_FOR_MOVE = "valkey 9.0"
    SORT_TAKES_GET_ITSELF = "redis 7.4.2, valkey 8.0.2"  # GET # leads to no other key
