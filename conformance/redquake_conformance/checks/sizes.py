"""Large collections, values and commands, and a walk through request and reply lengths."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import count, cycle

from redquake_conformance.checks.check import Search
from redquake_conformance.checks.story_check import (
    Story,
    StoryCheck,
    is_flushable,
    session_for,
)
from redquake_conformance.generate.large import LARGE_STORIES, large_story
from redquake_conformance.oracle.compare import Mismatch
from redquake_conformance.oracle.difference import CRASH, Difference, NotJudged
from redquake_conformance.oracle.engine.oracle import EngineOracle
from redquake_conformance.oracle.lockstep.run import Patience, ReadBack
from redquake_conformance.oracle.oracle import differences_in
from redquake_conformance.replies import plain
from redquake_conformance.story.bulk import expanded, step_of, with_small_numbers
from redquake_conformance.story.steps import Step, may_write
from redquake_conformance.target.target import Target
from redquake_conformance.triage.reproducer import Trial
from redquake_core.conformance import CheckSettings
from redquake_worlds.external.connection import Broken

_SMALL_WORDS, _SMALL_BYTES = 50, 200
_LAPS_WITHIN_THE_FOOTPRINT = 5
_LONGEST_WALKED = 70_000
_ALL_UP_TO = 4200
_BEFORE_AN_EDGE, _AFTER_AN_EDGE = 90, 6  # a request has some 70 bytes beside its value
_STORY_BYTES = 300_000
_LENGTHS_IN_A_STORY = 50


class _SizeCheck(StoryCheck):
    def is_for_others(self, found: Difference) -> bool:
        small = expanded(with_small_numbers(found.steps))
        reproducer = self.search.triage.reproducer
        for candidate in reproducer.play(small, Trial(ReadBack.NONE, self.hasty)):
            if candidate.mismatch.severity != "type":
                self.consider(candidate)
                return True
        return False

    def keep(self, found: Difference) -> None:
        """What has shrunk to an ordinary size is an ordinary finding, and may be an old one."""
        steps = expanded(found.steps)
        words = [word for step in steps for word in step.command]
        if len(words) > _SMALL_WORDS or max(map(len, words)) > _SMALL_BYTES:
            return super().keep(found)
        severity, detail = found.mismatch
        mismatch = Mismatch(severity, detail.partition(" at ")[0])
        ordinary = replace(found, mismatch=mismatch, steps=steps, culprit=steps[-1].command)
        return self.consider(replace(ordinary, check="", settings={}, remarks=()))

    def narrowed(self, steps: list[Step], found: Difference) -> list[Step]:
        *earlier, last = found.steps
        return [*(step for step in earlier if may_write(step.command)), last]


class Sizes(_SizeCheck):
    name = "sizes"
    subject = "large data"
    weight = 6.0
    hasty = Patience(5.0, 0.0)
    patient = Patience(30.0, 0.0)

    def __init__(self, search: Search) -> None:
        super().__init__(search)
        self._names = [n for n, s in LARGE_STORIES.items() if s[0] in search.command_set.groups]
        self.random.shuffle(self._names)
        self._turns = ((lap, name) for lap in count() for name in self._names)

    @property
    def has_work(self) -> bool:
        laps = math.inf if is_flushable(self.target) else _LAPS_WITHIN_THE_FOOTPRINT
        return bool(self._names) and self.judged < laps * len(self._names)

    def draw(self) -> Story | None:
        lap, name = next(self._turns)
        # The first lap is cheap, so that even a short run has one. The second is the largest.
        if is_flushable(self.target):
            items = (1100, 100_000)[lap] if lap < 2 else int(2 ** self.random.uniform(8, 16.2))
            size_bytes = 1_100_000 if lap == 0 else int(2 ** self.random.uniform(20, 23))
        else:
            items, size_bytes = self.random.randint(130, 1100), self.random.randint(1000, 70_000)
            items = min(items, 300) if name == "keys" else items
        return [*filter(self.can_send, large_story(name, items, size_bytes))], {}

    @classmethod
    def run(
        cls, target: Target, steps: Sequence[Step], settings: CheckSettings, patience: Patience
    ) -> list[Difference]:
        with session_for(target, steps, patience) as (session, full):
            exchanges = session.run(full)
        oracle = EngineOracle(target, session.prefix)
        differences, is_judged = differences_in(exchanges, oracle, session.prefix)
        for found in (each for each in differences if each.mismatch.severity != "type"):
            found.steps = steps[: len(found.steps)]
            found.culprit = found.steps[-1].command
            if found.mismatch != CRASH:
                found.mismatch = found.mismatch._replace(
                    detail=f"{found.mismatch.detail} at a large size"
                )
            return [found]
        if not is_judged:
            raise NotJudged
        return []


class Lengths(_SizeCheck):
    """SET and GET need no engine, which makes the walk fast."""

    name = "lengths"
    subject = "request and reply lengths"
    weight = 4.0

    def __init__(self, search: Search) -> None:
        super().__init__(search)
        self._lengths = self._walk()

    @property
    def has_work(self) -> bool:
        command_set = self.search.command_set
        return "string" in command_set.groups and command_set.has("SET", "GET")

    def kind_of(self, found: Difference) -> Hashable:
        return found.mismatch

    def narrowed(self, steps: list[Step], found: Difference) -> list[Step]:
        return steps[max(0, len(found.steps) - 8) : len(found.steps) + 3]

    def rewrites(self, steps: list[Step]) -> Iterator[list[Step]]:
        yield [step._replace(split_at=0) for step in steps]
        yield [step._replace(pipelined=False) for step in steps]
        yield from super().rewrites(steps)

    def _walk(self) -> Iterator[int]:
        """The likely edges come first, then all short lengths, and then the rest."""

        def around(edges: Sequence[int]) -> Iterator[int]:
            for edge in edges:
                yield from range(max(0, edge - _BEFORE_AN_EDGE), edge + _AFTER_AN_EDGE)

        yield from around([1 << power for power in range(7, 17)])
        yield from range(_ALL_UP_TO)
        yield from around([10_000, 20_480, *[1 << 17, 1 << 18] * self.target.disposable])
        rest = list(range(_LONGEST_WALKED))
        self.random.shuffle(rest)
        yield from cycle(rest)

    def draw(self) -> Story | None:
        steps: list[Step] = []
        size_bytes, read = 0, step_of("GET k1")
        while size_bytes < _STORY_BYTES and len(steps) < 6 * _LENGTHS_IN_A_STORY:
            length = next(self._lengths)
            size_bytes += 2 * length
            write = step_of(f"SET k1 <{length} bytes>")
            # What follows a value in the same write meets the edge at each of its bytes in turn.
            together = [write, read, step_of(f"SET k2 {length}"), step_of("GET k2")]
            if self.random.random() < 0.05:  # a split takes a millisecond
                at = self.random.randrange(len(together))
                split_at = self.random.randint(1, 80) + (at == 0) * self.random.choice((0, length))
                together[at] = together[at]._replace(split_at=split_at)
            steps += [write, read, *(step._replace(pipelined=True) for step in together[:-1])]
            steps.append(together[-1])
        return steps, {}

    @classmethod
    def run(
        cls, target: Target, steps: Sequence[Step], settings: CheckSettings, patience: Patience
    ) -> list[Difference]:
        with session_for(target, steps, patience) as (session, full):
            exchanges = session.run(full)
        values: dict[bytes, bytes] = {}
        for at, exchange in enumerate(exchanges):
            match exchange.step.command:
                case b"SET", key, value:
                    values[key] = value
                    expected: bytes | None = b"OK"
                case b"GET", key:
                    expected = values.get(key)
                case _:
                    raise NotJudged
            actual = exchange.reply
            if isinstance(actual, Broken):
                mismatch = Mismatch("hang", f"{actual.how} at a certain length")
            elif plain(actual) != expected:
                mismatch = Mismatch("value", "gives the wrong reply at a certain length")
            else:
                continue
            end = next((n for n in range(at, len(steps)) if not steps[n].pipelined), len(steps))
            found = Difference(mismatch, steps[at].command, expected, actual, steps[at].client)
            found.steps, found.prefix = steps[: end + 1], session.prefix
            return [found]
        return []
