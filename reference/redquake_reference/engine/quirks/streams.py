"""Differences of version in streams."""

from redquake_reference.engine.quirks import Quirk


class StreamQuirk(Quirk):
    XSETID_MINDS_DELETED_IDS = "7.2"  # it refuses an id below the greatest deleted one
    CONSUMERS_HAVE_ACTIVE_TIME = "7.2"  # XINFO shows it; a fruitless read or claim counts as seen
    XREAD_TAKES_PLUS = "redis 7.4, valkey 8.0"  # as an id, it reads the last entry
    # XREAD and XREADGROUP answer at once, as in MULTI.
    SCRIPTS_READ_STREAMS_WITH_BLOCK = "redis 7.4, valkey 8.0"
    UNBALANCED_READ_IS_NAMED = "7.2"  # the error names the command
    UNBALANCED_READ_MENTIONS_PLUS = "redis 8.0"
    PLUS_READS_NEW_STREAM = "redis 8.0, valkey 8.1"  # no error if nothing was ever added
    # Real Valkey 9 lacks this one and LAG_MINDS_TRIMMING, which the list of servers' bugs says.
    PLUS_SKIPS_DELETED_ENTRIES = "redis 8.0, valkey 9.0"  # to the last that is still there

    # A deleted entry counts from the group's last id on, even before the stream's first entry.
    LAG_MINDS_EVERY_DELETION = "redis 7.2.7 to 7.4, redis 7.4.2, valkey 8.1"
    # A group that is behind the first entry lags by the stream's length.
    LAG_MINDS_TRIMMING = "redis 7.2.7 to 7.4, redis 7.4.2, valkey 9.0"
    # A group that reads on from before the first entry, or past a deleted one, counts anew.
    ENTRIES_READ_MINDS_TRIMMING = "redis 8.0.1, valkey 8.1.2"
    ENTRIES_READ_IS_CAPPED = "redis 8.2.2"  # XGROUP's ENTRIESREAD, at the number ever added

    TRIMMING_TAKES_A_POLICY = "redis 8.2"  # KEEPREF, DELREF or ACKED
    XREADGROUP_TAKES_CLAIM = "redis 8.4"
    XADD_IS_IDEMPOTENT = "redis 8.6"  # IDMP and IDMPAUTO, and their fields in XINFO STREAM
