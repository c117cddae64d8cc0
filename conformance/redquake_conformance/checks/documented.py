"""Commands that our grammar lacks, drawn from the oracle's docs and compared with its replies."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Annotated

import msgspec

from redquake_conformance.checks.check import Check, Search
from redquake_conformance.execute.documented import Replies, replies_of
from redquake_conformance.generate.documented import StoryWriter, beyond_grammar, group_of
from redquake_conformance.generate.syntax import GROUP_OF
from redquake_conformance.oracle.answers import judgements
from redquake_conformance.oracle.compare import Mismatch
from redquake_conformance.oracle.difference import CRASH, Difference, NotJudged
from redquake_conformance.setup.probing import LACKS_COMMAND
from redquake_conformance.story.steps import Step, Words, name_of
from redquake_conformance.target.admission import refused
from redquake_conformance.target.command_specs import CommandSpec, Specs, read_specs, spec_for
from redquake_conformance.target.safety import NO_SUCH_COMMAND
from redquake_conformance.target.spec_safety import RESP3, spec_refusal
from redquake_conformance.target.target import Target
from redquake_conformance.triage.comparison import WRONG_DATA, Comparison, OracleDown
from redquake_conformance.triage.reproducer import Reproducer
from redquake_core.conformance import CheckSettings, Latin1
from redquake_core.errors import UsageError
from redquake_reference.wire import (
    INCOMPLETE,
    Error,
    ProtocolError,
    Reply,
    ReplyParser,
    encode_reply,
)
from redquake_worlds.external.connection import Broken

_STORIES_IN_A_TURN = 16
_MOST_LET_PASS = 31
_MOST_STORED = 8
_REPLAYS = 4


class _Stored(msgspec.Struct):
    """The oracle's different replies to the last step, in RESP, and what it says of them."""

    answers: Annotated[list[Latin1], msgspec.Meta(min_length=1, max_length=64)]
    marks: list[str] = []
    blames_write: bool = False  # the last step only shows what the one before it did


