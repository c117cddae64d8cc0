"""Adding, trimming and ranging over a stream's entries."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import Options, integer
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
from redquake_reference.engine.table import GROWS, READS, WRITES, Group
from redquake_reference.wire import NULL_ARRAY, OK, Error, Reply

command = Group("stream")

# `~` trims whole blocks of this many entries, and by default at most a hundred blocks.
_BLOCK_ENTRIES = 100
_DEFAULT_LIMIT = 100 * _BLOCK_ENTRIES


@dataclass(slots=True)
class _Trim:
    threshold: int | EntryId | None = None  # MAXLEN or MINID
    approximate: bool = False
    limit: int | None = None

    def take_option(self, words: Sequence[bytes], at: int) -> int:
        """Read the option at `at`, if it is one of trimming, and give its number of words."""
        option, values = words[at].upper(), words[at + 1 : at + 3]
        if option not in (b"LIMIT", b"MAXLEN", b"MINID") or not values:
            return 0
        if option == b"LIMIT":
            self.limit = _not_negative(values[0], "ERR The LIMIT argument must be >= 0.")
            return 2
        if self.threshold is not None:
            raise Error(
                "ERR syntax error, MAXLEN and MINID options at the same time are not compatible"
            )
        has_sign = len(values) == 2 and values[0] in (b"~", b"=")
        self.approximate = has_sign and values[0] == b"~"
        if option == b"MINID":
            self.threshold = parse_id(values[has_sign])
        else:
            self.threshold = _not_negative(
                values[has_sign], "ERR The MAXLEN argument must be >= 0."
            )
        return 2 + has_sign

    def check(self, *, required: bool) -> None:
        if self.threshold is None and self.limit:
            raise Error(
                "ERR syntax error, LIMIT cannot be used without specifying a trimming strategy"
            )
        if self.threshold is None and required:
            raise Error("ERR syntax error, XTRIM must be called with a trimming strategy")
        if self.limit is not None and not self.approximate:
            raise Error("ERR syntax error, LIMIT cannot be used without the special ~ option")

    def most(self, stream: Stream) -> int:
        """How many entries may go. Without `~`, that many must."""
        if self.threshold is None:
            return 0
        if isinstance(self.threshold, EntryId):
            excess = stream.entries.bisect_left(self.threshold)
        else:
            excess = max(0, len(stream.entries) - self.threshold)
        return min(excess, self.limit or excess)

    def own_amount(self, stream: Stream) -> int:
        most = self.most(stream)
        if not self.approximate:
            return most
        if self.limit is None:
            most = min(most, _DEFAULT_LIMIT)
        return most if most == len(stream.entries) else most - most % _BLOCK_ENTRIES


def _not_negative(word: bytes, error: str) -> int:
    if (number := integer(word)) < 0:
        raise Error(error)
    return number


def _drop_oldest(stream: Stream, amount: int) -> None:
    for _ in range(amount):
        stream.entries.popitem(0)


@command("XADD", -5, GROWS, since="5.0.0")
def xadd(ctx: Context, key: bytes, *words: bytes) -> Reply:
    trim, may_create, at = _Trim(), True, 0
    while at < len(words):
        if words[at].upper() == b"NOMKSTREAM":
            may_create, at = False, at + 1
        elif taken := trim.take_option(words, at):
            at += taken
        else:
            break
    wanted = _parse_wanted_id(words[at]) if at < len(words) else None
    trim.check(required=False)
    fields = words[at + 1 :]
    if not fields or len(fields) % 2:
        raise errors.wrong_arity("XADD")
    if wanted == MIN_ID:
        raise Error("ERR The ID specified in XADD must be greater than 0-0")
    stream = ctx.read(key, Stream)
    if stream is None and not may_create:
        return None
    entry_id = _next_id(ctx, stream.last_id if stream else MIN_ID, wanted)
    stream = ctx.open(key, Stream)
    stream.append(entry_id, fields)
    if trim.approximate and trim.most(stream):
        ctx.unspecified()  # the reply does not tell how many entries went
    _drop_oldest(stream, trim.own_amount(stream))
    ctx.changed(key)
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


@command("XTRIM", -4, WRITES, since="5.0.0")
def xtrim(ctx: Context, key: bytes, *words: bytes) -> int:
    trim, at = _Trim(), 0
    while at < len(words):
        if not (taken := trim.take_option(words, at)):
            raise Error(errors.SYNTAX)
        at += taken
    trim.check(required=True)
    stream = ctx.read(key, Stream)
    if stream is None:
        return 0
    amount, most = trim.own_amount(stream), trim.most(stream)
    if trim.approximate and most:
        amount = ctx.chooser.choose(amount, lambda seen: seen if 0 <= seen <= most else None)
    if amount:
        _drop_oldest(stream, amount)
        ctx.changed(key)
    return amount


@command("XDEL", -3, WRITES, since="5.0.0")
def xdel(ctx: Context, key: bytes, *words: bytes) -> int:
    stream = ctx.read(key, Stream)
    if stream is None:
        return 0
    entry_ids = [parse_id(word) for word in words]
    deleted = [entry_id for entry_id in entry_ids if stream.entries.pop(entry_id, None)]
    if deleted:
        stream.max_deleted_id = max(stream.max_deleted_id, *deleted)
        ctx.changed(key)
    return len(deleted)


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
            entries_added = _not_negative(options.value(), "ERR entries_added must be positive")
        elif option == b"MAXDELETEDID":
            if (max_deleted_id := parse_id(options.value())) > last_id:
                raise Error(too_small + "the provided max_deleted_entry_id")
        else:
            raise Error(errors.SYNTAX)
    stream = ctx.read(key, Stream)
    if stream is None:
        raise Error(errors.NO_SUCH_KEY)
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
    ctx.db.changed(key, breaks_watch=False)
    return OK
