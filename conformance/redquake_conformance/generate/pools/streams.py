"""Stream ids, groups and consumers."""

from collections.abc import Sequence

from redquake_conformance.generate.draw import Draw
from redquake_conformance.generate.pools.numbers import NOT_INTEGERS
from redquake_conformance.generate.pools.registry import menu, pool
from redquake_reference.engine.quirks.streams import StreamQuirk

_MAX = 2**64 - 1
_NOT_IDS = (b"", *menu("x 1-x 1- -1 1-2-3 1.5 18446744073709551616 1-18446744073709551616"))
_EDGE_IDS = menu(f"0 0-0 0-1 {_MAX} {_MAX}-{_MAX} 1-{_MAX} 9223372036854775808-0")


def _ids(draw: Draw, key: bytes | None = None) -> list[bytes]:
    keys = [key] if key else draw.command_keys
    return draw.held(keys[0]).entry_ids if keys else []


def _parts(id_: bytes) -> tuple[int, int]:
    time_ms, sequence = id_.split(b"-")
    return int(time_ms), int(sequence)


@pool
def new_id(draw: Draw) -> bytes:
    info = draw.peek(b"XINFO STREAM")
    last = info[info.index(b"last-generated-id") + 1] if info else b"0-0"
    time_ms, sequence = _parts(last)
    later = (f"{time_ms}-{sequence + 1}", f"{time_ms + 1}-0", f"{time_ms + 1}-1", f"{time_ms + 9}")
    usual = menu(" ".join((*later, *later, f"{time_ms}-*", f"{time_ms + 2}-*", "*")))
    return draw.mix(usual, (last, last, b"1-1", b"0-*", b"1-*", *_EDGE_IDS), _NOT_IDS)


@pool
def id_(draw: Draw, key: bytes | None = None) -> bytes:
    """Mostly that of an entry; else beside one, or its first half alone."""
    held = draw.pick(_ids(draw, key) or [b"1-1"])
    time_ms, sequence = _parts(held)
    beside = menu(f"{time_ms} {time_ms}-{sequence + 1} {time_ms + 1}-0 0")
    return draw.mix([held] if draw.chance(0.7) else beside, _EDGE_IDS, _NOT_IDS)


@pool
def pending_id(draw: Draw) -> bytes:
    pending = draw.peek(b"XPENDING", draw.group, b"-", b"+", b"100")
    chosen: bytes = draw.pick(pending)[0] if pending and draw.chance(0.75) else id_(draw)
    return chosen


@pool
def counted_ids(draw: Draw) -> list[bytes]:
    ids = [draw.pick((pending_id, pending_id, id_))(draw) for _ in range(draw.pick((1, 1, 2, 3)))]
    wrong = (b"0", b"-1", b"%d" % (len(ids) + 1), b"%d" % (len(ids) - 1), *NOT_INTEGERS)
    return [draw.mix([b"%d" % len(ids)], faults=wrong), *ids]


def _bound(draw: Draw, open_end: bytes) -> bytes:
    if draw.chance(0.4):
        return draw.mix([open_end], menu("- +"), menu("(- (+"))
    return draw.pick((b"", b"", b"(")) + id_(draw)


@pool
def low_id(draw: Draw) -> bytes:
    return _bound(draw, b"-")


@pool
def high_id(draw: Draw) -> bytes:
    return _bound(draw, b"+")


@pool
def group(draw: Draw) -> bytes:
    draw.group = draw.mix(menu("g1 g1 g1 g1 g2"), faults=(b"", b"g9"))
    return draw.group


@pool
def consumer(draw: Draw) -> bytes:
    return draw.mix(menu("c1 c1 c2"), (b"c3", b""))


@pool
def idle_ms(draw: Draw) -> bytes:
    """Far apart, so that the moment of asking does not matter."""
    return draw.mix(menu("0 0 0 500000 2000000"), [b"-1"], NOT_INTEGERS)


@pool
def producer(draw: Draw) -> bytes:
    return draw.mix(menu("p1 p1 p1 p2"), (b"P1", b"p1\0"), [b""])


@pool
def message_id(draw: Draw) -> bytes:
    return draw.mix(menu("m1 m1 m2 m3"), (b"M1", b"m1\0", b"m" * 100), [b""])


@pool
def auto_id(draw: Draw) -> bytes:
    return draw.mix([b"*"], faults=menu("9999999999999-0 9999999999999-*"))


@pool
def similar_fields(draw: Draw) -> Sequence[bytes]:
    """Few, so that they come again; the rarer ones collide under a careless hash."""
    usual = ("a 1", "a 1", "a 2", "a 1 b 2", "b 2 a 1", "a 2 b 1")
    return menu(draw.mix(usual, ("1 a", "ab c", "a bc", "a 1 a 1", "b 1 b 1", "a 1 a 1 a 1")))


@pool
def idmp_duration(draw: Draw) -> bytes:
    """Mostly longer than a run, as nothing says how soon a server forgets."""
    return draw.mix(menu("100 100 500"), menu("1 86400 86401 0 -1"), NOT_INTEGERS)


@pool
def idmp_size(draw: Draw) -> bytes:
    return draw.mix(menu("1 2 2 100"), menu("10000 10001 0 -1"), NOT_INTEGERS)


def _streams_and_ids(draw: Draw, special: bytes) -> list[bytes]:
    keys = list(dict.fromkeys(draw.key("stream") for _ in range(draw.pick((1, 1, 1, 2)))))
    ids = [draw.pick((special, special, b"0", id_(draw, key))) for key in keys]
    return [*keys, *(draw.mix([each], faults=menu("$ > + x")) for each in ids)]


@pool
def streams_to_read(draw: Draw) -> list[bytes]:
    has_plus = StreamQuirk.XREAD_TAKES_PLUS in draw.model.profile
    return _streams_and_ids(draw, draw.pick((b"$", b"0-1", *[b"+"] * has_plus)))


@pool
def streams_to_consume(draw: Draw) -> list[bytes]:
    return _streams_and_ids(draw, b">")
