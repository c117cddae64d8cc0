"""How far a consumer group has come: its `entries-read` and its `lag`.

A stream does not remember what was deleted, so both are estimates, which releases make differently.
"""

from redquake_reference.engine.context import Context
from redquake_reference.engine.quirks.streams import StreamQuirk
from redquake_reference.engine.stream import ConsumerGroup, Stream, signed
from redquake_reference.engine.stream_ids import MIN_ID, EntryId


def advance(ctx: Context, stream: Stream, group: ConsumerGroup, entry_id: EntryId) -> None:
    """Move the group on to its next entry."""
    if group.entries_read is None or _loses_count(ctx, stream, group.last_id, entry_id):
        group.entries_read = _added_up_to(ctx, stream, entry_id)
    else:
        group.entries_read = signed(group.entries_read + 1)
    group.last_id = entry_id


def lag(ctx: Context, stream: Stream, group: ConsumerGroup) -> int | None:
    """How many entries the group has yet to read, or None where deletions hide that."""
    if not stream.entries_added:
        return 0
    has_all_ahead = max(group.last_id, stream.max_deleted_id) < stream.first_id
    if (has_all_ahead or not stream.entries) and ctx.has(StreamQuirk.LAG_MINDS_TRIMMING):
        return len(stream.entries)
    read = group.entries_read
    if read is None or _has_gap_from(ctx, stream, group.last_id):
        read = _added_up_to(ctx, stream, group.last_id)
    return None if read is None else signed(stream.entries_added - read)


def _loses_count(ctx: Context, stream: Stream, last_id: EntryId, next_id: EntryId) -> bool:
    if ctx.has(StreamQuirk.ENTRIES_READ_MINDS_TRIMMING):
        return last_id < stream.first_id or _has_gap_from(ctx, stream, last_id)
    minds_all = ctx.has(StreamQuirk.LAG_MINDS_EVERY_DELETION)
    return _has_gap_from(ctx, stream, last_id if minds_all else next_id)


def _has_gap_from(ctx: Context, stream: Stream, entry_id: EntryId) -> bool:
    deleted_id = stream.max_deleted_id
    if not stream.entries or deleted_id == MIN_ID or deleted_id < entry_id:
        return False
    return deleted_id >= stream.first_id or ctx.has(StreamQuirk.LAG_MINDS_EVERY_DELETION)


def _added_up_to(ctx: Context, stream: Stream, entry_id: EntryId) -> int | None:
    """How many entries were ever added up to this id. That is known only at the two ends."""
    if not stream.entries_added:
        return 0
    if entry_id > stream.last_id:
        return None
    if entry_id == stream.last_id or not stream.entries:
        return stream.entries_added
    if entry_id > stream.first_id or stream.max_deleted_id >= stream.first_id:
        return None
    if MIN_ID < entry_id < stream.max_deleted_id and ctx.has(StreamQuirk.LAG_MINDS_EVERY_DELETION):
        return None
    return signed(stream.entries_added - len(stream.entries) + (entry_id == stream.first_id))
