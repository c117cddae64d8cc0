"""Commands that give a key something worth testing on, small or past an encoding limit."""

from collections.abc import Callable, Iterator

from redquake_conformance.generators.draw import Draw
from redquake_conformance.generators.pools import geo, numbers, scores, texts
from redquake_conformance.steps import Words

Filling = Callable[[Draw, bytes], Iterator[Words]]

_BIG_SIZES = (17, 33, 65, 101, 127, 128, 129, 129, 130, 140, 257, 512, 513, 520)


def _members(draw: Draw) -> list[bytes]:
    few = [texts.value(draw) for _ in range(draw.pick((1, 2, 3, 4, 5, 6, 8)))]
    if not draw.chance(draw.big_rate):
        return few
    form = b"%d" if draw.numbers_only or draw.chance(0.3) else b"m%d"
    many = [form % number for number in range(draw.pick(_BIG_SIZES))]
    return many if draw.chance(0.5) else [*many[len(few) :], *few]


def _string(draw: Draw, key: bytes) -> Iterator[Words]:
    fill = draw.pick((texts.text, texts.text, numbers.integer, numbers.float_))
    yield (b"SET", key, texts.long_text(draw) if draw.chance(draw.big_rate / 2) else fill(draw))


def _list(draw: Draw, key: bytes) -> Iterator[Words]:
    items = _members(draw)
    yield (b"RPUSH", key, *items, *items[: draw.pick((0, 0, 1, 3))])


def _set(draw: Draw, key: bytes) -> Iterator[Words]:
    yield (b"SADD", key, *_members(draw))


def _paired(name: bytes, pair: Callable[[Draw, bytes], Words]) -> Filling:
    def fill(draw: Draw, key: bytes) -> Iterator[Words]:
        members = _members(draw)
        # One faulty word would spoil the whole command.
        fault_rate, draw.fault_rate = draw.fault_rate, 0
        words = [word for member in members for word in pair(draw, member)]
        draw.fault_rate = fault_rate
        yield (name, key, *words)

    return fill


def _field(draw: Draw, name: bytes) -> Words:
    return name, draw.pick((texts.value, texts.value, numbers.integer))(draw)


def _stream(draw: Draw, key: bytes) -> Iterator[Words]:
    big = draw.chance(draw.big_rate / 4)
    for number in range(1, draw.pick((101, 130) if big else (1, 2, 3, 4, 6)) + 1):
        yield (b"XADD", key, b"%d-%d" % (number // 2 + 1, number), b"f", texts.value(draw))
    if draw.chance(0.75):
        yield (b"XGROUP", b"CREATE", key, b"g1", b"0")
        for consumer in (b"c1", b"c2")[: draw.between(0, 2)]:
            count = b"%d" % draw.between(1, 3)
            yield (b"XREADGROUP", b"GROUP", b"g1", consumer, b"COUNT", count, b"STREAMS", key, b">")


def _sketch(draw: Draw, key: bytes) -> Iterator[Words]:
    yield (b"PFADD", key, *_members(draw))


# Each with the kind of key that it makes.
FILLINGS: dict[str, tuple[str, Filling]] = {
    "string": ("string", _string),
    "bitmap": ("string", _string),
    "list": ("list", _list),
    "set": ("set", _set),
    "hash": ("hash", _paired(b"HSET", _field)),
    "sorted-set": ("zset", _paired(b"ZADD", lambda draw, name: (scores.any_score(draw), name))),
    "one score": ("zset", _paired(b"ZADD", lambda draw, name: (b"0", name))),
    "geo": ("zset", _paired(b"GEOADD", lambda draw, name: (*geo.place(draw), name))),
    "stream": ("stream", _stream),
    "hyperloglog": ("sketch", _sketch),
}
