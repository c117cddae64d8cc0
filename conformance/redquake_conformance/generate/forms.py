"""A command's valid forms, and each of them with one argument changed to another class."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from itertools import pairwise, product
from random import Random
from typing import NamedTuple

from redquake_conformance.generate.command_set import MODULE_GROUPS, TYPED_GROUPS, CommandSet
from redquake_conformance.generate.draw import Draw
from redquake_conformance.generate.grammar import Sample, Syntax
from redquake_conformance.generate.naming import KEYS, Naming
from redquake_conformance.generate.pools.registry import menu
from redquake_conformance.generate.ranges import ranges_of
from redquake_conformance.generate.syntax import KEYWORDS
from redquake_conformance.oracle.engine.model import Model
from redquake_conformance.story.steps import EMPTY_KEY, Words
from redquake_conformance.target.target import Target
from redquake_reference.wire import Error

FORM_KEYS = KEYS[:3]

_SAMPLES_PER_OPTION = 16
_MOST_WORDS_IN_AN_OPTION = 3
_MAX, _MIN = b"%d" % (2**63 - 1), b"%d" % -(2**63)
_ODD_TEXTS = (b"a \r\n\x00\xff", b"<" + b"x" * 64 + b">")  # the second is past an encoding limit
_ODD_KEY = b"k6 \r\n\x00\xff*"
_EDGES: dict[str, Sequence[bytes]] = {
    pool: edges
    for pools, edges in (
        ("integer index count signed_count offset bit_offset bit_index", (_MAX, _MIN)),
        ("seconds milliseconds unix_seconds unix_milliseconds", (_MAX, _MIN)),
        ("float score low_score high_score weights", menu("inf -inf nan")),
        ("text value member held_text", _ODD_TEXTS),
    )
    for pool in pools.split()
}
_TEXT_POOLS = ("text", "value", "member", "held_text", "pattern", "client_name")


class Rank(IntEnum):
    """How soon bug reports say that it should be tried."""

    BASIC = -1  # valid, with one option or with arguments that are related, on a usual key
    LIKELY = 0  # valid, too short, too long or empty
    OPTION = 1  # the same, for an option
    EDGE = 2


class Variant(NamedTuple):
    command: Words
    rank: Rank
    needs_every_state: bool = True  # of its keys


def variants_of(syntax: Syntax, command_set: CommandSet, setup: Sequence[Words]) -> list[Variant]:
    """`setup` makes the keys for which the valid forms are drawn."""
    lacking = command_set.lacking(syntax.name)
    ranks: dict[Words, Rank] = {}
    varied: set[tuple[str, bytes, int]] = set()
    forms = _forms(syntax, command_set, setup)
    for number, form in enumerate(forms):
        words, rank = tuple(form.words), Rank.OPTION if number else Rank.LIKELY
        found = [(words, rank)]
        lengths = [len(words) - 1] if number else range(1, len(words))
        found += [(words[:length], rank) for length in lengths]
        # Where the target lacks an argument that has no keyword, a stray word would be just that.
        if not any(map(str.islower, lacking)):
            found.append(((*words, b"x"), Rank.EDGE if number else rank))
        keyword, distance = b"", 0
        for at in range(syntax.entry.name_words, len(words)):
            distance += 1
            if at not in form.pools and words[at] in KEYWORDS[syntax.name]:
                keyword, distance = words[at], 0
            elif (role := (form.pools.get(at, ""), keyword, distance)) not in varied:
                varied.add(role)
                for word, is_likely in _replacements(words, at, role[0]):
                    changed = (*words[:at], word, *words[at + 1 :])
                    found.append((changed, rank if is_likely else Rank.EDGE))
        if not number:
            found.append(((words[0].lower(), *words[1:]), Rank.EDGE))
            found += [((*words, *part), rank) for part in _borrowed(syntax, command_set, setup)]
        for command, its_rank in found:
            ranks.setdefault(command, its_rank)
    together = dict.fromkeys(words for words in _with_two_options(forms) if words not in ranks)
    return [
        *(Variant(*each) for each in ranks.items()),
        *(Variant(words, Rank.OPTION, needs_every_state=False) for words in together),
        *(Variant(words, Rank.BASIC, needs_every_state=False) for words in _basic(syntax, forms)),
    ]


def _basic(syntax: Syntax, forms: Sequence[Sample]) -> list[Words]:
    """Only commands on the keys of the built-in types have them."""
    group = syntax.entry.group
    is_on_data = group in (*TYPED_GROUPS, "generic") and group not in MODULE_GROUPS
    if not (is_on_data and any(FORM_KEYS[0] in form.words for form in forms)):
        return []
    return list(dict.fromkeys(w for form in forms for w in (tuple(form.words), *_related(form))))


def _related(form: Sample) -> Iterator[Words]:
    """With each telling range, and with a member or value that the key holds, given twice."""
    words = form.words
    for at, pool in form.pools.items():
        following = form.pools.get(at + 1)
        yield from ((*words[:at], *ends, *words[at + 2 :]) for ends in ranges_of(pool, following))
        if {pool, following} <= {"member", "value"}:
            yield (*words[:at], b"a", b"a", *words[at + 2 :])


def _with_two_options(forms: Sequence[Sample]) -> Iterator[Words]:
    """Each option follows each other, and itself, also where they exclude each other."""
    parts: list[tuple[Words, int, Words]] = []  # a form, where its option ends, and that option
    for form in forms[1:]:
        words, width = tuple(form.words), len(form.words) - len(forms[0].words)
        added = [option.encode() for option in form.options - forms[0].options]
        if len(added) == 1 and added[0] in words and 0 < width <= _MOST_WORDS_IN_AN_OPTION:
            end = words.index(added[0]) + width
            parts.append((words, end, words[end - width : end]))
    for (words, end, _), (*_, option) in product(parts, parts):
        yield (*words[:end], *option, *words[end:])


def _borrowed(syntax: Syntax, command_set: CommandSet, setup: Sequence[Words]) -> Iterator[Words]:
    """Options that only the command's other syntaxes take, also with numbers past the data's end.

    A server that shares one parser among them may let these through.
    """
    keywords = KEYWORDS[syntax.name]
    kin = [s for s in command_set.of(syntax.entry.group) if s.name == syntax.name and s != syntax]
    seen = {option.encode() for option in syntax.options}
    for form in (form for other in kin for form in _forms(other, command_set, setup)):
        starts = [at for at, w in enumerate(form.words) if w in keywords and at not in form.pools]
        for start, end in pairwise([*starts, len(form.words)]):
            keyword, *arguments = form.words[start:end]
            if keyword not in seen:
                seen.add(keyword)
                yield (keyword, *arguments)
                yield (keyword, *(b"100" if w.lstrip(b"-").isdigit() else w for w in arguments))


def _replacements(words: Words, at: int, pool: str) -> Iterator[tuple[bytes, bool]]:
    if words[at] in FORM_KEYS:
        yield EMPTY_KEY, True
        yield _ODD_KEY, False
        yield from ((key, True) for key in words[:at] if key in FORM_KEYS)  # one key twice
        return
    yield b"", True
    if pool not in _TEXT_POOLS:
        yield from ((word, False) for word in menu("0 -1 x"))
    yield from ((word, False) for word in _EDGES.get(pool, ()))


def plain_draw(
    random: Random, target: Target, setup: Sequence[Words], keys: Sequence[bytes]
) -> Draw:
    """It draws no odd or faulty value, and aims at the keys that `setup` makes."""
    model, now_ms = Model(target.address.database, target.profile), target.clock.now_ms()
    for command in setup:
        model.predict(0, command, now_ms)
    draw = Draw(random, model, b"", target.databases, Naming(list(keys)))
    draw.edge_rate = draw.fault_rate = draw.big_rate = 0
    draw.numbers_only = draw.loves_infinity = False
    return draw


def _forms(syntax: Syntax, command_set: CommandSet, setup: Sequence[Words]) -> list[Sample]:
    """The plainest, one with more keys, and then the plainest with each option."""
    draw = plain_draw(Random(syntax.text), command_set.target, setup, FORM_KEYS)
    model, now_ms = draw.model, command_set.target.clock.now_ms()
    lacking, samples = command_set.lacking(syntax.name), []
    for _ in range(_SAMPLES_PER_OPTION * (len(syntax.options) + 2)):
        draw.option_rate = draw.pick((0.15, 0.5))
        if (sample := syntax.expanded(draw)).options.isdisjoint(lacking):
            samples.append(_with_keys_in_order(sample))
    # A zero or an empty range would hide what the other arguments do.
    samples.sort(key=lambda s: (len(s.options), len(s.words), _dull_words(s)))
    wanted = [samples, [s for s in samples if FORM_KEYS[1] in s.words]]
    wanted += [[s for s in samples if option in s.options] for option in syntax.options]
    forms: list[Sample] = []
    for fitting in filter(None, wanted):
        alike = [each for each in fitting[:4] if each.options == fitting[0].options]
        valid = (each for each in alike if len(alike) == 1 or _succeeds(each, model, now_ms))
        if (form := next(valid, alike[0])) not in forms:
            forms.append(form)
    return forms


def _dull_words(sample: Sample) -> int:
    return sum(word == b"0" or word.startswith(b"-") for word in sample.words)


def _succeeds(sample: Sample, model: Model, now_ms: int) -> bool:
    return not isinstance(model.copy().predict(0, tuple(sample.words), now_ms).reply, Error)


def _with_keys_in_order(sample: Sample) -> Sample:
    places = [at for at, word in enumerate(sample.words) if word in FORM_KEYS]
    for number, at in enumerate(places):
        sample.words[at] = FORM_KEYS[number % len(FORM_KEYS)]
    return sample
