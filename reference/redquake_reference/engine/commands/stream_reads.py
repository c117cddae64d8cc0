"""XREAD and XREADGROUP."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import INT64_MAX, Options, integer
from redquake_reference.engine.client import Wait
from redquake_reference.engine.context import Context
from redquake_reference.engine.stream import ConsumerGroup, Delivery, Stream, signed
from redquake_reference.engine.stream_ids import MAX_ID, MIN_ID, EntryId, parse_id
from redquake_reference.engine.table import BLOCKS, READS, WRITES, Group
from redquake_reference.wire import NULL_ARRAY, Error, Map, Reply

command = Group("stream")

_UNDELIVERED = MAX_ID  # what `>` stands for
_COUNT_AFTER_WAITING = 1000
_OPTION_VALUES = {b"BLOCK": 1, b"COUNT": 1, b"GROUP": 2}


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
        elif option in (b"GROUP", b"NOACK") and not grouped:
            raise Error(
                f"ERR The {option.decode()} option is only supported by XREADGROUP. "
                "You called XREAD instead."
            )
        elif option == b"GROUP":
            request.group, request.consumer = options.value(), options.value()
        elif option == b"NOACK":
            request.no_ack = True
        elif option == b"STREAMS" and options.left:
            if options.left % 2:
                raise Error(
                    "ERR Unbalanced XREAD list of streams: for each stream key an ID or '$' must "
                    "be specified."
                )
            if grouped and request.group is None:
                raise Error("ERR Missing GROUP option for XREADGROUP")
            half = options.left // 2
            request.keys, request.id_words = words[-2 * half : -half], words[-half:]
            return request
        else:
            break
    raise Error(errors.SYNTAX)


def _parse_timeout_ms(ctx: Context, word: bytes) -> int:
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


@command("XREAD", -4, READS | BLOCKS, _key_positions, since="5.0.0")
def xread(ctx: Context, *words: bytes) -> Reply | Wait:
    request = _parse(ctx, words)
    sources = []
    for key, word in zip(request.keys, request.id_words, strict=True):
        stream = ctx.read(key, Stream)
        if word == b">":
            raise Error(
                "ERR The > ID can be specified only when calling XREADGROUP using the GROUP "
                "<group> <consumer> option."
            )
        last_id = stream.last_id if stream else MIN_ID
        sources.append((key, stream, last_id if word == b"$" else parse_id(word)))
    found: list[list[Reply]] = [
        [key, [stream.entry_reply(each) for each in islice(stream.ids_after(after), request.count)]]
        for key, stream, after in sources
        if stream and _has_news(ctx, stream, after)
    ]
    if found or request.timeout_ms is None:
        return _reply(ctx, found)
    positions = {key: bytes(after) for key, _, after in reversed(sources)}
    count = b"%d" % (request.count or _COUNT_AFTER_WAITING)
    again = (b"XREAD", b"BLOCK", b"0", b"COUNT", count, b"STREAMS")
    return Wait(request.keys, Stream, request.timeout_ms, lambda key: (*again, key, positions[key]))


def _has_news(ctx: Context, stream: Stream, after: EntryId) -> bool:
    """A waiting client wakes for a new entry even if that is already gone, and gets none."""
    return (stream.last_id if ctx.client.wait else stream.top_id) > after


@command("XREADGROUP", -7, WRITES | BLOCKS, _key_positions, since="5.0.0")
def xreadgroup(ctx: Context, *words: bytes) -> Reply | Wait:
    request = _parse(ctx, words)
    assert request.group is not None
    sources = [
        (key, *_find_group(ctx, key, request.group), _parse_group_position(word))
        for key, word in zip(request.keys, request.id_words, strict=True)
    ]
    found: list[list[Reply]] = []
    for key, stream, group, after in sources:
        if after != _UNDELIVERED:
            found.append([key, _deliver_again(ctx, request, stream, group, after)])
        elif _has_news(ctx, stream, group.last_id):
            found.append([key, _deliver_new(ctx, request, stream, group)])
        else:
            continue
        ctx.db.changed(key, breaks_watch=False)
    if found or request.timeout_ms is None:
        return _reply(ctx, found)
    count = b"%d" % (request.count or _COUNT_AFTER_WAITING)
    again = [b"XREADGROUP", b"GROUP", request.group, request.consumer, b"BLOCK", b"0"]
    again += [b"COUNT", count, *[b"NOACK"] * request.no_ack, b"STREAMS"]
    gone = Error("UNBLOCKED the stream key no longer exists")
    return Wait(
        request.keys, Stream, request.timeout_ms, lambda key: (*again, key, b">"), if_key_goes=gone
    )


def _find_group(ctx: Context, key: bytes, name: bytes) -> tuple[Stream, ConsumerGroup]:
    stream = ctx.read(key, Stream)
    if stream and name in stream.groups:
        return stream, stream.groups[name]
    if ctx.client.wait:
        raise Error("NOGROUP the consumer group this client was blocked on no longer exists")
    raise Error(
        f"NOGROUP No such key '{errors.text(key)}' or consumer group '{errors.text(name)}' in "
        "XREADGROUP with GROUP option"
    )


def _parse_group_position(word: bytes) -> EntryId:
    if word == b"$":
        raise Error(
            "ERR The $ ID is meaningless in the context of XREADGROUP: you want to read the "
            "history of this consumer by specifying a proper ID, or use the > ID to get new "
            "messages. The $ ID would just return an empty result set."
        )
    return _UNDELIVERED if word == b">" else parse_id(word)


def _deliver_new(ctx: Context, request: _Request, stream: Stream, group: ConsumerGroup) -> Reply:
    consumer = group.visit(request.consumer, ctx.now_ms)
    entry_ids = list(islice(stream.ids_after(group.last_id), request.count))
    for entry_id in entry_ids:
        stream.advance(group, entry_id)
        if not request.no_ack:
            group.assign(entry_id, Delivery(consumer, ctx.now_ms, 1))
            consumer.active_ms = ctx.now_ms
    return [stream.entry_reply(entry_id) for entry_id in entry_ids]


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
