"""Steers a search towards situations that it has seldom been in.

Drawing a command costs far less than sending it, so we draw several and send the rarest.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import combinations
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
    return Candidate(syntax, command, list(_traits(command, sorted(options), draw)))


def _traits(command: Words, options: list[str], draw: Draw) -> Iterator[Hashable]:
    keys = [word for word in command if word in draw.keys][:3]
    states = [(draw.kind_of(key) != "none", draw.has_ttl(key)) for key in keys]
    yield (*states[:2], len(keys), len(set(keys)))
    for at, key in enumerate(keys[:2]):
        yield at, draw.kind_of(key), bisect_left(_SIZE_STEPS, draw.size_of(key))
    is_big = any(draw.size_of(key) > 128 for key in keys)
    hits = tuple(draw.hits[:2])
    yield "hits", hits, is_big
    oddities = [
        (at, oddity)
        for at, word in enumerate(command[:_WORDS_LOOKED_AT])
        if (oddity := _oddity(word))
    ]
    for trait in (*options, *oddities):
        yield trait, *states[:1]
        yield trait, is_big
        yield trait, hits
    yield from combinations((*options, *oddities[:2]), 2)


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
        self._met: Counter[Hashable] = Counter()
        self.by_group: Counter[str] = Counter()

    def rarest(self, candidates: Sequence[Candidate], setting: str) -> Candidate:
        """`setting` is what the command is sent within, such as a transaction."""

        def met(each: Candidate) -> list[Hashable]:
            traits = each.traits[:1] if setting else each.traits
            return [(setting, each.syntax.name, trait) for trait in traits]

        chosen = min(candidates, key=lambda each: min(self._met[trait] for trait in met(each)))
        self._met.update(met(chosen))
        self.by_group[chosen.syntax.entry.group] += 1
        return chosen
