"""The data that a scan meets, and how it changes between the pages."""

from random import Random
from typing import NamedTuple

from redquake_conformance.story.bulk import series

_PAST_ONE_PAGE = range(129, 257)  # a server may return a smaller collection whole
_SPARSE = 20  # a table shrinks when less than a tenth of it is in use
_SHRINKS = 3
_LONG_DIGITS = ("-12345", "123456789012")


class DataCommands(NamedTuple):
    group: str
    add: str
    element: str  # `@` is its name, and `%` begins its value
    remove: str
    find: str


DATA_COMMANDS = {
    "SCAN": DataCommands("generic", "MSET", "@ %", "DEL", "EXISTS"),
    "SSCAN": DataCommands("set", "SADD k1", "@", "SREM k1", "SISMEMBER k1"),
    "HSCAN": DataCommands("hash", "HSET k1", "@ v%#", "HDEL k1", "HEXISTS k1"),
    "ZSCAN": DataCommands("sorted-set", "ZADD k1", "%# @", "ZREM k1", "ZSCORE k1"),
}


class Changes(NamedTuple):
    size: int  # of the data that is meant to stay
    before: list[str]
    during: list[str]


def draw_changes(random: Random, scan: str, most: int) -> Changes:
    """No step adds more than twice `most` elements."""
    draft = _Draft(random, scan, most)
    shapes = (draft.mixed, draft.growing, draft.shrinking) * 2 + (draft.mixed, draft.rewritten)
    changes = random.choice(shapes)()
    return changes._replace(before=[*changes.before, *["SADD k1:set a"] * (scan == "SCAN")])


class _Draft:
    def __init__(self, random: Random, scan: str, most: int) -> None:
        self._random, self._commands, self._most = random, DATA_COMMANDS[scan], most
        self._of_keys = scan == "SCAN"
        self._own, *self._others = (
            ("k1:m#", "k1:a#", "k1:z#")
            if self._of_keys
            else (random.choice(("m#", "#")), "a#", "z#")
        )

    def mixed(self) -> Changes:
        pick = self._random.choice
        size = min(self._most, pick((5, 30, 120, 200, 600, 600, 1500)))
        before = [self._add(1, size, self._own)]
        before += pick(([], [self._add(1, 2 * size, pick(self._others))]))
        before += pick(([], [], self._any_change(size)))
        during = [line for _ in range(pick((1, 2, 4))) for line in self._any_change(size)]
        return Changes(size, before, during)

    def growing(self) -> Changes:
        """Each step doubles the table."""
        pick = self._random.choice
        size, names = min(self._most, pick(_PAST_ONE_PAGE)), pick(self._others)
        totals = (total for total in (size, 2 * size, 4 * size) if total <= 2 * self._most)
        during = [self._add(total + 1, 2 * total, names) for total in totals]
        return Changes(size, [self._add(1, size, self._own)], during)

    def shrinking(self) -> Changes:
        """A few elements stay, while a great many go and come back."""
        size = self._random.randint(self._most // _SPARSE // 2, self._most // _SPARSE)
        others = size + 1, self._most, self._own
        during = [self._remove(*others), self._add(*others)] * _SHRINKS
        return Changes(size, [self._add(1, self._most, self._own)], during[:-1])

    def rewritten(self) -> Changes:
        """A longer value may be stored elsewhere, and a new score may move its member."""
        size = min(self._most, self._random.choice(_PAST_ONE_PAGE))
        during = [self._add(1, size, self._own, digits) for digits in _LONG_DIGITS]
        return Changes(size, [self._add(1, size, self._own)], during)

    def _any_change(self, size: int) -> list[str]:
        pick, add, remove, own = self._random.choice, self._add, self._remove, self._own
        first, names = self._random.randint(1, size), pick(self._others)
        last = min(size, first + pick((0, 3, size // 3)))
        return pick(
            (
                [add(1, pick((1, 10, size, 2 * size)), names)],
                [add(first, last, own)],
                [remove(first, last, own)],
                [remove(1, last // 2 + 1, own)],
                [remove(size // 12 + 2, size + 1, own)],
                [remove(1, 2 * size, names)],
                ["SADD k1:set a"] if self._of_keys else [f"{pick(('DEL', 'UNLINK'))} k1"],
                ["DEL k1:set"] if self._of_keys else ["DEL k1", add(1, pick((3, size)), names)],
            )
        )

    def _add(self, first: int, last: int, names: str, digits: str = "") -> str:
        digits = digits or self._random.choice(("1", "7", "-3"))
        element = self._commands.element.replace("@", names).replace("%", digits)
        return f"{self._commands.add} {series(first, last, element)}"

    def _remove(self, first: int, last: int, names: str) -> str:
        return f"{self._commands.remove} {series(first, last, names)}"
