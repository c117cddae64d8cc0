"""Draws commands that our grammar lacks from a server's own account of their arguments.

That account says "string" of a vector, a JSON path and a member alike, and is often loose. So each
choice, such as an option or the form of a string, is made the more often the more it has worked.
"""

import re
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from random import Random
from typing import NamedTuple

from redquake_conformance.generate.command_set import GROUPS
from redquake_conformance.generate.syntax import GROUP_OF, KEYWORDS
from redquake_conformance.replies import plain
from redquake_conformance.story.fixtures import FIXTURES
from redquake_conformance.story.prefixing import OUR_NAME
from redquake_conformance.story.steps import Words, about
from redquake_conformance.target.command_specs import Argument, CommandSpec, Specs
from redquake_conformance.target.spec_safety import LONG_TIMES, WAITING_TOKENS, is_harmless
from redquake_reference.wire import Error, Reply

Choice = tuple[str, str]  # a place in a command, and what was put there

_KEYS = (b"k1", b"k1", b"k1", b"k2")
_STEPS = 30
_FIRST_WRITES = 5
_FIRST = "first write of "
_TRIES = 8
# The least weight of a choice, against the best. An option may only have met bad values so far.
_FLOOR, _FLOOR_FOR_OPTIONS = 0.004, 0.25
_ON_ANY_KEY = (
    *("TYPE @", "EXISTS @", "TTL @", "TTL @", "EXPIRE @ 100000", "EXPIRE @ 100000", "PERSIST @"),
    *("DEL @", "COPY k1 k2 REPLACE", "RENAME k2 k1", "SET k2 a"),
)
_NUMBERS = (b"1", b"0", b"2", b"-1", b"0.5", b"-3", b"7")
_MENUS: dict[str, Sequence[bytes]] = {
    "word": (b"a", b"a", b"b", b"b", b"c", b"d"),
    "odd word": (b"", b"A", b"a b\r\n\x00\xff", b"x" * 70),
    "small": (b"1", b"1", b"2", b"2", b"3"),
    "larger": (b"4", b"5", b"10", b"16", b"100"),
    "not positive": (b"0", b"0", b"-1", b"-2"),
    "fraction": (b"0.5", b"0.1", b"0.01", b"1.5", b"-0.25"),
    "not a number": (b"a", b"", b"1.5", b"nan"),
    "json": (b'{"a":1}', b'{"a":2,"b":"x"}', b"[1,2]", b'"a"', b"{}"),
    "path": (b"$", b"$", b".", b"$.a", b".a", b"$..a", b"$[0]"),
    "expression": (b".a > 1", b".a == 1", b"a=b", b"*"),
    "low bound": (b"-", b"-", b"[a", b"(a", b"[b"),
    "high bound": (b"+", b"+", b"[c", b"(c", b"[b"),
    "id": (b"1-1", b"2-0", b"0-0"),
    "long time": LONG_TIMES[:1],
    "far future": LONG_TIMES[1:],
}
_ODD_STRINGS = [
    *("odd word", "small", "not positive", "fraction", "json", "path", "expression"),
    *("low bound", "high bound", "id", "floats", "counted floats", "counted words"),
]
_FORMS: dict[str, dict[str, float]] = {
    "string": {"word": 12, **dict.fromkeys(_ODD_STRINGS, 1)},
    "integer": {"small": 8, "larger": 4, "not positive": 3, "not a number": 0.5},
    "double": {"fraction": 8, "small": 4, "not positive": 2, "not a number": 0.5},
    "unix-time": {"far future": 8, "small": 1},
    # A short one would end at different steps on the two servers.
    "duration": {"long time": 8, "not positive": 1},
}
# Forms that an argument's name suggests.
_HINTS = {
    "json": "json|attrib",
    "path": "path",
    "expression": "expr|filter|query",
    "low bound": "start|min|from",
    "high bound": "end|stop|max|^to",
    "floats": "vec|blob",
    "counted floats": "vec",
    "id": "(^|[-_])id$",
}
_UNITS = (b"KM", b"FT", b"MI")  # our grammar has them as values, and not as options
_DURATION = re.compile(r"seconds|ttl|expir|timeout|duration|retention|idle")


