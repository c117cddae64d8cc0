"""Valid forms with their keywords, numbers or texts changed to those that servers get wrong."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import cycle, product

from redquake_conformance.generate.grammar import Syntax
from redquake_conformance.generate.ranges import ranges_of
from redquake_conformance.generate.varied_forms import Form
from redquake_conformance.story.steps import Words

_COUNT_POOLS = ("count", "signed_count", "small")
_TEXT_POOLS = ("text", "value", "member", "held_text", "counted_fields", "counted_field_values")
_ZERO_OR_EMPTY = {
    **dict.fromkeys(("count", "signed_count", "integer", "float", "score"), b"0"),
    "text": b"",
}
# Cut to 32 bits, each is a small number. Times are past that both in seconds and in milliseconds.
_PAST_32_BITS = {
    **dict.fromkeys((*_COUNT_POOLS, "integer", "index", "bit_index"), b"%d" % (2**32 + 1)),
    **dict.fromkeys(("seconds", "unix_seconds"), b"%d" % (2**32 + 1000)),
    **dict.fromkeys(("milliseconds", "unix_milliseconds"), b"%d" % ((2**32 + 1000) * 1000)),
}
_LARGEST_IN_32_BITS = dict.fromkeys((*_COUNT_POOLS, "index"), b"%d" % (2**31 - 1))
# The first are what `Keys.INTEGERS` holds. A server that stores those as numbers may mix them up.
_SPELLINGS = ((b"1", b"2", b"10"), (b"01", b"+2", b"10.0"))


def one_per_keyword(forms: Iterable[Form]) -> list[Form]:
    """Each keyword among the fewest others, as another option may keep it from doing anything."""
    chosen: dict[tuple[Syntax, bytes], Form] = {}
    for form in sorted(forms, key=lambda form: len(form.keywords)):
        for keyword in form.keywords:
            chosen.setdefault((form.syntax, keyword), form._replace(rank=1))
    return list(dict.fromkeys(chosen.values()))


def plainest(forms: Sequence[Form]) -> list[Form]:
    """The first of each syntax, and one for each keyword."""
    return [*(form for form in forms if not form.rank), *one_per_keyword(forms)]


def in_lower_case(form: Form) -> Form:
    return form._replace(
        command=tuple(word.lower() if word in form.keywords else word for word in form.command)
    )


def with_zero_or_empty(forms: Iterable[Form]) -> list[Form]:
    """Each count, increment and text once as zero or empty, which may leave nothing to do."""
    return _each_argument_once(forms, _ZERO_OR_EMPTY)


def around_32_bits(forms: Sequence[Form]) -> list[Form]:
    tables = (_PAST_32_BITS, _LARGEST_IN_32_BITS)
    return [form for table in tables for form in _each_argument_once(forms, table)]


def with_a_count_of_one(forms: Iterable[Form]) -> Iterator[Form]:
    """A count matters only where there is more to be had, and each option must respect it."""
    for form in forms:
        if counts := {at: b"1" for at, pool in form.pools if pool in _COUNT_POOLS}:
            yield form.with_words(
                counts | {at: b"0" for at, pool in form.pools if pool == "idle_ms"}
            )


def with_each_range(forms: Iterable[Form]) -> list[Form]:
    """A bit that is looked for is both 0 and 1."""
    chosen: dict[Words, Form] = {}
    for form in forms:
        pools = dict(form.pools)
        bits = [{at: bit} for at in pools if pools[at] == "bit" for bit in (b"0", b"1")] or [{}]
        for at, bit in product(pools, bits):
            for low, high in ranges_of(pools[at], pools.get(at + 1)):
                changed = form.with_words({at: low, at + 1: high} | bit)
                chosen.setdefault(changed.command, changed._replace(rank=min(form.rank, 1)))
    return list(chosen.values())


def with_integers(forms: Iterable[Form]) -> Iterator[Form]:
    """Its values and members are integers, and then texts that only look like those."""
    for form in forms:
        pools = dict(form.pools)
        places = [
            at
            for at, pool in form.pools
            if pool in _TEXT_POOLS and not _is_a_count_of_fields(at, pools)
        ]
        for spelling in _SPELLINGS if places else ():
            yield form.with_words(dict(zip(places, cycle(spelling))))


def _is_a_count_of_fields(at: int, pools: Mapping[int, str]) -> bool:
    return pools[at].startswith("counted_") and pools.get(at - 1) != pools[at]


def _each_argument_once(forms: Iterable[Form], word_for_pool: Mapping[str, bytes]) -> list[Form]:
    """In the plainest form that has it."""
    chosen: dict[tuple[Syntax, bytes, bytes], Form] = {}
    for form in sorted(forms, key=lambda form: (len(form.keywords), len(form.command))):
        for at, pool in form.pools:
            if (word := word_for_pool.get(pool)) is not None:
                keyword = form.command[at - 1] if form.command[at - 1] in form.keywords else b""
                changed = form.with_words({at: word})._replace(rank=0)
                chosen.setdefault((form.syntax, keyword, word), changed)
    return list(chosen.values())
