"""Idempotent producers: XADD's IDMP and IDMPAUTO, XCFGSET and XIDMPRECORD."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b

from msgspec import msgpack

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import Options, integer, pairs
from redquake_reference.engine.context import Context
from redquake_reference.engine.idempotency import MAX_DURATION_S, MAX_SIZE
from redquake_reference.engine.quirks.streams import StreamQuirk
from redquake_reference.engine.stream import Stream
from redquake_reference.engine.stream_ids import EntryId, parse_id
from redquake_reference.engine.table import GROWS, WRITES, Group
from redquake_reference.wire import OK, Error, Reply

command = Group("stream")

_OPTION_VALUES = {b"IDMP": 2, b"IDMPAUTO": 1}
_SETTINGS = {b"IDMP-DURATION": (MAX_DURATION_S, "seconds"), b"IDMP-MAXSIZE": (MAX_SIZE, "entries")}


@dataclass(slots=True)
class Origin:
    """Who sent an entry, and under which idempotent id. Both are empty where that is not said."""

    producer: bytes = b""
    message: bytes = b""

    def take_option(self, ctx: Context, words: Sequence[bytes], at: int) -> int:
        """Read the option at `at`, if it is IDMP or IDMPAUTO, and give its number of words."""
        option = words[at].upper()
        count = _OPTION_VALUES.get(option, len(words))
        if at + count >= len(words) or not ctx.has(StreamQuirk.XADD_IS_IDEMPOTENT):
            return 0
        if self.producer:
            raise Error("ERR syntax error, IDMP/IDMPAUTO specified multiple times")
        values = words[at + 1 : at + 1 + count]
        for value, name in zip(values, ("producer", "idempotent"), strict=False):
            if not value:
                raise Error(f"ERR syntax error, {option.decode()} requires a non-empty {name} ID")
        self.producer, self.message = values[0], b"".join(values[1:])
        return 1 + count

    def name_by_content(self, fields: Sequence[bytes]) -> None:
        """The order of the fields does not count."""
        self.message = blake2b(msgpack.encode(sorted(pairs(fields))), digest_size=16).digest()

    def earlier_entry(self, ctx: Context, stream: Stream) -> EntryId | None:
        if stream.idempotency.has_expired(self.producer, ctx.now_ms + ctx.chooser.slack_ms):
            ctx.unspecified()  # Redis forgets in the background, some time after it is due
        return stream.idempotency.find(self.producer, self.message, ctx.now_ms)

    def remember(self, ctx: Context, stream: Stream, entry_id: EntryId) -> None:
        stream.idempotency.remember(self.producer, self.message, entry_id, ctx.now_ms)


def existing_stream(ctx: Context, key: bytes) -> Stream:
    stream = ctx.read(key, Stream)
    if stream is None:
        raise Error(errors.NO_SUCH_KEY)
    return stream


@command("XCFGSET", -2, WRITES, since="redis 8.6")
def xcfgset(ctx: Context, key: bytes, *words: bytes) -> Reply:
    idempotency = existing_stream(ctx, key).idempotency
    given: dict[bytes, int] = {}
    options = Options(words)
    for option in options:
        if option not in _SETTINGS or not options.left:
            raise Error(errors.SYNTAX)
        if option in given:
            raise Error(f"ERR {option.decode()} specified multiple times")
        given[option], (most, unit) = integer(options.value()), _SETTINGS[option]
        if not 1 <= given[option] <= most:
            raise Error(f"ERR {option.decode()} must be between 1 and {most} {unit}")
    if not given:
        raise Error("ERR At least one parameter must be specified")
    before = idempotency.duration_s, idempotency.max_size
    after = given.get(b"IDMP-DURATION", before[0]), given.get(b"IDMP-MAXSIZE", before[1])
    if after != before:
        idempotency.duration_s, idempotency.max_size = after
        idempotency.producers.clear()
        ctx.db.changed(key, breaks_watch=False)
    return OK


@command("XIDMPRECORD", 5, GROWS, since="redis 8.6.2")
def xidmprecord(ctx: Context, key: bytes, producer: bytes, message: bytes, word: bytes) -> Reply:
    entry_id, origin = parse_id(word), Origin(producer, message)
    if not (producer and message):
        raise Error(f"ERR {'idempotent' if producer else 'producer'} ID must be non-empty")
    stream = existing_stream(ctx, key)
    if entry_id not in stream.entries:
        raise Error("ERR No such message in stream")
    if stream.idempotency.is_expired(entry_id, ctx.now_ms + ctx.chooser.slack_ms):
        ctx.unspecified()  # it is remembered until the next sweep, whenever that is
    earlier = origin.earlier_entry(ctx, stream)
    if earlier is None:
        origin.remember(ctx, stream, entry_id)
        ctx.db.changed(key, breaks_watch=False)
    elif earlier != entry_id:
        raise Error("ERR IID already exists for this producer with a different stream ID")
    return OK