class Documented(Check):
    name = "documented"
    weight = 20.0
    needs = "--against"
    vets_own_steps = True

    def __init__(self, search: Search) -> None:
        super().__init__(search)
        self._old_news: Counter[tuple[str, Mismatch]] = Counter()
        self._to_let_pass: Counter[tuple[str, Mismatch]] = Counter()
        self._left_out: dict[str, str] = {}  # each with its reason
        self._admitted: set[str] = set()
        self._refusals: dict[str, str] = {}
        self._unsteady: set[str] = set()
        self._oracle_is_down = False
        self._has_begun = False

    @classmethod
    def is_for(cls, target: Target) -> bool:
        return target.oracle is not None

    @cached_property
    def _comparison(self) -> Comparison:
        assert self.target.oracle is not None
        return Comparison(self.search.triage.reproducer, self.target.oracle)

    @cached_property
    def _writer(self) -> StoryWriter:
        return StoryWriter(self._comparison.specs, self.random)

    @cached_property
    def _wanted(self) -> list[CommandSpec]:
        groups = self.search.command_set.groups
        wanted = [s for s in beyond_grammar(self._comparison.specs) if group_of(s) in groups]
        self.search.tally.documented = {s.name: s.module or group_of(s) for s in wanted}
        return wanted

    @property
    def _offered(self) -> list[CommandSpec]:
        return [
            spec
            for spec in self._wanted
            if spec.name not in self._left_out and self.target.can_send(spec.name)
        ]

    @property
    def has_work(self) -> bool:
        if self.target.oracle is None or self._oracle_is_down:
            return False
        self._has_begun = True
        return bool(self._offered)

    @property
    def doubt(self) -> str | None:
        return "the oracle went down" if self._oracle_is_down else None

    @property
    def notes(self) -> list[str]:
        if not self._has_begun:
            return []
        if not self._comparison.specs:
            return ["The oracle does not list its commands, so only ours were sent."]
        sent = [spec.name for spec in self._wanted if self.search.tally.sent[spec.name]]
        lists = {
            "Drawn from the oracle's own docs": sent,
            "The oracle does not always repeat its replies to": sorted(self._unsteady),
        }
        never_admitted = {n: why for n, why in self._refusals.items() if n not in self._admitted}
        for name, reason in (never_admitted | self._left_out).items():
            lists.setdefault(f"Left out, as each {reason}", []).append(name)
        return [f"{what}: {', '.join(names)}." for what, names in lists.items() if names]

    def take_turn(self) -> None:
        try:
            for _ in self.search.turn(_STORIES_IN_A_TURN):
                if self._offered:
                    self._run()
            self.search.count_run()
        except OracleDown as down:
            self._oracle_is_down = not down.is_back
            self._left_out[self._name(down.command)] = "crashed or hung the oracle"

    def _run(self) -> None:
        comparison = self._comparison
        story = [each for each in self._writer.story(self._offered) if self._admits(each.command)]
        commands = [each.command for each in story]
        skip = int(self.random.random() < 0.3 and self._has_resp3)
        commands[:0] = [RESP3] * skip
        answers = [comparison.ask(commands)]
        for drawn, reply in zip(story, answers[0][skip:], strict=False):
            assert not isinstance(reply, Broken)
            self._writer.learn(drawn, reply)
        actual = replies_of(self.target, commands)
        if self._finds_lacking(commands, actual, answers[0]):
            return None
        if crash := comparison.crash_in(commands, actual):
            return self._investigate(crash, commands)
        results = comparison.judge(commands, actual, answers)
        for at, found in results:
            self._count(commands[at], answers[0][at])
            if found is not None and not self.search.has_found_enough():
                self._investigate(found, commands)
        return None

    @property
    def _has_resp3(self) -> bool:
        command_set = self.search.command_set
        is_steady = not self.target.hangs_up_after_errors
        has_option = "resp3" not in command_set.lacking("HELLO")
        return is_steady and command_set.has("HELLO") and has_option

    def _name(self, command: Words) -> str:
        spec = spec_for(command, self._comparison.specs)
        return spec.name if spec else name_of(command)

    def _admits(self, command: Words) -> bool:
        name, reason = self._name(command), self._comparison.refusal(command)
        if reason is None:
            self._admitted.add(name)
        elif name not in GROUP_OF:
            self._refusals[name] = reason
        return reason is None and self.target.can_send(name)

    def _finds_lacking(self, commands: list[Words], actual: Replies, answers: Replies) -> bool:
        """Whether the target has turned out to lack one, so that the rest means nothing."""
        lacking = set()
        for command, reply, answer in zip(commands, actual, answers, strict=False):
            name = self._name(command)
            if command == RESP3 or name in GROUP_OF or self.search.tally.succeeded[name]:
                continue
            if isinstance(reply, Broken):
                if self.target.is_alive() and self.target.ask(NO_SUCH_COMMAND) is reply.how:
                    lacking.add(name)
            elif _says_lacking(reply) and not _says_lacking(answer):
                lacking.add(name)
                if isinstance(reply, Error) and reply.code == "NOPERM":
                    self.target.denied.add(name)
        self.target.unsupported |= lacking
        self._left_out |= dict.fromkeys(sorted(lacking), "is lacking on the target")
        return bool(lacking)

    def _count(self, command: Words, answer: object) -> None:
        tally, name = self.search.tally, self._name(command)
        tally.sent[name] += 1
        tally.succeeded[name] += not isinstance(answer, Error)
        tally.unsent_options.get(name, set()).difference_update(map(bytes.upper, command))

    def _investigate(self, candidate: Difference, story: list[Words]) -> None:
        name = self._name(candidate.culprit)
        kind = (name, candidate.mismatch)
        if self._to_let_pass[kind] > 0:
            self._to_let_pass[kind] -= 1
            return
        began_s, triage = time.monotonic(), self.search.triage
        self._old_news[kind] += 1
        self._to_let_pass[kind] = min(2 ** (self._old_news[kind] - 1) - 1, _MOST_LET_PASS)
        if candidate.mismatch == CRASH or candidate.is_silence:
            self._left_out[name] = "crashed or hung the target"
        if triage.casebook.covering(candidate) is not None:
            return
        confirmed = self._comparison.investigate(candidate, story)
        if confirmed is None:
            if isinstance(candidate.actual, Broken):
                self._left_out.pop(name, None)
                triage.unconfirmed.append(candidate)
            else:
                self._unsteady.add(name)
            return
        found, answers = confirmed
        is_new = triage.casebook.covering(found) is None
        self.report(found, _settings(found, answers, self._comparison.specs))
        if is_new:
            self.search.budget.refund(time.monotonic() - began_s)

    @classmethod
    def replay(
        cls, steps: Sequence[Step], settings: CheckSettings, reproducer: Reproducer
    ) -> Difference | None:
        """With no oracle, the last step is held against the answers that were stored."""
        target, commands = reproducer.target, [step.command for step in steps]
        stored = msgspec.convert(settings, _Stored)
        comparison = Comparison(reproducer, target.oracle) if target.oracle else None
        specs = {} if comparison else read_specs(target)
        for number, step in enumerate(steps, 1):
            command = step.command
            reason = (
                comparison.refusal(command)
                if comparison
                else spec_refusal(command, [target], [specs])
            )
            if reason is not None:
                raise refused(number, step, reason)
        try:
            found = (
                comparison.confirmed(commands)
                if comparison
                else _against_stored(commands, stored, reproducer)
            )
        except OracleDown:
            raise NotJudged from None
        if (
            found is not None
            and stored.blames_write
            and len(commands) > 1
            and found.mismatch != CRASH
        ):
            return Comparison.blaming(found, commands[-2])
        return found


