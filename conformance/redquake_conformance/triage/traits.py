"""What tells apart two bugs that have one cause: the situation, and the wrong answer."""

import re
from typing import NamedTuple

from redquake_conformance.oracle.compare import UNEXPECTED_ERROR, WRONG_VALUE
from redquake_conformance.oracle.difference import Difference
from redquake_conformance.replies import describe, plain
from redquake_conformance.story.steps import Step, name_of
from redquake_reference.wire import Error
from redquake_worlds.external.connection import Broken

_MOST_IN_A_SMALL_STORY = 32  # steps, words in a command, or bytes in a word
_QUOTED_OR_NUMBER = re.compile(r"""['"`].*|\S*\d\S*""", re.DOTALL)
_TELL_TIME = ("TTL", "PTTL", "XPENDING", "XINFO", "OBJECT", "CL.THROTTLE")


class Traits(NamedTuple):
    """An empty set says nothing, so it agrees with any other."""

    keys: frozenset[str] = frozenset()  # whether the command's keys were "missing" or "present"
    wrong: frozenset[str] = frozenset()  # in what way the reply is, such as "too high"

    @classmethod
    def of(cls, found: Difference) -> "Traits":
        keys = {None: [], True: ["present"], False: ["missing"]}[found.had_keys]
        return cls(frozenset(keys), frozenset(filter(None, [_way_of_being_wrong(found)])))

    def allow(self, found: Difference) -> bool:
        pairs = zip(self, Traits.of(found), strict=True)
        return all(not own or its <= own for own, its in pairs)


def is_large(steps: list[Step]) -> bool:
    """Of a shrunk story, whether the bug needs much data."""
    sizes = [len(steps)]
    for step in steps:
        is_script = name_of(step.command).startswith(("EVAL", "SCRIPT"))
        sizes += [len(step.command), *map(len, step.command[3 if is_script else 1 :])]
    return max(sizes) > _MOST_IN_A_SMALL_STORY


def answer_of(found: Difference) -> str:
    """The target's reply, less what may change between two runs of one story."""
    actual = found.actual
    if isinstance(actual, Broken):
        return "no reply"
    if isinstance(actual, Error):
        return f"(error) {_gist(actual)}"
    if isinstance(actual, list):  # a set's order may change with each start of the server
        actual = type(actual)(sorted(actual, key=lambda item: describe(item, found.prefix)))
    names = (name_of(step.command) for step in (*found.steps, *found.read))
    time = r"\d{3,}" if any(name.startswith(_TELL_TIME) for name in names) else r"\b1\d{9,12}\b"
    return re.sub(time, "<time>", describe(actual, found.prefix))


def off_by(found: Difference) -> int | None:
    wanted, given = found.expected, found.actual
    return given - wanted if isinstance(wanted, int) and isinstance(given, int) else None


def _way_of_being_wrong(found: Difference) -> str | None:
    if found.way:
        return found.way
    expected, actual = found.expected, found.actual
    # A transaction or a script wraps the reply.
    is_bare = found.had_keys is not None or found.steps[-1].command == found.culprit
    if isinstance(expected, str) or isinstance(actual, Broken):
        return None
    if not is_bare or found.blamed != found.culprit:
        return None
    if found.mismatch == UNEXPECTED_ERROR and isinstance(actual, Error):
        return f"(error) {_gist(actual)}"
    if found.mismatch != WRONG_VALUE:
        return None
    match plain(expected), plain(actual):
        case int(wanted), int(given):
            return "too high" if given > wanted else "negative" if given < 0 else "too low"
        case _, None:
            return "nil"
        case None, _:
            return "not nil"
        case (bytes() | list()) as wanted, (bytes() | list()) as given if len(wanted) != len(given):
            return "too long" if len(given) > len(wanted) else "too short"
    return "other"


def _gist(error: Error) -> str:
    return " ".join(_QUOTED_OR_NUMBER.sub("", error.message).split()[:8])
