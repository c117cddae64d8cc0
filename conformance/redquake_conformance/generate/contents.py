"""The states of keys that valid commands meet in the systematic checks."""

from collections.abc import Sequence
from enum import Enum, auto
from functools import lru_cache

from redquake_conformance.generate.command_set import CommandSet
from redquake_conformance.generate.pairs import State, making
from redquake_conformance.story.bulk import expanded, series, step_of
from redquake_conformance.story.steps import Words, about, name_of

MANY = 130  # past the usual limit of a compact encoding, and of a stream's node

# `%` is a digit that differs from key to key.
_RICH = {
    "string": ["SET @ a%c\0e%", "SETBIT @ 1%0 1"],
    "number": ["SET @ 1%"],
    "list": ["RPUSH @ a b a % c\0d"],
    "hash": [
        "HSET @ a % b 2\0b c 3",
        *("HPEXPIREAT @ 410244480%000 FIELDS 1 a", "HEXPIRE @ %000 FIELDS 1 b"),
    ],
    "set": ["SADD @ a b % c\0d"],
    "sorted-set": ["ZADD @ % a 2.5 b 4 c\0d 5 m%"],
    "one score": ["ZADD @ 0 a 0 b 0 c\0d 0 m%"],
    "geo": ["GEOADD @ 13 38 a 15 37 b 1% 39 m%"],
    # Both groups have acknowledged the first entry, and neither the second. One has read the third.
    "stream": [
        *(f"XADD @ {number}-1 a %" for number in (1, 2, 3, 4)),
        *("XGROUP CREATE @ g1 1-1", "XREADGROUP GROUP g1 c1 COUNT 2 STREAMS @ >"),
        *("XGROUP CREATE @ g2 1-1", "XREADGROUP GROUP g2 c2 COUNT 1 STREAMS @ >"),
    ],
    "hyperloglog": ["PFADD @ a b %"],
}
_UNUSUAL = {
    "string": ["SET @ 1%"],
    "number": ["SET @ -%"],
    "list": ["RPUSH @ 3 10 % -2"],
    "hash": ["HSET @ a %", "HEXPIRE @ %000 FIELDS 1 a"],
    "set": ["SADD @ 1 10 %"],
    "sorted-set": ["ZADD @ inf a % b % m% -inf c\0d"],
    # A pending entry is deleted, another has long been idle, and one group has gone back.
    "stream": [
        *_RICH["stream"],
        *("XDEL @ 2-1", "XCLAIM @ g1 c2 0 3-1 IDLE 1000000", "XGROUP SETID @ g2 0"),
    ],
}
_INTEGERS = {
    "string": ["SET @ 1"],
    "list": ["RPUSH @ 1 2 1 10"],
    "hash": ["HSET @ 1 1 2 2 10 10"],
    "set": ["SADD @ 1 2 10"],
    "sorted-set": ["ZADD @ 1 1 2 2 3 10"],
}
# A search finds nothing or everything, an addition carries, and equal scores fill several nodes.
_UNIFORM = {
    "string": ["SET @ \xff\xff\xff"],
    "number": ["SET @ 99"],
    "list": ["RPUSH @ a a a a"],
    "hash": ["HSET @ a 99 b 99 c 99"],
    "sorted-set": [f"ZADD @ 0 c {series(1, MANY, '1 m#')} 1 a 2 b"],
}
_LARGE = {
    "string": ["SET @ <17000 bytes>"],
    "list": [*_RICH["list"], f"RPUSH @ {series(1, MANY, 'm#')} <9000 bytes>"],
    "hash": [*_RICH["hash"], f"HSET @ {series(1, MANY, 'm# #')} long <70 bytes>"],
    "set": [*_RICH["set"], f"SADD @ {series(1, MANY, 'm#')}"],
    "sorted-set": [*_RICH["sorted-set"], f"ZADD @ {series(1, MANY, '#.5 m#')}"],
    "one score": [*_RICH["one score"], f"ZADD @ {series(1, MANY, '0 m#')}"],
    "stream": [
        *(f"XADD @ 0-{number} a %" for number in range(1, MANY + 1)),
        *_RICH["stream"],
        *("XGROUP SETID @ g1 0", f"XREADGROUP GROUP g1 c2 COUNT {MANY} STREAMS @ >"),
    ],
}
# An item's copies lie apart, and what is pending, acknowledged and deleted alternates.
_INTERLEAVED = {
    "list": ["RPUSH @ c b c d b a b a"],
    "stream": [
        *(f"XADD @ {number}-1 a %" for number in (1, 2, 3, 4, 5, 6)),
        *("XGROUP CREATE @ g1 0", "XREADGROUP GROUP g1 c1 COUNT 5 STREAMS @ >"),
        *("XACK @ g1 2-1 4-1 5-1", "XDEL @ 4-1"),
    ],
}
# One producer has filled its window, and another has not.
_IDEMPOTENT = {
    "stream": [
        *("XADD @ 1-1 a %", "XCFGSET @ IDMP-MAXSIZE 2", "XADD @ IDMPAUTO p2 * a 1"),
        *("XADD @ IDMP p1 m1 * a 1", "XADD @ IDMP p1 m2 * a 2"),
    ]
}


class Keys(Enum):
    RICH = auto()  # all that the type can hold: TTLs that differ, several consumer groups
    ONLY_FIRST = auto()  # the others are missing
    ALL_BUT_FIRST = auto()
    MISSING = auto()
    LEAST = auto()
    UNUSUAL = auto()
    INTEGERS = auto()
    UNIFORM = auto()
    LARGE = auto()
    INTERLEAVED = auto()
    IDEMPOTENT = auto()

    def suits(self, kind: str) -> bool:
        return kind in _LINES.get(self, _RICH)


_LINES = {
    Keys.UNUSUAL: _UNUSUAL,
    Keys.INTEGERS: _INTEGERS,
    Keys.UNIFORM: _UNIFORM,
    Keys.LARGE: _LARGE,
    Keys.INTERLEAVED: _INTERLEAVED,
    Keys.IDEMPOTENT: _IDEMPOTENT,
}


def setup_of(
    keys: Sequence[bytes], kind: str, state: Keys, command_set: CommandSet
) -> tuple[Words, ...]:
    if state is Keys.LEAST:
        return tuple(words for key in keys for words in making(key, kind, State.LEAST))
    first = int(state is Keys.ALL_BUT_FIRST)
    held = keys[first : {Keys.MISSING: 0, Keys.ONLY_FIRST: 1}.get(state)]
    filling = _filling(tuple(held), kind, state)
    return tuple(command for command in filling if command_set.target.can_send(name_of(command)))


def new_deadlines(key: bytes, kind: str, command_set: CommandSet) -> tuple[Words, ...]:
    """For the key and for the fields that `Keys.RICH` gives it."""
    lines = ["EXPIRE @ 70000", *["HEXPIRE @ 7000 FIELDS 3 a b c"] * (kind == "hash")]
    commands = (about(key, line) for line in lines)
    return tuple(command for command in commands if command_set.target.can_send(name_of(command)))


@lru_cache(maxsize=256)
def _filling(keys: tuple[bytes, ...], kind: str, state: Keys) -> tuple[Words, ...]:
    lines = [*_LINES.get(state, _RICH)[kind], *["EXPIRE @ %0000"] * (state is not Keys.UNUSUAL)]
    steps = expanded(
        [
            step_of(line.replace("%", str(number)).replace("@", key.decode()))
            for number, key in enumerate(keys, 1)
            for line in lines
        ]
    )
    return tuple(step.command for step in steps)
