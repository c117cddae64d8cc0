"""XREAD and XREADGROUP."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import INT64_MAX, Options, integer
from redquake_reference.engine.client import Wait
from redquake_reference.engine.context import Context
from redquake_reference.engine.idle_entries import longest_idle
from redquake_reference.engine.quirks.connections import ConnectionQuirk
from redquake_reference.engine.quirks.streams import StreamQuirk
from redquake_reference.engine.stream import ConsumerGroup, Delivery, Stream, signed
from redquake_reference.engine.stream_ids import MAX_ID, MIN_ID, EntryId, parse_id
from redquake_reference.engine.stream_lag import advance
from redquake_reference.engine.table import BLOCKS, READS, WRITES, Group
from redquake_reference.wire import NULL_ARRAY, Error, Map, Plain, Reply

command = Group("stream")

_UNDELIVERED = MAX_ID  # what `>` stands for
_COUNT_AFTER_WAITING = 1000
_SOON_MS = 60_000  # longer than any conformance run
_OPTION_VALUES = {b"BLOCK": 1, b"COUNT": 1, b"CLAIM": 1, b"GROUP": 2}


def _key_positions(arguments: Sequence[bytes]) -> Sequence[int]:
    at = 1
    while at < len(arguments) and (option := arguments[at].upper()) != b"STREAMS":
        at += 1 + _OPTION_VALUES.get(option, 0)
    return range(at + 1, at + 1 + (len(arguments) - at) // 2)


@dataclass(slots=True)
class _Request:
    keys: Sequence[bytes] = ()
    id_words: Sequence[bytes] = ()
    count: int | None = None
    timeout_ms: int | None = None
    group: bytes | None = None
    consumer: bytes = b""
    no_ack: bool = False
    min_idle_ms: int | None = None  # of CLAIM


def _parse(ctx: Context, words: Sequence[bytes]) -> _Request:
    request, grouped = _Request(), ctx.command.name == "XREADGROUP"
    options = Options(words)
    for option in options:
        if options.left < _OPTION_VALUES.get(option, 0):
            raise Error(errors.SYNTAX)
        if option == b"BLOCK":
            request.timeout_ms = _parse_timeout_ms(ctx, options.value())
        elif option == b"COUNT":
            request.count = max(0, integer(options.value())) or None
        elif option == b"CLAIM" and not ctx.has(StreamQuirk.XREADGROUP_TAKES_CLAIM):
            break
        elif option in (b"GROUP", b"NOACK", b"CLAIM") and not grouped:
            raise Error(
                f"ERR The {option.decode()} option is only supported by XREADGROUP. "
                "You called XREAD instead."
            )
        elif option == b"GROUP":
            request.group, request.consumer = options.value(), options.value()
        elif option == b"NOACK":
            request.no_ack = True
        elif option == b"CLAIM":
            request.min_idle_ms = _parse_min_idle_ms(options.value())
        elif option == b"STREAMS" and options.left:
            if options.left % 2:
                raise _unbalanced(ctx)
            if grouped and request.group is None:
                raise Error("ERR Missing GROUP option for XREADGROUP")
            half = options.left // 2
            request.keys, request.id_words = words[-2 * half : -half], words[-half:]
            return request
        else:
            break
    raise Error(errors.SYNTAX)


def _unbalanced(ctx: Context) -> Error:
    name, choices = "XREAD", " or '$'"
    if ctx.has(StreamQuirk.UNBALANCED_READ_IS_NAMED):
        name = f"'{ctx.command.name.lower()}'"
        if ctx.command.name == "XREADGROUP":
            choices = " or '>'"
        elif ctx.has(StreamQuirk.UNBALANCED_READ_MENTIONS_PLUS):
            choices = ", '+', or '$'"
    return Error(
        f"ERR Unbalanced {name} list of streams: for each stream key an ID{choices} must be "
        "specified."
    )


def _parse_min_idle_ms(word: bytes) -> int:
    if (idle_ms := integer(word, error="ERR min-idle-time is not an integer or out of range")) < 0:
        raise Error("ERR min-idle-time must be a positive integer")
    return idle_ms


def _parse_timeout_ms(ctx: Context, word: bytes) -> int:
    if ctx.client.caller is not None and not ctx.has(StreamQuirk.SCRIPTS_READ_STREAMS_WITH_BLOCK):
        raise Error(f"ERR {ctx.command.name} command is not allowed with BLOCK option from scripts")
    timeout_ms = integer(word, error="ERR timeout is not an integer or out of range")
    if timeout_ms < 0:
        raise Error("ERR timeout is negative")
    if timeout_ms > INT64_MAX - ctx.now_ms:
        raise Error("ERR timeout is out of range")
    return timeout_ms


def _reply(ctx: Context, found: list[list[Reply]]) -> Reply:
    if not found:
        return NULL_ARRAY
    return found if ctx.client.protocol == 2 else Map(item for pair in found for item in pair)


@dataclass(frozen=True, slots=True, kw_only=True)
class _StreamWait(Wait):
    """A waiting client is served by running a read again, which finds this on the client."""

    ends: dict[bytes, EntryId]  # what `$` stood for when the wait began
    heard: dict[bytes, object]  # each key's `Stream.news` when it was last looked at, or None

    @property
    def positions(self) -> tuple[object, ...]:
        return tuple(self.ends.values())

    def copy(self) -> Wait:
        return replace(self, heard=dict(self.heard))

    def hears_news(self, ctx: Context, keys: Sequence[bytes]) -> bool:
        fresh = [news for key, news in _news(ctx, keys).items() if news is not self.heard[key]]
        self.heard.update(_news(ctx, keys))
        return any(fresh) if self.if_key_goes is None else bool(fresh)


def _news(ctx: Context, keys: Sequence[bytes]) -> dict[bytes, object]:
    values = {key: ctx.db.get(key) for key in keys}
    return {key: value.news if isinstance(value, Stream) else None for key, value in values.items()}


def _end(ctx: Context, key: bytes) -> EntryId:
    if isinstance(ctx.client.wait, _StreamWait):
        return ctx.client.wait.ends[key]
    stream = ctx.read(key, Stream)
    return stream.last_id if stream else MIN_ID


def _wait(ctx: Context, request: _Request, words: Sequence[bytes]) -> Wait:
    name, reruns = ctx.command.name.encode(), ctx.has(ConnectionQuirk.WAKING_RERUNS_COMMAND)

    def retry(key: bytes) -> Sequence[bytes]:
        if reruns:
            return (name, *words)
        options = words[: -2 * len(request.keys) - 1]
        count = b"%d" % (request.count or _COUNT_AFTER_WAITING)
        id_word = request.id_words[request.keys.index(key)]
        return (name, *options, b"COUNT", count, b"STREAMS", key, id_word)

    grouped = request.group is not None
    return _StreamWait(
        request.keys,
        # Run again, XREADGROUP makes its own complaint about whatever has replaced the stream.
        object if grouped and reruns else Stream,
        request.timeout_ms or 0,
        retry,
        if_key_goes=Error("UNBLOCKED the stream key no longer exists") if grouped else None,
        ends={key: _end(ctx, key) for key in request.keys},
        heard=_news(ctx, request.keys),
    )


def _is_woken_alone(ctx: Context) -> bool:
    """Redis 7.0 serves a waiting client from the one key that woke it."""
    return ctx.client.wait is not None and not ctx.has(ConnectionQuirk.WAKING_RERUNS_COMMAND)


def _has_more(ctx: Context, stream: Stream, after: EntryId) -> bool:
    """A client can wake for a new entry that is already gone, and get an empty list."""
    return (stream.last_id if _is_woken_alone(ctx) else stream.top_id) > after


@command("XREAD", -4, READS | BLOCKS, _key_positions, since="5.0.0")
@command("XREADGROUP", -7, WRITES | BLOCKS, _key_positions, since="5.0.0")
def read(ctx: Context, *words: bytes) -> Reply | Wait:
    request, wait = _parse(ctx, words), ctx.client.wait
    hears_nothing = isinstance(wait, _StreamWait) and not wait.hears_news(ctx, request.keys)
    if wait and hears_nothing and not _await_idle_entries(ctx, request):
        return wait
    if request.group is None:
        found = _read_alone(ctx, request)
    else:
        found = _read_in_group(ctx, request, request.group)
    if found or request.timeout_ms is None:
        return _reply(ctx, found)
    if not ctx.is_nested or wait is not None:
        _await_idle_entries(ctx, request)
    return wait or _wait(ctx, request, words)


def _await_idle_entries(ctx: Context, request: _Request) -> bool:
    """Whether a read that waits has an entry to claim. If it will have one, it is rerun then."""
    if request.group is None or request.min_idle_ms is None:
        return False
    streams = (ctx.db.peek(key) for key in request.keys)
    times_ms = [
        delivery.delivered_ms
        for stream in streams
        if isinstance(stream, Stream) and request.group in stream.groups
        for entry_id, delivery in stream.groups[request.group].pending.items()
        if entry_id in stream.entries
    ]
    if not times_ms:
        return False
    due_ms = min(times_ms) + request.min_idle_ms
    if due_ms - ctx.now_ms <= min(request.timeout_ms or _SOON_MS, _SOON_MS) + ctx.chooser.slack_ms:
        ctx.unspecified()  # Redis looks for such entries only now and then
    if due_ms > ctx.now_ms:
        ctx.engine.retry_at(ctx.client, due_ms)
    return due_ms <= ctx.now_ms


def _read_alone(ctx: Context, request: _Request) -> list[list[Reply]]:
    found: list[list[Reply]] = []
    for key, word in zip(request.keys, request.id_words, strict=True):
        stream = ctx.read(key, Stream)
        after = _parse_position(ctx, key, stream, word)
        if stream and _has_more(ctx, stream, after):
            entry_ids = islice(stream.ids_after(after), request.count)
            found.append([key, [stream.entry_reply(entry_id) for entry_id in entry_ids]])
    return found


def _parse_position(ctx: Context, key: bytes, stream: Stream | None, word: bytes) -> EntryId:
    if word == b">":
        raise Error(
            "ERR The > ID can be specified only when calling XREADGROUP using the GROUP "
            "<group> <consumer> option."
        )
    if word == b"+" and ctx.has(StreamQuirk.XREAD_TAKES_PLUS):
        return _before_last(ctx, stream) if stream else MIN_ID
    return _end(ctx, key) if word == b"$" else parse_id(word)


def _before_last(ctx: Context, stream: Stream) -> EntryId:
    if stream.last_id == MIN_ID and not ctx.has(StreamQuirk.PLUS_READS_NEW_STREAM):
        raise Error("ERR the stream last element ID is 0-0")
    skips = stream.top_id != stream.last_id and ctx.has(StreamQuirk.PLUS_SKIPS_DELETED_ENTRIES)
    last_id = stream.top_id if skips else stream.last_id
    return max(MIN_ID, last_id.shifted(-1))


def _read_in_group(ctx: Context, request: _Request, name: bytes) -> list[list[Reply]]:
    sources = [
        (key, *_find_group(ctx, key, name), _parse_group_position(ctx, word))
        for key, word in zip(request.keys, request.id_words, strict=True)
    ]
    is_new = [after == _UNDELIVERED for *_, after in sources]
    if request.min_idle_ms is not None and is_new != sorted(is_new, reverse=True):
        ctx.unspecified()  # once it has read one stream's history, Redis claims in no later one
    found: list[list[Reply]] = []
    for key, stream, group, after in sources:
        event = None if request.consumer in group.consumers else b"xgroup-createconsumer"
        if after != _UNDELIVERED:
            found.append([key, _deliver_again(ctx, request, stream, group, after)])
        elif claimed := _claim_idle(ctx, request, stream, group, len(found)):
            found.append([key, claimed + _deliver_new(ctx, request, stream, group, len(claimed))])
        elif _has_more(ctx, stream, group.last_id):
            if stream.top_id <= group.last_id:  # only a waiting client gets here
                ctx.effect = (b"XGROUP", b"CREATECONSUMER", key, name, request.consumer)
            found.append([key, _deliver_new(ctx, request, stream, group)])
        elif ctx.has(StreamQuirk.CONSUMERS_HAVE_ACTIVE_TIME):
            group.visit(request.consumer, ctx.now_ms)
        else:
            continue
        ctx.db.changed(key, event, breaks_watch=False)
    return found


def _find_group(ctx: Context, key: bytes, name: bytes) -> tuple[Stream, ConsumerGroup]:
    stream = ctx.read(key, Stream)
    if stream and name in stream.groups:
        return stream, stream.groups[name]
    if _is_woken_alone(ctx):
        raise Error("NOGROUP the consumer group this client was blocked on no longer exists")
    raise Error(
        f"NOGROUP No such key '{errors.text(key)}' or consumer group '{errors.text(name)}' in "
        "XREADGROUP with GROUP option"
    )


def _parse_group_position(ctx: Context, word: bytes) -> EntryId:
    if word == b"$" or (word == b"+" and ctx.has(StreamQuirk.XREAD_TAKES_PLUS)):
        sign = word.decode()
        raise Error(
            f"ERR The {sign} ID is meaningless in the context of XREADGROUP: you want to read the "
            "history of this consumer by specifying a proper ID, or use the > ID to get new "
            f"messages. The {sign} ID would just return an empty result set."
        )
    return _UNDELIVERED if word == b">" else parse_id(word)


def _deliver_new(
    ctx: Context, request: _Request, stream: Stream, group: ConsumerGroup, claimed: int = 0
) -> list[Reply]:
    consumer = group.visit(request.consumer, ctx.now_ms)
    count = request.count and request.count - claimed
    entry_ids = list(islice(stream.ids_after(group.last_id), count))
    for entry_id in entry_ids:
        advance(ctx, stream, group, entry_id)
        if not request.no_ack:
            group.assign(entry_id, Delivery(consumer, ctx.now_ms, 1))
            consumer.active_ms = ctx.now_ms
    idle_and_count = () if request.min_idle_ms is None else (0, 0)
    return [[*stream.entry_reply(entry_id), *idle_and_count] for entry_id in entry_ids]


def _claim_idle(
    ctx: Context, request: _Request, stream: Stream, group: ConsumerGroup, place: int
) -> list[Reply]:
    """`place` is where this stream stands in the reply."""
    if request.min_idle_ms is None:
        return []

    def listed(seen: Plain) -> list[bytes]:
        entries = seen[place][1] if ctx.client.protocol == 2 else seen[2 * place + 1]
        return [entry[0] for entry in entries if entry[2:] != [0, 0]]

    # A read that may wait is predicted before its reply is seen.
    told = listed if request.timeout_ms is None else None
    rows: list[Reply] = []
    for entry_id in longest_idle(ctx, stream, group, request.min_idle_ms, request.count, told):
        earlier, consumer = group.pending[entry_id], group.visit(request.consumer, ctx.now_ms)
        idle_ms = ctx.roughly(max(0, ctx.now_ms - earlier.delivered_ms))
        rows.append([*stream.entry_reply(entry_id), idle_ms, earlier.count])
        group.assign(entry_id, Delivery(consumer, ctx.now_ms, signed(earlier.count + 1)))
        consumer.active_ms = ctx.now_ms
    return rows


def _deliver_again(
    ctx: Context, request: _Request, stream: Stream, group: ConsumerGroup, after: EntryId
) -> Reply:
    consumer = group.visit(request.consumer, ctx.now_ms)
    entry_ids = list(islice(consumer.pending.irange(after.shifted(1)), request.count))
    for entry_id in entry_ids:
        if entry_id in stream.entries:
            delivery = group.pending[entry_id]
            delivery.delivered_ms, delivery.count = ctx.now_ms, signed(delivery.count + 1)
    return [stream.entry_reply(entry_id) for entry_id in entry_ids]
