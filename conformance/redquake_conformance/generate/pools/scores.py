"""Scores, and the ends of ranges in a sorted set. They sit on and beside what the set holds."""

from redquake_conformance.generate.draw import Draw
from redquake_conformance.generate.pools.numbers import NOT_FLOATS
from redquake_conformance.generate.pools.registry import menu, pool
from redquake_conformance.generate.pools.texts import member

_SCORES = menu("0 1 1 2 2 3 5 -1 -2 1.5 2.5 -0.5 10")
_SCORE_EDGES = menu(
    "inf -inf +inf inf -inf inf -inf 0.1 0.2 1e17 1e308 -1e308 5e-324 -0 .5 1. 1e2 9007199254740993"
    " 1.0000000000000002 123456789.123456789 Infinity"
)


def any_score(draw: Draw) -> bytes:
    if draw.loves_infinity and draw.chance(0.4):
        return draw.pick((b"inf", b"-inf"))
    return draw.mix(_SCORES, _SCORE_EDGES, (b"1e400", *NOT_FLOATS))


@pool
def score(draw: Draw) -> bytes:
    if draw.chance(0.35) and (held := draw.peek(b"ZRANGE", b"0", b"-1", b"WITHSCORES")):
        chosen: bytes = draw.pick(held[1::2])
        opposite = chosen[1:] if chosen.startswith(b"-") else b"-" + chosen
        return opposite if draw.chance(0.2) else chosen
    return any_score(draw)


def _score_bound(draw: Draw, open_end: bytes) -> bytes:
    if draw.chance(0.3):
        return open_end
    return draw.mix([draw.pick((b"", b"(")) + score(draw)], faults=menu("[1 ((1 (x"))


@pool
def low_score(draw: Draw) -> bytes:
    return _score_bound(draw, b"-inf")


@pool
def high_score(draw: Draw) -> bytes:
    return _score_bound(draw, b"+inf")


def _lexical_bound(draw: Draw, open_end: bytes) -> bytes:
    if draw.chance(0.35):
        return open_end
    return draw.mix(
        [draw.pick((b"[", b"(")) + member(draw)], menu("+ - [ ("), (b"", *menu("a +a -a"))
    )


@pool
def low_name(draw: Draw) -> bytes:
    return _lexical_bound(draw, b"-")


@pool
def high_name(draw: Draw) -> bytes:
    return _lexical_bound(draw, b"+")


@pool
def weights(draw: Draw) -> list[bytes]:
    """One for each key but the destination, which `sources` leaves out."""
    wanted = len(draw.command_keys)
    count = draw.mix([wanted], faults=(wanted - 1, wanted + 1))
    return [draw.mix(menu("1 2 3 -1 0 0.5"), menu("inf -inf 0"), NOT_FLOATS) for _ in range(count)]


@pool
def sources(draw: Draw) -> list[bytes]:
    """No word: what follows is about the keys after this point."""
    draw.command_keys.clear()
    return []
