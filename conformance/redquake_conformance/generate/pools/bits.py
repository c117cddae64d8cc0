"""Bits and bit fields."""

from redquake_conformance.generate.draw import Draw
from redquake_conformance.generate.pools.numbers import INT64_EDGES, NOT_INTEGERS
from redquake_conformance.generate.pools.registry import menu, pool


@pool
def bit(draw: Draw) -> bytes:
    return draw.mix(menu("0 1 1"), faults=menu("2 -1 x 01"))


@pool
def bit_offset(draw: Draw) -> bytes:
    usual = b"%d" % draw.between(0, 8 * min(draw.size, 1000) + 12)
    edges = menu("0 7 8 63 64 511 512 1023 8191 131071 131072 4294967296")
    return draw.mix([usual], edges, (b"-1", *NOT_INTEGERS))


@pool
def bit_index(draw: Draw) -> bytes:
    bits = 8 * draw.size + 2
    return draw.mix([b"%d" % draw.between(-bits, bits)], menu("0 -1 7 8 -8 -9"), NOT_INTEGERS)


@pool
def bit_field(draw: Draw) -> list[bytes]:
    """A type and an offset."""
    kinds = menu("u8 i8 u4 i4 u1 i5 u16 i16 u2")
    kind = draw.mix(kinds, menu("i1 i64 u63 i63 u32 i32 i33"), menu("u64 i65 u0 i0 x8 8 u"))
    place = draw.mix(menu("0 0 0 1 3 7 8 13 #0 #1 #2"), menu("63 64 100 #100"), menu("-1 #-1 # x"))
    return [kind, place]


@pool
def field_value(draw: Draw) -> bytes:
    usual = menu("0 1 -1 3 7 8 -8 -9 15 16 100 127 128 -128 -129 255 256 32767 65536")
    return draw.mix(usual, INT64_EDGES, NOT_INTEGERS)
