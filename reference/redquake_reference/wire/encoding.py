"""Commands and replies to bytes."""

from collections.abc import Callable, Sequence
from typing import Any

from redquake_reference.wire.replies import (
    BigNumber,
    Error,
    Loose,
    Map,
    Members,
    NullArray,
    Pairs,
    Push,
    Reply,
    Several,
    Status,
    Unordered,
    Verbatim,
)

_Encoders = dict[type, Callable[[Any], bytes]]

_ONE_LINE = bytes.maketrans(b"\r\n", b"  ")


def encode_command(arguments: Sequence[bytes]) -> bytes:
    bulks = [b"$%d\r\n%b\r\n" % (len(argument), argument) for argument in arguments]
    return b"*%d\r\n%b" % (len(bulks), b"".join(bulks))


def encode_reply(reply: Reply, protocol: int = 2) -> bytes:
    return (_RESP2 if protocol == 2 else _RESP3)[type(reply)](reply)


def format_double(number: float) -> bytes:
    return b"%.17g" % number


def _bulk(data: bytes) -> bytes:
    return b"$%d\r\n%b\r\n" % (len(data), data)


def _shared_encoders(protocol: int) -> _Encoders:
    return {
        bytes: _bulk,
        int: lambda number: b":%d\r\n" % number,
        Status: lambda text: b"+%b\r\n" % text.translate(_ONE_LINE),
        Error: lambda error: b"-%b\r\n" % error.message.encode("latin-1").translate(_ONE_LINE),
        Loose: lambda loose: encode_reply(loose.reply, protocol),
        Several: lambda replies: _joined(replies, protocol),
        list: _aggregate(b"*", protocol),
        Unordered: _aggregate(b"*", protocol),
    }


def _joined(items: list[Reply], protocol: int) -> bytes:
    encoders = _RESP2 if protocol == 2 else _RESP3
    return b"".join([encoders[type(item)](item) for item in items])


def _aggregate(mark: bytes, protocol: int, per_entry: int = 1) -> Callable[[list[Reply]], bytes]:
    return lambda items: b"%b%d\r\n%b" % (mark, len(items) // per_entry, _joined(items, protocol))


_RESP2: _Encoders = {
    **_shared_encoders(2),
    type(None): lambda _: b"$-1\r\n",
    NullArray: lambda _: b"*-1\r\n",
    bool: lambda truth: b":%d\r\n" % truth,
    float: lambda number: _bulk(format_double(number)),
    Verbatim: _bulk,
    BigNumber: _bulk,
    Map: _aggregate(b"*", 2),
    Members: _aggregate(b"*", 2),
    Push: _aggregate(b"*", 2),
    Pairs: lambda pairs: encode_reply([item for pair in pairs for item in pair]),
}

_RESP3: _Encoders = {
    **_shared_encoders(3),
    type(None): lambda _: b"_\r\n",
    NullArray: lambda _: b"_\r\n",
    bool: lambda truth: b"#t\r\n" if truth else b"#f\r\n",
    float: lambda number: b",%b\r\n" % format_double(number),
    Verbatim: lambda text: b"=%d\r\ntxt:%b\r\n" % (len(text) + 4, text),
    BigNumber: lambda digits: b"(%b\r\n" % digits.translate(_ONE_LINE),
    Map: _aggregate(b"%", 3, per_entry=2),
    Members: _aggregate(b"~", 3),
    Push: _aggregate(b">", 3),
    Pairs: _aggregate(b"*", 3),
}
