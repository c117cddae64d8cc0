"""For each command on data, a few valid forms that between them try its options and members."""

from collections.abc import Hashable, Iterator, Mapping
from functools import lru_cache
from itertools import combinations, product
from random import Random
from typing import NamedTuple

from redquake_conformance.generate.command_set import MODULE_GROUPS, TYPED_GROUPS, CommandSet
from redquake_conformance.generate.contents import Keys, setup_of
from redquake_conformance.generate.draw import Draw
from redquake_conformance.generate.forms import plain_draw
from redquake_conformance.generate.grammar import Sample, Syntax
from redquake_conformance.generate.naming import KEYS
from redquake_conformance.generate.pairs import kind_for
from redquake_conformance.generate.syntax import KEYWORDS
from redquake_conformance.oracle.engine.predictability import NOT_IN_MULTI
from redquake_conformance.story.steps import LAST_DUMP, Words
from redquake_conformance.target.safety import refusal
from redquake_reference.engine import Flag
from redquake_reference.engine.string_conditions import digest

_GENERIC_KINDS = ("hash", "stream", "string", "sorted-set", "set", "list")
_MEMBER_POOLS = ("member", "counted_fields", "counted_field_values", "counted_ids", "pending_id")
_HELD_MEMBERS = (b"a", b"b", b"c", b"1-1", b"2-1", b"3-1")
_ALREADY_OVER = {
    **dict.fromkeys(("seconds", "milliseconds"), b"0"),
    **dict.fromkeys(("unix_seconds", "unix_milliseconds"), b"1"),
}
_SAMPLES_PER_OPTION = 16
_MOST_FORMS = 32


class Form(NamedTuple):
    syntax: Syntax
    kind: str  # of its keys
    command: Words
    rank: int = 0  # the first of a syntax cover the most
    pools: tuple[tuple[int, str], ...] = ()  # each drawn word's place, and what it was drawn from

    @property
    def keywords(self) -> list[bytes]:
        return [word for word in self.command[1:] if word in KEYWORDS[self.syntax.name]]

    def with_words(self, words: Mapping[int, bytes]) -> "Form":
        command = tuple(words.get(at, word) for at, word in enumerate(self.command))
        return self._replace(command=command)

    @property
    def keys(self) -> list[bytes]:
        return _keys_in(self.command)

    @property
    def delay(self) -> float:
        """The forms with the least are tried first."""
        return (self.rank + 1) / (4 if self.syntax.is_new else 1)

    @property
    def writes(self) -> bool:
        return Flag.WRITE in self.syntax.entry.flags

    @property
    def never_waits(self) -> bool:
        """Even if its key is missing. The forms of a stream's reads have no BLOCK."""
        return Flag.BLOCKS not in self.syntax.entry.flags or self.kind == "stream"

    def setup(self, state: Keys, command_set: CommandSet) -> tuple[Words, ...]:
        return setup_of(self.keys, self.kind, state, command_set)


def suffixed(command: Words, suffix: bytes) -> Words:
    """The same command on keys of its own."""
    return tuple(word + suffix if word[:2] in KEYS else word for word in command)


@lru_cache(maxsize=1)  # several checks of a search ask
def varied_forms(command_set: CommandSet) -> list[Form]:
    groups = [g for g in (*TYPED_GROUPS, "generic") if g in command_set.groups]
    return [
        form
        for group in groups
        if group not in MODULE_GROUPS
        for syntax in command_set.of(group)
        if syntax.name not in NOT_IN_MULTI
        for kind in _kinds_for(syntax, command_set)
        for form in _forms_of(syntax, kind, command_set)
    ]


def _kinds_for(syntax: Syntax, command_set: CommandSet) -> list[str]:
    if syntax.entry.group != "generic" or "sortable" in syntax.text:
        return [kind_for(syntax)]
    kinds = [kind for kind in _GENERIC_KINDS if kind in command_set.typed_groups] or ["string"]
    return kinds if syntax.names_many_keys or syntax.name == "MOVE" else kinds[:1]


def _keys_in(command: Words) -> list[bytes]:
    return [word for word in dict.fromkeys(command) if word in KEYS]


def _forms_of(syntax: Syntax, kind: str, command_set: CommandSet) -> list[Form]:
    """They have each option alone, with each other, and with each sort of member."""
    setup = setup_of(KEYS[:1], kind, Keys.RICH, command_set)
    draw = plain_draw(Random(syntax.text), command_set.target, setup, KEYS[:1])
    samples = {
        command: sample
        for sample in _samples(syntax, draw, command_set.lacking(syntax.name))
        for command in [tuple(sample.words)]
        if _keys_in(command) and LAST_DUMP not in command and b"BLOCK" not in command
    }
    traits = {
        command: set(_traits(sample, syntax, draw.held(KEYS[0]).text or b""))
        for command, sample in samples.items()
        if refusal(command, command_set.target) is None
    }
    forms: list[Form] = []
    met: set[Hashable] = set()
    while len(forms) < _MOST_FORMS and any(each - met for each in traits.values()):
        command = max(traits, key=lambda form: (len(traits[form] - met), len(form)))
        met |= traits[command]
        forms.append(Form(syntax, kind, command, len(forms), (*samples[command].pools.items(),)))
    return forms


def _samples(syntax: Syntax, draw: Draw, lacking: set[str]) -> Iterator[Sample]:
    for _ in range(_SAMPLES_PER_OPTION * (len(syntax.options) + 1)):
        draw.option_rate = draw.pick((0.3, 0.5, 0.9))
        sample = syntax.expanded(draw)
        if not sample.options.isdisjoint(lacking):
            continue
        places = [at for at, word in enumerate(sample.words) if word in KEYS]
        for at, key in zip(places, KEYS, strict=False):
            sample.words[at] = key
        for at, pool in sample.pools.items():
            if pool in _ALREADY_OVER and draw.chance(0.3):
                sample.words[at] = _ALREADY_OVER[pool]
        yield sample


def _traits(sample: Sample, syntax: Syntax, held: bytes) -> Iterator[Hashable]:
    options, members = sorted(sample.options - syntax.plain_options), _members(sample)
    pools = sample.pools.items()
    over = [pool for at, pool in pools if sample.words[at] == _ALREADY_OVER.get(pool)]
    if len(set(members)) < len(members):
        yield "a member twice", bool(over), bool(options)
    elif over:  # that hides what the rest would do
        yield over[0], min(len(options), 2)
        yield from (("over", option) for option in options)
    else:
        if len(options) < 2:  # a second option may keep the first from doing anything
            yield tuple(options)
        yield from combinations(options, 2)
        key_counts = range(min(4, len(_keys_in(tuple(sample.words)))))
        compared = (sample.words[at] for at, pool in pools if pool.startswith("held_"))
        matches = ["same" if word in (held, digest(held)) else "other" for word in compared]
        matches += ["new entries"] * (b">" in sample.words)
        yield from product(sorted(sample.options) or [""], (*members, *matches, *key_counts))
        yield from product(combinations(options, 2), matches)


def _members(sample: Sample) -> list[bytes]:
    drawn = (sample.words[at] for at, pool in sample.pools.items() if pool in _MEMBER_POOLS)
    return [word for word in drawn if word in _HELD_MEMBERS]
