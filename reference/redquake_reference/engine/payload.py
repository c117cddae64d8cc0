"""A value as bytes, for DUMP, snapshots and replication.

A payload is the MessagePack of `[kind, packed value]`, then the format's version in two bytes, then
a CRC-32 of all that. Anyone can forge a checksum, so the value itself is checked too.
"""

import zlib
from functools import cache
from typing import Any, get_type_hints

from msgspec import DecodeError, Raw, msgpack

from redquake_reference.engine.hash import Hash
from redquake_reference.engine.stream import Stream
from redquake_reference.engine.values import Sketch, Structure, Value, type_name
from redquake_reference.wire import Error

# Version 2 added the deadlines of fields and the producers of streams. Other values stay in 1,
# which older releases read too.
_VERSION_1, _VERSION_2 = (1).to_bytes(2), (2).to_bytes(2)

_SKETCH = b"sketch"
_STRINGS: dict[bytes, type[bytes] | type[Sketch]] = {b"string": bytes, _SKETCH: Sketch}


class PayloadError(ValueError):
    """These bytes are not a value that `encode_value` wrote."""


def encode_value(value: Value) -> bytes:
    kind = _SKETCH if isinstance(value, Sketch) else type_name(value)
    packed = value.pack() if isinstance(value, Structure) else bytes(value)
    is_newer = isinstance(value, Stream) or (isinstance(value, Hash) and value.deadlines_ms)
    body = msgpack.encode((kind, packed), enc_hook=int)  # a deadline's subclass of int
    return seal(body, _VERSION_2 if is_newer else _VERSION_1)


def seal(body: bytes, version: bytes = _VERSION_1) -> bytes:
    body += version
    return body + zlib.crc32(body).to_bytes(4)


def unseal(payload: bytes) -> bytes:
    body, version, checksum = payload[:-6], payload[-6:-4], payload[-4:]
    if checksum != zlib.crc32(payload[:-4]).to_bytes(4) or version not in (_VERSION_1, _VERSION_2):
        raise PayloadError("DUMP payload version or checksum are wrong")
    return body


def decode_value(payload: bytes) -> Value:
    body = unseal(payload)
    try:
        kind, packed = msgpack.decode(body, type=tuple[bytes, Raw])
        if kind in _STRINGS:
            return _STRINGS[kind](msgpack.decode(packed, type=bytes))
        return _decode_structure(kind, packed)
    except (DecodeError, Error, LookupError, RecursionError, ValueError) as error:
        raise PayloadError("Bad data format") from error


def _decode_structure(kind: bytes, data: Raw) -> Structure:
    decoder = _decoder(kind)
    packed = decoder.decode(data)
    value = Structure.TYPES[kind].unpack(packed)
    # Repeated members and NaNs do not come back equal.
    if decoder.decode(msgpack.encode(value.pack())) != packed:
        raise ValueError("no value packs to this")
    if value.vanishes_when_empty and not value:
        raise ValueError("an empty collection is not a value")
    return value


@cache
def _decoder(kind: bytes) -> msgpack.Decoder[Any]:
    annotated = get_type_hints(Structure.TYPES[kind].unpack, include_extras=True)["packed"]
    return msgpack.Decoder(annotated)
