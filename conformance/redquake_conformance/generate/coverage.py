"""Steers a search towards situations that it has seldom been in.

Drawing a command costs far less than sending it, so we draw several and send the rarest.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from functools import lru_cache
from itertools import combinations, repeat
from typing import NamedTuple

from redquake_conformance.generate.draw import Draw
from redquake_conformance.generate.grammar import Syntax
from redquake_conformance.story.steps import Words

_SIZE_STEPS = (0, 1, 16, 64, 128, 512, 16384)
_WORDS_LOOKED_AT = 7


class Candidate(NamedTuple):
    syntax: Syntax
    command: Words
    traits: list[Hashable]


def candidate(syntax: Syntax, command: Words, options: set[str], draw: Draw) -> Candidate:
    """Call this straight after the command is drawn."""
    return Candidate(syntax, command, _traits(command, sorted(options), draw))


def _traits(command: Words, options: list[str], draw: Draw) -> list[Hashable]:
    keys = [*filter(draw.keys.__contains__, command)][:3]
    states, shapes, is_big = [], [], False
    for at, key in enumerate(keys):
        held = draw.held(key)
        kind, size = held.kind, held.size
        states.append((kind != "none", draw.has_ttl(key)))
        shapes.append((at, kind, bisect_left(_SIZE_STEPS, size)))
        is_big |= size > 128
    hits = tuple(draw.hits[:2])
    traits: list[Hashable] = [(*states[:2], len(keys), len(set(keys))), *shapes[:2]]
    traits.append(("hits", hits, is_big))
    oddities = [each for each in enumerate(map(_oddity, command[:_WORDS_LOOKED_AT])) if each[1]]
    for trait in (*options, *oddities):
        traits += (trait, *states[:1]), (trait, is_big), (trait, hits)
    traits += combinations((*options, *oddities[:2]), 2)
    return traits


@lru_cache(maxsize=1024)
def _oddity(word: bytes) -> str | None:
    if len(word) > 15:
        return "long" if len(word) > 64 else "huge"
    if word.endswith(b"inf"):
        return "infinite"
    if word in (b"", b"0"):
        return "zero" if word else "empty"
    return {b"-": "negative", b"(": "open"}.get(word[:1])


class Coverage:
    def __init__(self) -> None:
        # By setting and command: how often it was sent with each trait.
        self._met: defaultdict[tuple[str, str], Counter[Hashable]] = defaultdict(Counter)
        self.by_group: Counter[str] = Counter()

    def rarest(self, candidates: Sequence[Candidate], setting: str) -> Candidate:
        """`setting` is what the command is sent within, such as a transaction."""

        counted = slice(1 if setting else None)

        def times_met(each: Candidate) -> int:
            met = self._met[setting, each.syntax.name]
            return min(map(met.get, each.traits[counted], repeat(0)))

        chosen = min(candidates, key=times_met) if len(candidates) > 1 else candidates[0]
        self._met[setting, chosen.syntax.name].update(chosen.traits[counted])
        self.by_group[chosen.syntax.entry.group] += 1
        return chosen
