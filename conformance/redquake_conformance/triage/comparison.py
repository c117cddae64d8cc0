"""Runs commands that the model lacks on the target and on a real oracle, and shrinks what differs.

Chance can make two servers differ, and one of them agree with itself a few times. So a difference
counts only if the target shows it in half of many runs, and the oracle in none of as many.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from redquake_conformance.execute.documented import Replies, replies_of
from redquake_conformance.oracle.answers import judgements
from redquake_conformance.oracle.compare import Mismatch
from redquake_conformance.oracle.difference import CRASH, Difference
from redquake_conformance.story.prefixing import OUR_NAME
from redquake_conformance.story.steps import Step, Words
from redquake_conformance.target.command_specs import read_specs, spec_for
from redquake_conformance.target.spec_safety import RESP3, spec_refusal
from redquake_conformance.target.target import Target
from redquake_conformance.triage.reproducer import Reproducer
from redquake_core.reducer import SHRINK_SECONDS, reduce
from redquake_worlds.external.connection import Broken

_ASKS = 4  # before a difference is looked into, and for each try at shrinking it
_RUNS_TO_CONFIRM = 32
_PAUSE_S = 0.02  # between the steps of one run, which shows replies that turn on the time
WRONG_DATA = Mismatch("state", "leaves the wrong value")
_PLAIN_WORDS = (b"a", b"1")


class OracleDown(Exception):
    def __init__(self, command: Words, *, is_back: bool) -> None:
        self.command = command
        self.is_back = is_back


class Comparison:
    def __init__(self, reproducer: Reproducer, oracle: Target) -> None:
        self._reproducer = reproducer
        self._target = reproducer.target
        self._oracle = oracle
        self.specs = read_specs(oracle)
        self._listings = [self.specs, read_specs(self._target)]
        self._answers: list[Replies] = []  # the oracle's, to the story that was last confirmed

    def refusal(self, command: Words) -> str | None:
        return spec_refusal(command, [self._target, self._oracle], self._listings)

    def ask(self, commands: Sequence[Words], pause_s: float = 0.0) -> Replies:
        """The oracle's replies. Raises OracleDown."""
        oracle = self._oracle
        replies = replies_of(oracle, commands, pause_s)
        if not (replies and isinstance(replies[-1], Broken)):
            return replies
        is_back = oracle.is_alive()
        if not is_back and oracle.process is not None:
            oracle.restart()
            is_back = True
        raise OracleDown(commands[len(replies) - 1], is_back=is_back)

    def crash_in(self, commands: Sequence[Words], actual: Replies) -> Difference | None:
        """Raises TargetDown unless the target can be started again."""
        if not (actual and isinstance(actual[-1], Broken)) or self._target.is_alive():
            return None
        return self._reproducer.crashed([Step(0, each) for each in commands[: len(actual)]])

    def judge(
        self, commands: Sequence[Words], actual: Replies, answers: list[Replies]
    ) -> list[tuple[int, Difference | None]]:
        """The oracle is asked again, and `answers` grows, while the target seems to differ."""
        while True:
            results = list(judgements(commands, actual, answers, self.specs))
            if not any(found for _, found in results) or len(answers) >= _ASKS:
                return results
            answers.append(self.ask(commands))

    def investigate(
        self, candidate: Difference, story: Sequence[Words]
    ) -> tuple[Difference, list[Replies]] | None:
        """The shortest story of it, and the oracle's answers to that. None if it came by chance."""
        commands = [step.command for step in candidate.steps]

        def still_shows(shorter: list[Words]) -> bool:
            found = None if any(map(self.refusal, shorter)) else self._at_end(shorter)
            is_alike = found is not None and found.mismatch == candidate.mismatch
            return is_alike and shorter[-1][0] == commands[-1][0]

        if not all(still_shows(commands) for _ in range(1 if candidate.is_silence else _ASKS)):
            if candidate.mismatch != CRASH or candidate.is_silence:
                return None
            return candidate, [self.ask(commands)]  # a process that ended needs no second witness
        shortest = reduce(commands, still_shows, simpler=_simpler, seconds=SHRINK_SECONDS)
        found = self.confirmed(shortest) or self.confirmed(commands)
        if found is None:
            return None
        answers = self._answers
        self._target.memory.check()  # an evicted key would explain it
        self._oracle.memory.check()
        return self._with_culprit(found, story), answers

    def confirmed(self, commands: Sequence[Words]) -> Difference | None:
        """A difference at the last step that neither chance nor timing explains."""
        answers = self._answers = [self.ask(commands, _PAUSE_S)]
        runs: list[Replies] = []
        misses = 0
        for _ in range(_RUNS_TO_CONFIRM):
            answers.append(self.ask(commands))
            runs.append(replies_of(self._target, commands))
            if crash := self.crash_in(commands, runs[-1]):
                return crash
            found = self._last(commands, runs[-1], answers)
            if found and found.is_silence:  # each try takes the whole timeout
                return found
            misses += found is None
            if 2 * misses > _RUNS_TO_CONFIRM:
                return None
        shown = list(filter(None, (self._last(commands, each, answers) for each in runs)))
        return shown[0] if 2 * len(shown) >= len(runs) else None

    @staticmethod
    def blaming(found: Difference, write: Words) -> Difference:
        return replace(found, culprit=write, mismatch=WRONG_DATA)

    def _at_end(self, commands: Sequence[Words]) -> Difference | None:
        answers, actual = [self.ask(commands)], replies_of(self._target, commands)
        crash = self.crash_in(commands, actual)
        if crash is not None:
            return crash if len(actual) == len(commands) else None
        return dict(self.judge(commands, actual, answers)).get(len(commands) - 1)

    def _last(
        self, commands: Sequence[Words], actual: Replies, answers: list[Replies]
    ) -> Difference | None:
        return dict(judgements(commands, actual, answers, self.specs)).get(len(commands) - 1)

    def _with_culprit(self, found: Difference, story: Sequence[Words]) -> Difference:
        """The last write is to blame if it also makes another kind of read go wrong."""
        *before, last = (step.command for step in found.steps)
        if isinstance(found.actual, Broken) or not before or not self._writes(before[-1]):
            return found
        keys = [word for word in last if OUR_NAME.match(word)][:1]
        reads = {
            (each[0], *keys, *words): None
            for each in story
            for words in (each[2:], before[-1][2:3])
            if each[0] not in (last[0], RESP3[0]) and not self._writes(each)
        }
        for read in (each for each in reads if not self.refusal(each)):
            is_spoilt = self._at_end([*before, read]) and self._at_end([*before, read])
            if is_spoilt and not self._at_end([*before[:-1], read]):
                return self.blaming(found, before[-1]) if self.confirmed([*before, read]) else found
        return found

    def _writes(self, command: Words) -> bool:
        spec = spec_for(command, self.specs)
        return command != RESP3 and (spec is None or spec.may_write)


def _simpler(command: Words) -> Iterator[list[Words]]:
    if command == RESP3:
        return
    for width in (2, 1):
        for at in reversed(range(2, len(command) - width + 1)):
            yield [(*command[:at], *command[at + width :])]
    for at, word in enumerate(command[1:], 1):
        if word not in _PLAIN_WORDS and not OUR_NAME.match(word) and not word.isupper():
            yield from ([(*command[:at], each, *command[at + 1 :])] for each in _PLAIN_WORDS)
