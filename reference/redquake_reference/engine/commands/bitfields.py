"""BITFIELD: integers of any width at any offset of a string."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from redquake_reference.engine import bits, errors
from redquake_reference.engine.arguments import Options, integer
from redquake_reference.engine.context import Context
from redquake_reference.engine.table import GROWS, READS, Group
from redquake_reference.wire import Error, Reply

command = Group("bitmap")

_TYPE = re.compile(rb"([iu])([1-9]\d?)")
_OPERANDS = {b"GET": 2, b"SET": 3, b"INCRBY": 3, b"OVERFLOW": 1}


class _Field(NamedTuple):
    signed: bool
    width: int
    offset: int

    @property
    def values(self) -> range:
        lowest = -(1 << self.width - 1) if self.signed else 0
        return range(lowest, lowest + (1 << self.width))

    def wrap(self, number: int) -> int:
        return (number - self.values.start) % (1 << self.width) + self.values.start

    def read(self, data: bytes | bytearray) -> int:
        return self.wrap(bits.read(data, self.offset, self.width))


class _Operation(NamedTuple):
    name: bytes
    field: _Field
    operand: int
    overflow: bytes

    def outcome(self, old: int) -> int | None:
        """What a write leaves in the field, or None if it fails."""
        values = self.field.values
        if self.name == b"INCRBY":
            wanted = old + self.operand
        else:
            wanted = self.operand if self.field.signed else self.operand % 2**64
        if wanted in values or self.overflow == b"WRAP":
            return self.field.wrap(wanted)
        if self.overflow == b"FAIL":
            return None
        # Redis finds the room above a SET's value in 64 bits, so the very lowest look too high.
        too_high = wanted > values[-1] or (self.name == b"SET" and values[-1] - wanted >= 2**63)
        return values[-1] if too_high else values[0]


def _parse_field(type_word: bytes, offset_word: bytes) -> _Field:
    match = _TYPE.fullmatch(type_word.partition(b"\0")[0])
    if match is None or int(match[2]) > (64 if match[1] == b"i" else 63):
        raise Error(
            "ERR Invalid bitfield type. Use something like i16 u8. "
            "Note that u64 is not supported but i64 is."
        )
    width = int(match[2])
    unit = width if offset_word.startswith(b"#") else 1
    return _Field(match[1] == b"i", width, bits.parse_offset(offset_word.removeprefix(b"#"), unit))


def _parse(words: Sequence[bytes]) -> Iterator[_Operation]:
    overflow = b"WRAP"
    options = Options(words)
    for name in options:
        if name not in _OPERANDS or options.left < _OPERANDS[name]:
            raise Error(errors.SYNTAX)
        if name == b"OVERFLOW":
            if (overflow := options.value().upper()) not in (b"WRAP", b"SAT", b"FAIL"):
                raise Error("ERR Invalid OVERFLOW type specified")
        else:
            field = _parse_field(options.value(), options.value())
            operand = 0 if name == b"GET" else integer(options.value())
            yield _Operation(name, field, operand, overflow)


@command("BITFIELD", -2, GROWS, since="3.2.0")
@command("BITFIELD_RO", -2, READS, since="6.0.0")
def bitfield(ctx: Context, key: bytes, *words: bytes) -> Reply:
    operations = list(_parse(words))
    written = [operation.field for operation in operations if operation.name != b"GET"]
    if not written:
        value = ctx.string(key) or b""
        return [operation.field.read(value) for operation in operations]
    if ctx.command.name == "BITFIELD_RO":
        raise Error("ERR BITFIELD_RO only supports the GET subcommand")
    data = ctx.buffer(key)
    grew = bits.grow(data, max(field.offset + field.width for field in written))
    breaks_watch = False
    replies: list[Reply] = []
    for operation in operations:
        field = operation.field
        old = field.read(data)
        if operation.name == b"GET":
            replies.append(old)
        elif (new := operation.outcome(old)) is None:
            replies.append(None)
        else:
            breaks_watch |= bits.write(data, field.offset, field.width, new) or grew
            replies.append(old if operation.name == b"SET" else new)
    if grew or breaks_watch:
        ctx.db.changed(key, b"setbit" if breaks_watch else None, breaks_watch=breaks_watch)
    return replies