def _says_lacking(reply: object) -> bool:
    return isinstance(reply, Error) and bool(LACKS_COMMAND.search(reply.message))


def _settings(found: Difference, answers: Sequence[Replies], specs: Specs) -> CheckSettings:
    commands = [step.command for step in found.steps]
    last = (each[len(commands) - 1] for each in answers)
    encoded = (encode_reply(r, found.protocol) for r in last if not isinstance(r, Broken))
    spec = spec_for(commands[-1], specs)
    stored = _Stored(
        [each.decode("latin-1") for each in dict.fromkeys(encoded)][:_MOST_STORED],
        sorted(mark for mark in (spec.marks if spec else ()) if mark.startswith("nondet")),
        found.mismatch == WRONG_DATA,
    )
    return msgspec.structs.asdict(stored)


def _against_stored(
    commands: list[Words], stored: _Stored, reproducer: Reproducer
) -> Difference | None:
    target, name = reproducer.target, commands[-1][0].upper().decode("latin-1")
    specs = {name: CommandSpec(name, "", "", frozenset(stored.marks), (), (0, 0, 0), [])}
    for _ in range(_REPLAYS):
        actual = replies_of(target, commands)
        if isinstance(actual[-1], Broken) and not target.is_alive():
            return reproducer.crashed([Step(0, each) for each in commands[: len(actual)]])
        if len(actual) < len(commands):
            raise NotJudged
        answers = [[*actual[:-1], last] for last in _parsed(stored.answers)]
        results = dict(judgements(commands, actual, answers, specs))
        if len(commands) - 1 not in results:
            raise NotJudged
        if found := results[len(commands) - 1]:
            return found
    return None


def _parsed(answers: list[str]) -> Iterator[Reply]:
    for answer in answers:
        parser = ReplyParser()
        parser.feed(answer.encode("latin-1"))
        try:
            reply = parser.next()
        except ProtocolError:
            reply = INCOMPLETE
        if reply is INCOMPLETE:
            raise UsageError("the story's stored answer is not RESP")
        yield reply
