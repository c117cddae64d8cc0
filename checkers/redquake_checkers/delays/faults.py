"""When there were faults, by the nemesis's entries: ours, or in Jepsen's usual words.

Any other word may start a fault, which is then on until a word that ends one.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from redquake_checkers.entry import BadHistory, NumberedEntries
from redquake_checkers.operations import NEVER
from redquake_checkers.values import keyword
from redquake_core.history import (
    CLIENT_ERROR,
    CLIENT_STUCK,
    EFFECT,
    ELECTED,
    HEALED,
    NO_PROGRESS,
    NODE_DIED,
)

Stretch = tuple[int, int]  # from and to, in nanoseconds

_MOMENTARY = frozenset({"client-crash", "drop-reply", "reset", "clock-jump"})  # these never end
_ENDED_BY = {"start": "stop", "kill": "start", "pause": "resume"}  # also as in "start-partition"
_ENDINGS = frozenset({"stop", "resume", "heal", "recover", "restart"})
_OVER_AT_ONCE = _MOMENTARY | {ELECTED, NODE_DIED, NO_PROGRESS, CLIENT_ERROR, CLIENT_STUCK}


def calm_stretches(nemesis: NumberedEntries) -> Iterator[Stretch]:
    """Any entry ends a stretch, and the next begins with the first that leaves no fault on."""
    faults = _Faults()
    calm_from_ns = -NEVER
    for line, entry in nemesis:
        if not isinstance(f := keyword(entry.f), str) or f == EFFECT:
            continue
        if type(entry.time) is not int:
            raise BadHistory(line, "this entry of the nemesis needs a time, as a number")
        if not faults.any_is_on and calm_from_ns < entry.time:
            yield calm_from_ns, entry.time
        faults.note(f, entry.value)
        calm_from_ns = max(calm_from_ns, entry.time)
    if not faults.any_is_on:
        yield calm_from_ns, NEVER


class _Faults:
    def __init__(self) -> None:
        self._ours: Counter[str] = Counter()
        self._awaited: set[str] = set()  # the words that will end Jepsen's
        self._unknown_is_on = False
        self._last_word = ""

    @property
    def any_is_on(self) -> bool:
        return bool(self._ours.total() or self._awaited or self._unknown_is_on)

    def note(self, f: str, value: Any) -> None:
        if f in (HEALED, "heal"):
            self._ours.clear()
            self._awaited.clear()
            self._unknown_is_on = False
        elif isinstance(value, dict) and "phase" in value:
            phase = keyword(value["phase"])
            if phase == "start" and f not in _MOMENTARY:
                self._ours[f] += 1
            elif phase == "end" and self._ours[f]:
                self._ours[f] -= 1
        elif f in self._awaited:
            self._awaited.remove(f)
        elif f != self._last_word and f not in _OVER_AT_ONCE:  # Jepsen writes each twice
            verb, dash, what = f.partition("-")
            if verb in _ENDED_BY:
                self._awaited.add(_ENDED_BY[verb] + dash + what)
            else:
                self._unknown_is_on = verb not in _ENDINGS
        self._last_word = f