class Drawn(NamedTuple):
    command: Words
    choices: Sequence[Choice] = ()


def group_of(spec: CommandSpec) -> str:
    return spec.group if spec.group in GROUPS else "server"


def beyond_grammar(specs: Specs) -> list[CommandSpec]:
    """The harmless commands that our grammar lacks, or lacks an option of."""
    return [
        spec
        for _, spec in sorted(specs.items())
        if is_harmless(spec) and (spec.name not in GROUP_OF or _new_tokens(spec))
    ]


def _new_tokens(spec: CommandSpec) -> set[bytes]:
    tokens = {token for token in spec.tokens if re.fullmatch(rb"[A-Z][\w-]+", token)}
    return tokens - {*KEYWORDS.get(spec.name, ()), *WAITING_TOKENS, *_UNITS}


def _family(spec: CommandSpec) -> str:
    """Commands of one family work on one type of key."""
    start, dot, _ = spec.name.partition(".")
    return start if dot else spec.module or spec.group


class StoryWriter:
    def __init__(self, specs: Specs, random: Random) -> None:
        self._specs = specs
        self._random = random
        self._tried: Counter[Choice] = Counter()
        self._worked: defaultdict[Choice, float] = defaultdict(float)
        self._choices: list[Choice] = []
        self._dimensions = 2
        self._option_rate = 0.0

    def story(self, offered: Sequence[CommandSpec]) -> Iterator[Drawn]:
        """Commands of one family, the first of which make keys for the others."""
        random, chosen = self._random, self._random.choice(offered)
        family = [spec for spec in offered if _family(spec) == _family(chosen)]
        writes = [spec for spec in family if spec.may_write] or family
        makers = {spec.name: 1 + len(spec.arguments) for spec in writes}  # these take the most
        self._dimensions = random.choice((2, 3))
        # Until a key can be made, options are only more ways to fail.
        can_make = any(self._worked[_FIRST + _family(chosen), name] >= 3 for name in makers)
        self._option_rate = random.choice((0.1, 0.3, 0.6) if can_make else (0.02, 0.02, 0.2))
        for line in FIXTURES.get(chosen.group, ()):
            yield Drawn(about(_KEYS[0], line))
        if _family(chosen) == "BF":  # our grammar has the commands that make a filter
            yield Drawn((b"BF.ADD", _KEYS[0], b"a"))
        for number in range(_STEPS):
            if number < _FIRST_WRITES:
                name = self._choose(_FIRST + _family(chosen), makers)
                yield self._command(self._specs[name])
            elif random.random() < 0.12:
                yield Drawn(about(random.choice(_KEYS), random.choice(_ON_ANY_KEY)))
            else:
                yield self._command(random.choice(writes if random.random() < 0.2 else family))

    def learn(self, drawn: Drawn, reply: Reply) -> None:
        """A reply that says "nothing" often comes before the arguments have been read."""
        is_empty = plain(reply) in (None, 0, [], [None])
        worth = 0.0 if isinstance(reply, Error) else 0.1 if is_empty else 1.0
        for choice in set(drawn.choices):
            self._tried[choice] += 1
            makes_no_key = is_empty and choice[0].startswith(_FIRST)
            self._worked[choice] += 0.0 if makes_no_key else worth

    def _command(self, spec: CommandSpec) -> Drawn:
        before = self._choices
        for _ in range(_TRIES):  # of a command that our grammar has, only the new options
            self._choices, words = list(before), list(spec.words)
            self._expand(spec.arguments, spec.name, words)
            if spec.name not in GROUP_OF or not _new_tokens(spec).isdisjoint(words):
                break
        else:
            self._choices = []
            return Drawn((b"TYPE", _KEYS[0]))
        for at in spec.key_positions(tuple(words)) or ():
            if at >= len(spec.words) and not OUR_NAME.match(words[at]):
                words[at] = self._random.choice(_KEYS)
        choices, self._choices = self._choices, []
        return Drawn(tuple(words), choices)

    def _expand(self, arguments: Sequence[Argument], place: str, words: list[bytes]) -> None:
        count: int | None = None  # as the argument before gave it
        for index, argument in enumerate(arguments):
            here = f"{place} {argument.name}"
            if "optional" in argument.flags:
                rate = 0.0 if argument.token.upper() in WAITING_TOKENS else self._option_rate
                odds = {"absent": 1 - rate, "present": rate}
                if self._choose(here, odds, _FLOOR_FOR_OPTIONS) == "absent":
                    continue
            is_many = "multiple" in argument.flags
            times = (count or self._random.choice((1, 1, 2, 3))) if is_many else 1
            count = None
            for turn in range(times):
                if argument.token and (turn == 0 or "multiple_token" in argument.flags):
                    words.append(argument.token)
                if _counts(argument, arguments[index + 1 :]) and self._is_a_count(here):
                    count = self._dimensions
                    words.append(b"%d" % count)
                else:
                    self._value(argument, here, words)

    def _is_a_count(self, place: str) -> bool:
        return self._choose(place, {"a count": 4, "no count": 1}) == "a count"

    def _value(self, argument: Argument, place: str, words: list[bytes]) -> None:
        if argument.type == "oneof" and argument.parts:
            branches = {f"{at}": part for at, part in enumerate(argument.parts)}
            branch = self._choose(place, dict.fromkeys(branches, 1), _FLOOR_FOR_OPTIONS)
            self._expand([branches[branch]], f"{place} {branch}", words)
        elif argument.type == "block":
            self._expand(argument.parts, place, words)
        elif argument.type == "key":
            words.append(self._random.choice(_KEYS))
        elif argument.type == "pattern":
            words.append(b"k*")
        elif argument.type != "pure-token":
            is_duration = argument.type != "unix-time" and _DURATION.search(argument.name)
            forms = _FORMS.get("duration" if is_duration else argument.type, _FORMS["string"])
            if forms is _FORMS["string"]:
                hinted = (form for form, hint in _HINTS.items() if re.search(hint, argument.name))
                forms = forms | dict.fromkeys(hinted, 4 * forms["word"])
            # The keyword before a value often says what form it has.
            keyword = words[-1].decode() if words[-1].isupper() and words[-1].isalnum() else ""
            words += self._words(self._choose(f"{place} after {keyword}", forms))

    def _words(self, form: str) -> list[bytes]:
        if form in _MENUS:
            return [self._random.choice(_MENUS[form])]
        menu = _MENUS["word"] if form == "counted words" else _NUMBERS
        items = self._random.choices(menu, k=self._dimensions)
        if form == "floats":
            return [struct.pack(f"<{len(items)}f", *map(float, items))]
        return [b"%d" % len(items), *items]

    def _choose(self, place: str, priors: Mapping[str, float], floor: float = _FLOOR) -> str:
        """What has never worked is still tried now and then, since errors are compared too."""
        rates = [
            (self._worked[place, each] + 0.5) / (self._tried[place, each] + 1) for each in priors
        ]
        floor *= max(rates) ** 2
        weights = [p * (rate**2 + floor) for p, rate in zip(priors.values(), rates, strict=True)]
        (chosen,) = self._random.choices(list(priors), weights)
        self._choices.append((place, chosen))
        return chosen


def _counts(argument: Argument, later: Sequence[Argument]) -> bool:
    """Whether it may say how often the next argument comes, as numkeys does."""
    return argument.type == "integer" and any("multiple" in each.flags for each in later[:1])
