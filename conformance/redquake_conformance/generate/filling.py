"""Commands that give a key something worth testing on, small or past an encoding limit."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from redquake_conformance.generate.draw import Draw
from redquake_conformance.generate.grammar import Syntax
from redquake_conformance.generate.pools import geo, numbers, scores, texts
from redquake_conformance.story.steps import Words

Commands = Callable[[Draw, bytes], Iterator[Words]]

EXTREME = 1.0  # as a `big_rate`: past the greater limits

_BIG_SIZES = (17, 33, 65, 101, 127, 128, 129, 129, 130, 140, 257, 512, 513, 520)


def _members(draw: Draw) -> list[bytes]:
    few = [texts.value(draw) for _ in range(draw.pick((1, 2, 3, 4, 5, 6, 8)))]
    sizes = (130, 140, 520, 520, 530) if draw.big_rate == EXTREME else _BIG_SIZES
    if not draw.chance(draw.big_rate):
        return few
    if draw.chance(0.25):  # past a limit by the length of its members, and not by their number
        return [*few[:2], *(texts.long_text(draw)[:1100] for _ in range(4))]
    form = b"%d" if draw.numbers_only or draw.chance(0.3) else b"m%d"
    many = [form % number for number in range(draw.pick(sizes))]
    return many if draw.chance(0.5) else [*many, *few]


def _string(draw: Draw, key: bytes) -> Iterator[Words]:
    long = (texts.long_text(draw) for _ in range(3 if draw.big_rate == EXTREME else 1))
    fill = draw.pick((texts.text, texts.text, texts.text, numbers.integer))
    yield (b"SET", key, max(long, key=len) if draw.chance(draw.big_rate) else fill(draw))


def _list(draw: Draw, key: bytes) -> Iterator[Words]:
    items = _members(draw)
    repeats = [draw.pick(items[:3]) for _ in range(draw.pick((0, 1, 3, 5)))]
    yield (b"RPUSH", key, *items, *repeats)


def _set(draw: Draw, key: bytes) -> Iterator[Words]:
    yield (b"SADD", key, *_members(draw))


def _paired(name: bytes, pair: Callable[[Draw, bytes], Words]) -> Commands:
    def fill(draw: Draw, key: bytes) -> Iterator[Words]:
        members = _members(draw)
        # One faulty word would spoil the whole command, and many long ones would bloat it.
        fault_rate, draw.fault_rate = draw.fault_rate, 0
        draw.big_rate, big_rate = min(draw.big_rate, 4 / len(members)), draw.big_rate
        words = [word for member in members for word in pair(draw, member)]
        draw.fault_rate, draw.big_rate = fault_rate, big_rate
        yield (name, key, *words)

    return fill


def _field(draw: Draw, name: bytes) -> Words:
    value = draw.pick((texts.value, texts.value, numbers.integer))(draw)
    return name, name if len(name) > 40 else value


def _hash(draw: Draw, key: bytes) -> Iterator[Words]:
    """Often with TTLs on some fields, so that losing one or keeping one will show."""
    (fill,) = _paired(b"HSET", _field)(draw, key)
    yield fill
    if draw.model.profile.is_among("redis 7.4, valkey 9.0") and draw.chance(0.6):
        for name, lifetime in ((b"HEXPIRE", b"1000"), (b"HEXPIREAT", b"4102444800")):
            if fields := [field for field in fill[2::2] if draw.chance(0.4)]:
                yield (name, key, lifetime, b"FIELDS", b"%d" % len(fields), *fields)


def _stream(draw: Draw, key: bytes) -> Iterator[Words]:
    big = draw.big_rate == EXTREME or draw.chance(draw.big_rate / 10)
    places = range(1, draw.pick((101, 130) if big else (1, 2, 3, 4, 6)) + 1)
    ids = [b"%d-%d" % (number // 2 + 1, number) for number in places]
    for at, id_ in enumerate(ids):
        yield (b"XADD", key, id_, b"f", texts.value(draw) if at < 6 else b"a")
    for group in (b"g1", b"g2")[: draw.pick((0, 1, 1, 1, 2, 2, 2))]:
        yield (b"XGROUP", b"CREATE", key, group, b"0")
        for consumer in (b"c1", b"c2")[: draw.between(0, 2)]:
            count = b"%d" % draw.between(1, 3)
            yield (b"XREADGROUP", b"GROUP", group, consumer, b"COUNT", count, b"STREAMS", key, b">")
        if draw.chance(0.5):  # in any order, which leaves gaps among the pending entries
            yield (b"XACK", key, group, draw.pick(ids[:3]), draw.pick(ids[:6]))


def _sketch(draw: Draw, key: bytes) -> Iterator[Words]:
    yield (b"PFADD", key, *_members(draw))


def _number(draw: Draw, key: bytes) -> Iterator[Words]:
    yield (b"SET", key, draw.pick((numbers.integer, numbers.integer, numbers.float_))(draw))


def _holds_a_number(draw: Draw, key: bytes) -> bool:
    value = draw.held(key).text
    return value is not None and value.lstrip(b"-").replace(b".", b"").isdigit()


def _holds_places(draw: Draw, key: bytes) -> bool:
    return all(2**32 < score < 2**53 for score in draw.held(key).scores)


def _has_groups(draw: Draw, key: bytes) -> bool:
    return bool(draw.peek(b"XINFO GROUPS", key=key))


def _any(draw: Draw, key: bytes) -> bool:
    return True


class Filling(NamedTuple):
    kind: str  # of the key that it makes
    commands: Commands
    fits: Callable[[Draw, bytes], bool] = _any  # whether a key of that kind will do as well

    @property
    def is_particular(self) -> bool:
        return self.fits is not _any


FILLINGS = {
    "string": Filling("string", _string),
    "number": Filling("string", _number, _holds_a_number),
    "bitmap": Filling("string", _string),
    "list": Filling("list", _list),
    "set": Filling("set", _set),
    "hash": Filling("hash", _hash),
    "sorted-set": Filling(
        "zset", _paired(b"ZADD", lambda draw, name: (scores.any_score(draw), name))
    ),
    "one score": Filling(
        "zset",
        _paired(b"ZADD", lambda draw, name: (b"0", name)),
        lambda draw, key: len(draw.held(key).scores) == 1,
    ),
    "geo": Filling(
        "zset", _paired(b"GEOADD", lambda draw, name: (*geo.place(draw), name)), _holds_places
    ),
    "stream": Filling("stream", _stream),
    "consumer group": Filling("stream", _stream, _has_groups),
    "hyperloglog": Filling("sketch", _sketch),
}


def filling_for(syntax: Syntax) -> str:
    if "low_name" in syntax.text:
        return "one score"
    if " group" in syntax.text:
        return "consumer group"
    return "number" if syntax.name.startswith(("INCR", "DECR")) else syntax.entry.group
