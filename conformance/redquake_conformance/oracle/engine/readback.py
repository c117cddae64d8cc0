"""The reads that show what a key holds, by whichever commands the target has.

Each aspect of a key can be read in several ways. When the first way disagrees with the model, the
second tells whether the data is wrong or only the read.
"""

from collections.abc import Callable, Iterator
from itertools import repeat

from redquake_conformance.oracle.difference import Aspect, Reads, Way
from redquake_conformance.story.steps import Words, about, name_of
from redquake_conformance.target.target import Target
from redquake_reference.engine.values import Sketch, Value, type_name
from redquake_reference.wire import Plain


def _by(template: str) -> Way:
    return lambda key, peek: [about(key, template)]


def _one_by_one(size: bytes, listing: str, *reads: bytes) -> Way:
    def way(key: bytes, peek: Callable[..., Plain]) -> Reads:
        members = peek(*about(key, listing))
        return [(size, key), *((read, key, member) for member in members for read in reads)]

    return way


def _list_by_index(key: bytes, peek: Callable[..., Plain]) -> Reads:
    indexes = range(peek(b"LLEN", key))
    return [(b"LLEN", key), *((b"LINDEX", key, b"%d" % index) for index in indexes)]


def _for_all_fields(name: bytes) -> Way:
    def way(key: bytes, peek: Callable[..., Plain]) -> Reads:
        fields = peek(b"HKEYS", key)
        return [(name, key, b"FIELDS", b"%d" % len(fields), *fields)] if fields else []

    return way


def _for_each_group(template: str) -> Way:
    def way(key: bytes, peek: Callable[..., Plain]) -> Reads:
        groups = peek(b"XINFO", b"GROUPS", key)  # an error if the key has just expired
        names = [group[1] for group in groups] if isinstance(groups, list) else []
        command = about(key, template)
        return [tuple(name if word == b"%" else word for word in command) for name in names]

    return way


TTL = Aspect("TTL", [_by("PTTL @"), _by("PEXPIRETIME @"), _by("TTL @")])
_ABSENCE = Aspect("value", [_by("TYPE @"), _by("GET @"), _by("EXISTS @")])
_FULL_INFO = _by("XINFO STREAM @ FULL COUNT 0")

_ASPECTS = {
    b"string": [Aspect("value", [_by("GET @"), _by("MGET @"), _by("GETRANGE @ 0 -1")])],
    b"list": [Aspect("value", [_by("LRANGE @ 0 -1"), _list_by_index])],
    b"hash": [
        Aspect("value", [_by("HGETALL @"), _one_by_one(b"HLEN", "HKEYS @", b"HGET")]),
        Aspect(
            "TTLs of fields",
            [_for_all_fields(b"HPTTL"), _for_all_fields(b"HPEXPIRETIME")],
            dispensable=True,
        ),
    ],
    b"set": [
        Aspect("value", [_by("SMEMBERS @"), _one_by_one(b"SCARD", "SMEMBERS @", b"SISMEMBER")])
    ],
    b"zset": [
        Aspect(
            "value",
            [
                _by("ZRANGE @ 0 -1 WITHSCORES"),
                _one_by_one(b"ZCARD", "ZRANGE @ 0 -1", b"ZSCORE", b"ZRANK"),
                _by("ZRANGEBYSCORE @ -inf +inf WITHSCORES"),
            ],
        )
    ],
    b"stream": [
        Aspect("value", [_by("XRANGE @ - +"), _by("XREVRANGE @ + -")]),
        Aspect("stream details", [_by("XINFO STREAM @"), _FULL_INFO], dispensable=True),
        Aspect("consumer groups", [_by("XINFO GROUPS @"), _FULL_INFO], dispensable=True),
        Aspect(
            "consumer groups",
            [_for_each_group("XPENDING @ % - + 1000"), _FULL_INFO],
            dispensable=True,
        ),
    ],
}
_SKETCH_ASPECTS = [
    Aspect("count", [_by("PFCOUNT @")], dispensable=True),
    Aspect("type", [_by("TYPE @")], dispensable=True),
]


def aspects_of(value: Value | None, target: Target) -> list[Aspect]:
    if value is None:
        return [_ABSENCE]
    if isinstance(value, Sketch):
        if not value.startswith(b"HYLL"):
            return []  # a limiter's state, which may expire at any moment
        aspects = _SKETCH_ASPECTS
    else:
        aspects = _ASPECTS.get(type_name(value), [])
    if target.unreadable_aspects:
        aspects = [aspect for aspect in aspects if aspect.name not in target.unreadable_aspects]
    return [*aspects, TTL]


def ways_to_read(
    aspect: Aspect, key: bytes, target: Target, peek: Callable[..., Plain]
) -> Iterator[Reads]:
    for way in aspect.ways:
        reads = way(key, peek)
        if all(map(_is_supported, reads[:3], repeat(target))):
            yield reads


def _is_supported(read: Words, target: Target) -> bool:
    name = name_of(read)
    lacking = target.unsupported_options.get(name)
    return target.can_send(name) and not (
        lacking and any(each.encode() in read for each in lacking)
    )
