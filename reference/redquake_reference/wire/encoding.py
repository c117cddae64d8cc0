"""Commands and replies to bytes."""

import math
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import Any

from redquake_reference.wire.replies import (
    BigNumber,
    Error,
    Fields,
    Loose,
    Map,
    Members,
    NullArray,
    Pairs,
    Push,
    Reply,
    Several,
    Status,
    Verbatim,
)

DoubleFormat = Callable[[float], bytes]
_Encoders = dict[type, Callable[[Any], bytes]]

_ONE_LINE = bytes.maketrans(b"\r\n", b"  ")

_RESP3_MARKS: dict[type, bytes] = {Map: b"%", Fields: b"%", Members: b"~", Push: b">"}


def encode_command(arguments: Sequence[bytes]) -> bytes:
    bulks = [b"$%d\r\n%b\r\n" % (len(argument), argument) for argument in arguments]
    return b"*%d\r\n%b" % (len(bulks), b"".join(bulks))


def format_double(number: float) -> bytes:
    return b"%.17g" % number


def encode_reply(reply: Reply, protocol: int = 2, doubles: DoubleFormat = format_double) -> bytes:
    encoder = (_RESP2 if protocol == 2 else _RESP3).get(type(reply))
    return encoder(reply) if encoder else b"".join(encode_in_pieces(reply, protocol, doubles))


def encode_in_pieces(reply: Reply, protocol: int, doubles: DoubleFormat) -> Iterator[bytes]:
    """The bytes of `encode_reply`, lazily: a reply that names one value many times can be huge."""
    while isinstance(reply, Loose):
        reply = reply.reply
    if isinstance(reply, float):
        yield _bulk(doubles(reply)) if protocol == 2 else b",%b\r\n" % doubles(reply)
        return
    if not isinstance(reply, list):
        yield (_RESP2 if protocol == 2 else _RESP3)[type(reply)](reply)
        return
    if type(reply) is Pairs and protocol == 2:
        reply = [item for pair in reply for item in pair]
    if type(reply) is not Several:
        mark = _RESP3_MARKS.get(type(reply), b"*") if protocol == 3 else b"*"
        yield b"%b%d\r\n" % (mark, len(reply) // 2 if mark == b"%" else len(reply))
    for item in reply:
        if type(item) is bytes:
            yield _bulk(item)
        else:
            yield from encode_in_pieces(item, protocol, doubles)


def format_shortest(number: float) -> bytes:
    """The fewest digits that read back as the same number, as Redis sends them since 7.2."""
    if number == 0 or not math.isfinite(number):
        return format_double(number)
    if number.is_integer() and abs(number) <= 2**62:
        return b"%d" % number
    decimal = Decimal(repr(number)).normalize()
    exponent = int(decimal.as_tuple().exponent)
    is_plain = -7 < exponent < 8 or (exponent < 0 and abs(decimal.adjusted()) < 4)
    return format(decimal, "f" if is_plain else "e").encode()


def _bulk(data: bytes) -> bytes:
    return b"$%d\r\n%b\r\n" % (len(data), data)


_EITHER: _Encoders = {
    bytes: _bulk,
    int: lambda number: b":%d\r\n" % number,
    Status: lambda text: b"+%b\r\n" % text.translate(_ONE_LINE),
    Error: lambda error: b"-%b\r\n" % error.message.encode("latin-1").translate(_ONE_LINE),
}

_RESP2: _Encoders = {
    **_EITHER,
    type(None): lambda _: b"$-1\r\n",
    NullArray: lambda _: b"*-1\r\n",
    bool: lambda truth: b":%d\r\n" % truth,
    Verbatim: _bulk,
    BigNumber: _bulk,
}

_RESP3: _Encoders = {
    **_EITHER,
    type(None): lambda _: b"_\r\n",
    NullArray: lambda _: b"_\r\n",
    bool: lambda truth: b"#t\r\n" if truth else b"#f\r\n",
    Verbatim: lambda text: b"=%d\r\ntxt:%b\r\n" % (len(text) + 4, text),
    BigNumber: lambda digits: b"(%b\r\n" % digits.translate(_ONE_LINE),
}
