"""Replies without their wire types, and replies for people."""

from redquake_reference.wire import (
    INCOMPLETE,
    NULL_ARRAY,
    Error,
    Loose,
    Map,
    Members,
    Pairs,
    Plain,
    Push,
    Reply,
    ReplyParser,
    Several,
    Status,
    encode_reply,
    format_double,
)
from redquake_reference.wire.inline import quote

# What a judge of replies raises when the reply has another shape than it assumes.
MISSHAPEN = (TypeError, ValueError, LookupError, AttributeError)

_SHOWN_BYTES = 120
_SHOWN_ITEMS = 24


def plain(reply: Reply) -> Plain:
    if reply is None or type(reply) is bytes or type(reply) is int:
        return reply
    match reply:
        case bytes():
            return bytes(reply)
        case Pairs():
            return [plain(item) for pair in reply for item in pair]
        case list():
            return [item if type(item) is bytes else plain(item) for item in reply]
        case Loose():
            return plain(reply.reply)
        case float():
            return format_double(reply)
        case int():
            return int(reply)
    return None if reply is NULL_ARRAY else reply


def without_prefix(reply: Reply, prefix: bytes) -> Reply:
    if isinstance(reply, list):
        return type(reply)(without_prefix(item, prefix) for item in reply)
    if isinstance(reply, Error):
        return Error(reply.message.replace(prefix.decode(), ""))
    return type(reply)(reply.replace(prefix, b"")) if isinstance(reply, bytes) else reply


def as_sent(reply: Reply, protocol: int) -> Reply:
    """One of the model's replies, as a client would receive it."""
    if isinstance(reply, Several):
        return [as_sent(each, protocol) for each in reply]
    parser = ReplyParser()
    parser.feed(encode_reply(reply, protocol))
    parsed = parser.next()
    assert parsed is not INCOMPLETE
    return parsed


def in_order(reply: Reply, width: int) -> Reply:
    """An order-free reply with its entries sorted, so that two can be read side by side."""
    if not isinstance(reply, list):
        return reply
    entries = (reply[at : at + width] for at in range(0, len(reply), width))
    return type(reply)(item for entry in sorted(entries, key=repr) for item in entry)


def describe(reply: Reply, prefix: bytes = b"", *, other: Reply = None) -> str:
    """One line in redis-cli's manner. Of a long reply, it shows where it departs from `other`."""
    match reply:
        case None:
            return "(nil)"
        case Loose():
            return describe(reply.reply, prefix, other=other)
        case Error():
            return f"(error) {reply.message.replace(prefix.decode(), '')[: 3 * _SHOWN_BYTES]}"
        case bytes():
            return _describe_string(reply, prefix, other)
        case list():
            return _describe_items(reply, prefix, other)
        case bool():
            return f"({str(reply).lower()})"
        case int():
            return f"(integer) {reply}"
        case float():
            return f"(double) {reply!r}"
    return "(nil array)"


def _describe_string(string: bytes, prefix: bytes, other: Reply) -> str:
    bare = string.replace(prefix, b"")
    window = _window(
        bare, other.replace(prefix, b"") if isinstance(other, bytes) else b"", _SHOWN_BYTES
    )
    quoted = quote(bare[window])
    shown = f"+{quoted[1:-1]}" if isinstance(string, Status) else quoted
    if len(bare) <= _SHOWN_BYTES:
        return shown
    return f"{shown} (from byte {window.start:,} of {len(bare):,})"


def _describe_items(items: list[Reply], prefix: bytes, other: Reply) -> str:
    others = other if isinstance(other, list) else []
    window = _window([*map(plain, items)], [*map(plain, others)], _SHOWN_ITEMS)
    shown = ", ".join(
        describe(items[index], prefix, other=others[index] if index < len(others) else None)
        for index in range(len(items))[window]
    )
    label = {Map: "(map) ", Members: "(set) ", Push: "(push) "}.get(type(items), "")
    if len(items) <= _SHOWN_ITEMS:
        return f"{label}[{shown}]"
    return f"{label}[{shown}] (from item {window.start:,} of {len(items):,})"


def _window(items: bytes | list[Plain], others: bytes | list[Plain], size: int) -> slice:
    unequal = (index for index, (a, b) in enumerate(zip(items, others, strict=False)) if a != b)
    departs_at = next(unequal, min(len(items), len(others)))
    start = max(0, min(departs_at - size // 4, len(items) - size))
    return slice(start, start + size)
