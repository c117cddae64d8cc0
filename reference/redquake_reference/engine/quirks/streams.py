"""Differences of version in streams."""

from redquake_reference.engine.quirks import Quirk


class StreamQuirk(Quirk):
    XSETID_MINDS_DELETED_IDS = "7.2"  # it refuses an id below the greatest deleted one
    CONSUMERS_HAVE_ACTIVE_TIME = "7.2"  # XINFO shows it; a fruitless read or claim counts as seen
    XREAD_TAKES_PLUS = "redis 7.4, valkey 8.0"  # as an id, it reads the last entry
    # XREAD and XREADGROUP answer at once, as in MULTI.
    SCRIPTS_READ_STREAMS_WITH_BLOCK = "redis 7.4, valkey 8.0"
