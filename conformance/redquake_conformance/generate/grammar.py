"""A notation for commands, close to that of Redis's manual.

    WORD  'word'    itself            [a b|c]   perhaps one of these     a...     one or more
    word            from a pool       (a b|c)   one of these             {a b}    all, in any order

A target may lack an *option*: a keyword, or a part in square or angle brackets that starts with a
pool. <a> is always there.

@(redis 8.4, valkey 8.1) at the start of a line, or of a branch in brackets, says which releases
have it. It is not needed for a whole command, whose entry in the table says so.
"""

import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property

from redquake_conformance.generate.draw import Draw
from redquake_conformance.generate.pools import POOLS
from redquake_conformance.generate.pools.keys import KEY_KINDS
from redquake_conformance.story.steps import Words
from redquake_reference.engine import Flag, find_command
from redquake_reference.engine.profiles import PROFILES
from redquake_reference.engine.versions import Release, is_among, parse_spans

_TOKEN = re.compile(r"@\([^)]*\)|\.\.\.|'[^']*'|[\[\](){}<>|]|[\w-]+(?:\.\w+)?")
_REPEATS = (1, 1, 1, 2, 2, 3, 4)


@dataclass
class Sample:
    words: list[bytes]
    options: set[str] = field(default_factory=set)
    pools: dict[int, str] = field(default_factory=dict)  # that gave the word at each position


Expand = Callable[[Draw, Sample], None]


class Syntax:
    def __init__(self, text: str) -> None:
        self.text = text
        self.options: list[str] = []
        self.plain_options: set[str] = set()  # those of the command in its plainest form
        self._in_plainest_form = True
        self._tokens = deque(_TOKEN.findall(text))
        versions = self._versions()
        entry = find_command([token.encode() for token in self._tokens])
        assert entry is not None, text
        self.entry, self.name = entry, entry.name
        self.versions = versions or entry.since
        self._name_words = [self._tokens.popleft().encode() for _ in range(entry.name_words)]
        self._expand = self._sequence()

    @cached_property
    def names_many_keys(self) -> bool:
        keys = [t for t in _TOKEN.findall(self.text) if t.removeprefix("counted_") in KEY_KINDS]
        return len(keys) > 1 or any("counted_" in key or f"{key}..." in self.text for key in keys)

    @property
    def is_new(self) -> bool:
        """Whether Redis 7.0 lacks some of it. Bug reports are mostly about what is new."""
        return "@(" in self.text or not PROFILES["redis-7.0"].is_among(self.versions)

    @property
    def stores_in_first_key(self) -> bool:
        keys = (token for token in _TOKEN.findall(self.text) if token in KEY_KINDS)
        return next(keys, None) == "destination"

    @cached_property
    def weight(self) -> int:
        """Its share of a search: more for a command that has more ways to go wrong."""
        pools = sum(token in POOLS for token in _TOKEN.findall(self.text))
        changes = 3 * (Flag.WRITE in self.entry.flags) + 12 * (self.name == "EVAL")
        many = 4 * (self.names_many_keys and not changes)
        return 1 + 2 * min(pools, 3) + min(len(self.options), 6) // 2 + changes + many

    def sample(self, draw: Draw) -> tuple[Words, set[str]]:
        """A command, and the options that it uses."""
        sample = self.expanded(draw)
        return tuple(sample.words), sample.options

    def expanded(self, draw: Draw) -> Sample:
        sample = Sample(list(self._name_words))
        draw.new_command()
        self._expand(draw, sample)
        return sample

    def _versions(self) -> str | None:
        if not self._tokens[0].startswith("@"):
            return None
        versions: str = self._tokens.popleft()[2:-1]
        parse_spans(versions)
        return versions

    def _sequence(self) -> Expand:
        parts = list(self._parts())
        if len(parts) == 1:
            return parts[0]

        def expand(draw: Draw, sample: Sample) -> None:
            for part in parts:
                part(draw, sample)

        return expand

    def _parts(self) -> Iterator[Expand]:
        while self._tokens and self._tokens[0] not in "])}>|":
            part = self._part(self._tokens.popleft())
            if self._tokens and self._tokens[0] == "...":
                self._tokens.popleft()
                part = _repeated(part)
            yield part

    def _part(self, token: str) -> Expand:
        if token in "[(<":
            return self._choice(token)
        if token == "{":
            parts = list(self._parts())
            self._tokens.popleft()
            return _shuffled(parts)
        if token in POOLS:
            return _from_pool(token)
        assert token.isupper() or token.startswith("'"), f"no pool {token}"
        word = token.strip("'")
        encoded = word.encode()

        def literal(draw: Draw, sample: Sample) -> None:
            sample.words.append(encoded)

        return (
            self._as_option(word, literal)
            if word.isupper() or (len(word) == 1 and not word.isdigit())
            else literal
        )

    def _as_option(self, option: str, part: Expand) -> Expand:
        self.options.append(option)
        if self._in_plainest_form:
            self.plain_options.add(option)

        def expand(draw: Draw, sample: Sample) -> None:
            sample.options.add(option)
            part(draw, sample)

        return expand

    def _choice(self, bracket: str) -> Expand:
        branches: list[tuple[str | None, Expand]] = []
        outside = self._in_plainest_form
        while not branches or self._tokens.popleft() == "|":
            versions = self._versions()
            self._in_plainest_form = outside and bracket != "[" and not (branches or versions)
            first = self._tokens[0]
            branch = self._sequence()
            is_option = bracket != "(" and first in POOLS
            branches.append((versions, self._as_option(first, branch) if is_option else branch))
        self._in_plainest_form = outside

        @cache
        def offered_in(release: Release) -> list[Expand]:
            return [each for since, each in branches if since is None or is_among(release, since)]

        def expand(draw: Draw, sample: Sample) -> None:
            is_wanted = bracket != "[" or draw.chance(draw.option_rate)
            if is_wanted and (offered := offered_in(draw.model.profile.release)):
                draw.pick(offered)(draw, sample)

        return expand


def _from_pool(name: str) -> Expand:
    pool = POOLS[name]

    def expand(draw: Draw, sample: Sample) -> None:
        for word in pool(draw):
            sample.pools[len(sample.words)] = name
            sample.words.append(word)

    return expand


def _repeated(part: Expand) -> Expand:
    def expand(draw: Draw, sample: Sample) -> None:
        for _ in range(draw.pick(_REPEATS)):
            part(draw, sample)

    return expand


def _shuffled(parts: list[Expand]) -> Expand:
    def expand(draw: Draw, sample: Sample) -> None:
        for part in parts if draw.chance(0.6) else draw.random.sample(parts, len(parts)):
            part(draw, sample)

    return expand
