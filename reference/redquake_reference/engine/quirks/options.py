"""Options that later releases gave to older commands on data."""

from redquake_reference.engine.quirks import Quirk


class OptionQuirk(Quirk):
    SET_TAKES_IFEQ = "redis 8.4, valkey 8.1"
    SET_TAKES_IFNE_AND_DIGESTS = "redis 8.4"
    BITOP_TAKES_MORE_OPERATORS = "redis 8.2"  # DIFF, DIFF1, ANDOR and ONE
    HSCAN_TAKES_NOVALUES = "redis 7.4, valkey 8.0"
    ZSCAN_TAKES_NOSCORES = "valkey 8.0"
    GEOSEARCH_TAKES_POLYGON = "valkey 9.0"
