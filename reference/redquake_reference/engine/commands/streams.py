"""Adding and ranging over a stream's entries."""

from itertools import islice

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import Options, integer
from redquake_reference.engine.commands.stream_deletions import Trim, not_negative
from redquake_reference.engine.commands.stream_producers import Origin, existing_stream
from redquake_reference.engine.context import Context
from redquake_reference.engine.quirks.streams import StreamQuirk
from redquake_reference.engine.stream import Stream
from redquake_reference.engine.stream_ids import (
    MAX_ID,
    MIN_ID,
    EntryId,
    parse_end,
    parse_id,
    parse_open_ms,
    parse_start,
)
from redquake_reference.engine.table import GROWS, READS, Group
from redquake_reference.wire import NULL_ARRAY, OK, Error, Reply

command = Group("stream")


@command("XADD", -5, GROWS, since="5.0.0")
def xadd(ctx: Context, key: bytes, *words: bytes) -> Reply:
    trim, origin, may_create, at = Trim(), Origin(), True, 0
    origin_words: list[bytes] = []
    while at < len(words):
        if words[at].upper() == b"NOMKSTREAM":
            may_create, at = False, at + 1
        elif taken := trim.take_option(ctx, words, at):
            at += taken
        elif taken := origin.take_option(ctx, words, at):
            origin_words += words[at : at + taken]
            at += taken
        else:
            break
    wanted = _parse_wanted_id(words[at]) if at < len(words) else None
    if origin.producer and wanted is not None:
        raise Error("ERR syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs")
    trim.check(required=False)
    fields = words[at + 1 :]
    if not fields or len(fields) % 2:
        raise errors.wrong_arity("XADD")
    if wanted == MIN_ID:
        raise Error("ERR The ID specified in XADD must be greater than 0-0")
    stream = ctx.read(key, Stream)
    if stream is None and not may_create:
        return None
    if origin.producer and not origin.message:
        origin.name_by_content(fields)
    if origin.producer and stream:
        if earlier := origin.earlier_entry(ctx, stream):
            stream.idempotency.duplicates += 1
            ctx.db.changed(key, breaks_watch=False)
            return bytes(earlier)
        if stream.last_id == MAX_ID:
            ctx.unspecified()  # Redis may count the producer, though it adds nothing
    entry_id = _next_id(ctx, stream.last_id if stream else MIN_ID, wanted)
    stream = ctx.open(key, Stream)
    stream.append(entry_id, fields)
    if origin.producer:
        origin.remember(ctx, stream, entry_id)
    length = len(stream.entries)
    trim.after_adding(ctx, stream)
    if trim.approximate:
        ctx.effect = (b"XADD", key, *origin_words, *trim.exactly(stream), *words[at:])
    ctx.changed(key, b"xadd")
    if len(stream.entries) < length:
        ctx.db.notify(key, b"xtrim")
    return bytes(entry_id)


def _parse_wanted_id(word: bytes) -> EntryId | int | None:
    """A whole id, the milliseconds of `ms-*`, or None for `*`."""
    if word == b"*":
        return None
    ms = parse_open_ms(word)
    return parse_id(word) if ms is None else ms


def _next_id(ctx: Context, last_id: EntryId, wanted: EntryId | int | None) -> EntryId:
    if last_id == MAX_ID:
        raise Error("ERR The stream has exhausted the last possible ID, unable to add more items")

    def first_free(ms: int) -> EntryId:
        return max(EntryId(ms, 0), last_id.shifted(1))

    def adopt(seen: bytes) -> EntryId | None:
        ms, slack_ms = int(seen.partition(b"-")[0]), ctx.chooser.slack_ms
        on_their_clock = first_free(min(max(ms, ctx.now_ms - slack_ms), ctx.now_ms + slack_ms))
        return on_their_clock if bytes(on_their_clock) == seen else None

    if wanted is None:
        return ctx.chooser.choose(first_free(ctx.now_ms), adopt)
    if isinstance(wanted, EntryId):
        if wanted > last_id:
            return wanted
    elif first_free(wanted).ms == wanted:
        return first_free(wanted)
    raise Error("ERR The ID specified in XADD is equal or smaller than the target stream top item")


@command("XLEN", 2, READS, since="5.0.0")
def xlen(ctx: Context, key: bytes) -> int:
    stream = ctx.read(key, Stream)
    return len(stream.entries) if stream else 0


@command("XRANGE", -4, READS, since="5.0.0")
@command("XREVRANGE", -4, READS, since="5.0.0")
def xrange(ctx: Context, key: bytes, first: bytes, second: bytes, *words: bytes) -> Reply:
    reverse = ctx.command.name == "XREVRANGE"
    start, end = parse_start(second if reverse else first), parse_end(first if reverse else second)
    count = None
    options = Options(words)
    for option in options:
        if option != b"COUNT":
            raise Error(errors.SYNTAX)
        count = max(0, integer(options.value()))
    stream = ctx.read(key, Stream)
    if stream is None:
        return []
    if count == 0:
        return NULL_ARRAY
    entry_ids = islice(stream.entries.irange(start, end, reverse=reverse), count)
    return [stream.entry_reply(entry_id) for entry_id in entry_ids]


@command("XSETID", -3, GROWS, since="5.0.0")
def xsetid(ctx: Context, key: bytes, id_word: bytes, *words: bytes) -> Reply:
    last_id, entries_added, max_deleted_id = parse_id(id_word), None, MIN_ID
    too_small = "ERR The ID specified in XSETID is smaller than "
    options = Options(words)
    for option in options:
        if option == b"ENTRIESADDED":
            entries_added = not_negative(options.value(), "ERR entries_added must be positive")
        elif option == b"MAXDELETEDID":
            if (max_deleted_id := parse_id(options.value())) > last_id:
                raise Error(too_small + "the provided max_deleted_entry_id")
        else:
            raise Error(errors.SYNTAX)
    stream = existing_stream(ctx, key)
    if last_id < stream.max_deleted_id and ctx.has(StreamQuirk.XSETID_MINDS_DELETED_IDS):
        raise Error(too_small + "current max_deleted_entry_id")
    if last_id < stream.top_id:
        raise Error(too_small + "the target stream top item")
    if entries_added is not None:
        if entries_added < len(stream.entries):
            raise Error(
                "ERR The entries_added specified in XSETID is smaller than the target stream length"
            )
        stream.entries_added = entries_added
    stream.last_id = last_id
    if max_deleted_id != MIN_ID:
        stream.max_deleted_id = max_deleted_id
    ctx.db.changed(key, b"xsetid", breaks_watch=False)
    return OK
