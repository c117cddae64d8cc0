"""Integers, floats and times."""

from redquake_conformance.generate.draw import Draw
from redquake_conformance.generate.pools.registry import menu, pool

INT64_EDGES = menu(
    "9223372036854775807 -9223372036854775808 9223372036854775806 -9223372036854775807"
    " 2147483647 2147483648 -2147483649 4294967296 4294967297 9007199254740993"
)
NOT_INTEGERS = (
    *(b"", b" 1", b"1 ", b"1\x00"),
    *menu("x 1.5 1.0 +1 01 -0 1_0 1e1 0x1 9223372036854775808 -9223372036854775809"),
)
NOT_FLOATS = (b"", b" 1", b"1 ", *menu("x nan 1_0 1,5 1e 1.5x --1"))

_YEAR_2100_S = 4_102_444_800


def _digits(number: int) -> bytes:
    return b"%d" % number


@pool
def integer(draw: Draw) -> bytes:
    return draw.mix(menu("0 1 1 2 5 10 100 -1 -2 -7"), INT64_EDGES, NOT_INTEGERS)


@pool
def index(draw: Draw) -> bytes:
    """In or just outside the first key's value, from either end."""
    size = draw.size
    anywhere = draw.between(-size - 1, size + 1)
    usual = (0, 0, 1, 2, -1, -1, -2, size - 1, size, -size, -size - 1, anywhere, anywhere, anywhere)
    return draw.mix([_digits(draw.pick(usual))], (b"1000", b"-1000", *INT64_EDGES), NOT_INTEGERS)


@pool
def count(draw: Draw) -> bytes:
    size = draw.size
    usual = (0, 1, 1, 1, 2, 2, 3, size, size + 1, draw.between(1, size + 1))
    return draw.mix(
        [_digits(draw.pick(usual))], (b"0", b"1000", b"-1", *INT64_EDGES), (b"-1", *NOT_INTEGERS)
    )


@pool
def signed_count(draw: Draw) -> bytes:
    word = count(draw)
    return b"-" + word if word.isdigit() and word != b"0" and draw.chance(0.45) else word


@pool
def small(draw: Draw) -> bytes:
    return draw.mix(menu("1 1 2 3 5"), menu("0 100"), (b"-1", *NOT_INTEGERS))


@pool
def offset(draw: Draw) -> bytes:
    usual = _digits(draw.between(0, draw.size + 3))
    edges = menu("0 44 64 1024 16383 16384 4294967296 9223372036854775807")
    return draw.mix([usual], edges, (b"-1", *NOT_INTEGERS))


@pool
def float_(draw: Draw) -> bytes:
    edges = menu(
        "inf -inf 1e17 1e308 1e-20 5e3 .5 1. -0 +1.5 0.1 0.2 3.0e-2 12345678.90123456789 1e5000"
    )
    return draw.mix(menu("1 -1 0 0.5 1.5 -2.25 10 0.125"), edges, NOT_FLOATS)


# Lifetimes are long, or already over. Those that end within a run have a move of their own.
_BAD_LIFETIMES = menu(
    "0 0 -1 -100 9223372036854775807 -9223372036854775808 9223372036854776 9223372036854775"
)


@pool
def seconds(draw: Draw) -> bytes:
    usual = menu("100 1000 1000 5000 86400")
    return draw.mix(usual, (b"2147483648", b"4294967297", *_BAD_LIFETIMES), NOT_INTEGERS)


@pool
def milliseconds(draw: Draw) -> bytes:
    usual = menu("100000 100250 100750 1000000 5000999 86400000")
    return draw.mix(usual, (b"4294967297", *_BAD_LIFETIMES), NOT_INTEGERS)


@pool
def unix_seconds(draw: Draw) -> bytes:
    usual = [_digits(_YEAR_2100_S + draw.pick((0, 0, 1, 1000)))]
    return draw.mix(usual, (b"1", b"1000000000", b"1", *_BAD_LIFETIMES), NOT_INTEGERS)


@pool
def unix_milliseconds(draw: Draw) -> bytes:
    usual = [_digits(_YEAR_2100_S * 1000 + draw.pick((0, 0, 1, 499, 500, 999, 1000)))]
    deadline_ms = draw.command_keys and draw.deadline_ms(draw.command_keys[0])
    of_fields_ms = draw.held(draw.command_keys[0]).field_deadlines_ms if draw.command_keys else []
    if of_fields_ms and draw.chance(0.7):
        deadline_ms = draw.pick(of_fields_ms)
    if type(deadline_ms) is int and draw.chance(0.6):  # and not one counted from the clock
        usual = [_digits(deadline_ms + draw.pick((0, 0, 1, -1)))]
    return draw.mix(usual, (b"1", b"1000000000000", b"1", *_BAD_LIFETIMES), NOT_INTEGERS)


@pool
def timeout(draw: Draw) -> bytes:
    """Past the run's end, but seldom for ever: some servers wait on for a client that left."""
    return draw.mix(menu("10 10 10.5"), [b"10", b"0"], (b"-1", b"-0.5", b"-1", *NOT_FLOATS))


@pool
def timeout_ms(draw: Draw) -> bytes:
    return draw.mix([b"10000"], [b"10000", b"0"], (b"-1", b"x", b"10000.5", b""))
