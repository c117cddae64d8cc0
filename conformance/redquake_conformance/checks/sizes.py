"""Large collections, values and commands, and a walk through request and reply lengths."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, count, cycle

from redquake_conformance.checks.check import Search
from redquake_conformance.checks.story_check import (
    BulkSession,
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
from redquake_conformance.story.steps import Step, Words, may_write
from redquake_conformance.target.target import Target
from redquake_conformance.triage.reproducer import Trial
from redquake_core.conformance import CheckSettings
from redquake_reference.wire import Error, Plain, Reply
from redquake_worlds.external.connection import Broken

_SMALL_WORDS, _SMALL_BYTES = 50, 200
_LAPS_WITHIN_THE_FOOTPRINT = 5
_LONGEST_WALKED = 70_000
_ALL_UP_TO = 4200
_BEFORE_AN_EDGE, _AFTER_AN_EDGE = 90, 6  # a request has some 70 bytes beside its value
_STORY_BYTES = 300_000
_LENGTHS_IN_A_STORY = 50
_HEADER_BYTES = 14  # at most, around a value in a reply
_SUBSCRIBER = 1
# A server may have another buffer for each of these ways in and out.
_ROUTES = {
    "connection": ("ECHO VALUE",),
    "list": ("RPUSH k3 VALUE", "LRANGE k3 0 -1", "LPOP k3"),
    "hash": ("HSET k4 f VALUE", "HGET k4 f"),
    "pubsub": ("SUBSCRIBE ch1", "PUBLISH ch1 VALUE"),
}


class _SizeCheck(StoryCheck):
    def is_for_others(self, found: Difference) -> bool:
        small = expanded(with_small_numbers(found.steps))
        reproducer = self.search.triage.reproducer
        for candidate in reproducer.run(small, Trial(ReadBack.NONE, self.hasty)):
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
    weight = 8.0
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
            items = (4200, 100_000)[lap] if lap < 2 else int(2 ** self.random.uniform(8, 16.2))
            size_bytes = 1_100_000 if lap == 0 else int(2 ** self.random.uniform(20, 23))
        else:
            items, size_bytes = self.random.randint(130, 1100), self.random.randint(1000, 70_000)
            items = min(items, 300) if name == "keys" else items
        words = 100_000 if is_flushable(self.target) else items
        return [*filter(self.can_send, large_story(name, items, size_bytes, words))], {}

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
    """Its few commands need no engine, which makes the walk fast."""

    name = "lengths"
    subject = "request and reply lengths"
    weight = 6.0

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

    def _walk(self) -> Iterator[tuple[int, bool]]:
        """The likely edges come first, then all short lengths, and then the rest.

        Each comes with whether it takes all the routes, and not only SET and GET.
        """

        def around(edges: Sequence[int]) -> Iterator[int]:
            for edge in edges:
                yield from range(max(0, edge - _BEFORE_AN_EDGE), edge + _AFTER_AN_EDGE)

        edges, large = [1 << power for power in range(7, 17)], self.target.disposable
        yield from ((edge + 1, True) for edge in [*edges, *[1 << 18, 1 << 20] * large])
        yield from ((edge - short, True) for short in range(_HEADER_BYTES + 1) for edge in edges)
        rest = list(range(_LONGEST_WALKED))
        self.random.shuffle(rest)
        others = around([10_000, 20_480, *[1 << 17, 1 << 18] * large])
        for length in chain(around(edges), range(_ALL_UP_TO), others, cycle(rest)):
            yield length, self.random.random() < 0.1

    def _by_other_routes(self, length: int) -> Iterator[Step]:
        for group, lines in _ROUTES.items():
            steps = [
                step_of(line.replace("VALUE", f"<{length} bytes>"), _SUBSCRIBER * ("SUB" in line))
                for line in lines
            ]
            if group in self.search.command_set.groups and all(map(self.can_send, steps)):
                yield from steps

    def draw(self) -> Story | None:
        steps: list[Step] = []
        size_bytes, read = 0, step_of("GET k1")
        while size_bytes < _STORY_BYTES and len(steps) < 6 * _LENGTHS_IN_A_STORY:
            length, takes_all_routes = next(self._lengths)
            size_bytes += (2 + len(_ROUTES) * takes_all_routes) * length
            steps += self._by_other_routes(length) if takes_all_routes else ()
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
            outcomes = list(_outcomes(session, full))
        for at, expected, actual in outcomes:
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


def _outcomes(
    session: BulkSession, steps: list[Step]
) -> Iterator[tuple[int, Plain, Reply | Broken]]:
    """A step's place, what it must give, and what it gave. A PUBLISH also gives its message."""
    values: dict[Words, bytes] = {}
    lists: defaultdict[bytes, list[bytes]] = defaultdict(list)
    subscribers: dict[bytes, int] = {}
    # A message is read at once, as a server may wait for a subscriber that does not read.
    ends = [at + 1 for at, step in enumerate(steps) if step.command[0] == b"PUBLISH"]
    for start, end in zip([0, *ends], [*ends, len(steps)], strict=True):
        for at, exchange in enumerate(session.run(steps[start:end]), start):
            expected: Plain
            actual = exchange.reply
            is_done = not isinstance(actual, Broken | Error)
            match exchange.step.command:
                case b"SET", key, value:
                    values[key,], expected = value, b"OK"
                case b"HSET", key, field, value:
                    expected = int((key, field) not in values)
                    values[key, field] = value
                case b"GET" | b"HGET", *place:
                    expected = values.get(tuple(place))
                case b"RPUSH", key, value:
                    lists[key].append(value)
                    expected = len(lists[key])
                case b"LRANGE", key, b"0", b"-1":
                    expected = [*lists[key]]
                case b"LPOP", key:
                    expected = lists[key].pop(0) if lists[key] else None
                case b"ECHO", value:
                    expected = value
                case b"SUBSCRIBE", channel if is_done:
                    subscribers[channel] = exchange.step.client
                    continue
                case b"PUBLISH", channel, value if channel in subscribers:
                    expected = 1
                    if is_done:  # others may listen too, so the count proves nothing
                        expected = [b"message", session.prefix + channel, value]
                        try:
                            actual = session.clients.deliveries(subscribers[channel], 1)[0]
                        except Broken as broken:
                            actual = broken
                case _:
                    raise NotJudged
            yield at, expected, actual
            if isinstance(actual, Broken):
                return
