"""Clients that really run at once: short bursts, each of which some order must explain."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import cached_property

from redquake_conformance.checks.check import Check, Search
from redquake_conformance.execute.bursts import History
from redquake_conformance.generate.rounds import Rounds
from redquake_conformance.oracle.difference import Difference, NotJudged
from redquake_conformance.setup.placement import Placement, placement_of
from redquake_conformance.story.rounds import MAX_BURST_STEPS, Round
from redquake_conformance.story.steps import Step, Words, name_of
from redquake_conformance.triage.causes import Cause
from redquake_conformance.triage.race_blame import NOT_ATOMIC, RACES_WITH, Failure
from redquake_conformance.triage.races import NotARace, Races
from redquake_conformance.triage.reproducer import Reproducer, TargetDown
from redquake_core.conformance import CheckSettings
from redquake_core.errors import UsageError
from redquake_core.reducer import SHRINK_SECONDS
from redquake_reference.wire import Error

_ROUNDS_IN_A_TURN = 40  # where the budget is a count
_ROUNDS_IN_A_RUN = 8
_SECOND_TRY_EVERY = 3  # rounds, where there is a barrier, as the first try shows most races
_TOO_MANY_IN_SEQUENCE = 4
_TOO_MANY_UNCONFIRMED = 2


class Concurrency(Check):
    name = "concurrency"
    weight = 54.0

    def __init__(self, search: Search) -> None:
        super().__init__(search)
        self._rounds = Rounds(search.command_set, self.random)
        self._drawn = self._judged = self._not_judged = 0
        self._free_s = SHRINK_SECONDS  # of shrinking; any more comes out of the budget
        self._unconfirmed: list[str] = []
        self._passed: Counter[str] = Counter()
        self._in_sequence: Counter[str] = Counter()  # the failures that were no races
        self._left_out: set[str] = set()
        self._blamed: list[Cause] = []
        self._pairs: list[set[str]] = []

    @cached_property
    def _placement(self) -> Placement:
        return placement_of(self.target)

    @property
    def compared(self) -> int:
        """Commands that overlapped no other have tested no race."""
        return self.search.tally.concurrent_operations

    @property
    def has_work(self) -> bool:
        return any(syntax.name not in self._left_out for syntax in self._rounds.syntaxes)

    @property
    def notes(self) -> list[str]:
        if not self._judged + self._not_judged:
            return []
        notes = [
            f"Commands that ran at once: {self.search.tally.concurrent_operations:,}, in "
            f"{self._judged:,} rounds. Rounds not judged: {self._not_judged:,}."
        ]
        if not self._placement.keeps_keys_together:
            notes.append("Each round had one key, as the target's keys may be on several shards.")
        elif self._placement.may_split:
            notes.append("MSET, DEL and the like raced on one key only, as a proxy may split them.")
        if not self._placement.has_barrier:
            notes.append("Commands overlapped less, as no push woke two clients from a BLPOP.")
        if self._left_out:
            names = ", ".join(sorted(self._left_out))
            notes.append(f"Left out of rounds, as they differ even one at a time: {names}.")
        if self._unconfirmed:
            rounds = "; ".join(dict.fromkeys(self._unconfirmed))
            notes.append(f"Rounds that no order explains, too rare to shrink: {rounds}.")
        return notes

    @property
    def doubt(self) -> str | None:
        if len(self._unconfirmed) >= _TOO_MANY_UNCONFIRMED:
            return "several races were seen that did not show again"
        return None

    def take_turn(self) -> None:
        self._learn_from_cases()
        reproducer = self.search.triage.reproducer
        with closing(Races(reproducer, self._placement, self._left_out)) as races:
            for _ in self.search.turn(_ROUNDS_IN_A_TURN):
                self._try_a_round(races)
                self._drawn += 1
                if self._drawn % _ROUNDS_IN_A_RUN == 0:
                    self.search.count_run()

    def _try_a_round(self, races: Races) -> None:
        round_ = self._rounds.draw(self._allows, 3 if self._placement.keeps_keys_together else 1)
        if round_ is None or not self._placement.promises(round_):
            return
        names = {name_of(step.command) for operation in round_.burst for step in operation}
        if any(pair <= names for pair in self._pairs):
            return
        is_tried_once = self._placement.has_barrier and self._drawn % _SECOND_TRY_EVERY > 0
        try:
            for attempt in range(1 if is_tried_once else 2):
                outcome = races.run(round_, self.search.patience.reply_s, attempt)
                if isinstance(outcome, Failure):
                    self._examine(races, round_, outcome)
                    return
                self._count(outcome)
        except NotJudged:
            self._not_judged += 1
        except TargetDown as down:
            down.difference.check = self.name  # its steps are a round
            raise

    def _examine(self, races: Races, round_: Round, failure: Failure) -> None:
        began_s = time.monotonic()
        try:
            found = races.examine(round_, failure)
        except NotARace as sequential:
            return self._set_aside(sequential.failure)
        if found is not None:
            self._count(failure.history)
            self.report(found)
            self._learn_from_cases()
            free_s = min(time.monotonic() - began_s, self._free_s)
            self._free_s -= free_s
            self.search.budget.refund(free_s)
        elif failure.crash:
            failure.crash.check = self.name
            self.search.triage.record(failure.crash, shrunk=False)
        elif failure.mismatch == NOT_ATOMIC:  # a stalled machine can explain a silence
            names = dict.fromkeys(name_of(each[-1].command) for each in round_.burst)
            self._unconfirmed.append(", ".join(names))
        return None

    def _set_aside(self, failure: Failure) -> None:
        """It is for the other checks to report. Here, it must not take all the time."""
        self._not_judged += 1
        name = name_of(failure.call.commands[-1])
        self._in_sequence[name] += 1 if failure.mismatch == NOT_ATOMIC else 2
        is_usual = self._in_sequence[name] > self._passed[name] or failure.mismatch != NOT_ATOMIC
        if self._in_sequence[name] >= _TOO_MANY_IN_SEQUENCE and is_usual:
            self._left_out.add(name)
        if failure.crash:
            history = failure.history
            calls = (*history.setup, *history.burst, *history.read_back)
            failure.crash.steps = [Step(s.client, s.command) for c in calls for s in c.steps]
            self.consider(failure.crash)

    def _learn_from_cases(self) -> None:
        """A race that we have, or that the user knows, would show in round after round."""
        cases = self.search.triage.casebook.cases
        self._blamed, self._pairs = [], []
        for cause in (case.cause for case in cases if case.difference.check == self.name):
            if cause.mismatch.detail.startswith(RACES_WITH):
                others = cause.mismatch.detail.removeprefix(RACES_WITH).split(" and ")
                self._pairs.append({cause.command, *others})
            else:
                self._blamed.append(cause)
        often = Counter(name for pair in self._pairs for name in pair)
        self._blamed += [Cause(name, (), NOT_ATOMIC) for name, count in often.items() if count > 1]

    def _allows(self, command: Words) -> bool:
        name = name_of(command)
        is_blamed = any(
            cause.command == name and all(option.encode() in command for option in cause.options)
            for cause in self._blamed
        )
        return not is_blamed and name not in self._left_out and self._placement.is_atomic(command)

    def _count(self, history: History) -> None:
        tally = self.search.tally
        self._judged += 1
        tally.read_backs += len(history.read_back)
        self._passed.update(name_of(call.commands[0]) for call in history.read_back)
        for call in history.burst:
            overlaps = any(
                other.client != call.client
                and max(call.sent_ns, other.sent_ns) < min(call.replied_ns, other.replied_ns)
                for other in history.burst
            )
            tally.concurrent_operations += overlaps * len(call.replies)
            outcomes = list(call.replies)
            if outcomes[2:]:  # what counts of a queued command is its part of EXEC's reply
                parts = outcomes[-1] if isinstance(outcomes[-1], list) else []
                outcomes[1:] = [*parts, outcomes[-1]] if parts else []
            for step, reply in zip(call.steps, outcomes, strict=False):
                name = name_of(step.command)
                self._passed[name] += 1
                tally.sent[name] += 1
                tally.succeeded[name] += not isinstance(reply, Error)
                if unsent := tally.unsent_options.get(name):
                    unsent.difference_update(step.command[1:])

    @classmethod
    def replay(
        cls, steps: Sequence[Step], settings: CheckSettings, reproducer: Reproducer
    ) -> Difference | None:
        if (round_ := Round.of(steps)) is None:
            raise UsageError(
                f"a story of {cls.name} must end in at most {MAX_BURST_STEPS} pipelined steps on "
                "data, from two or more clients other than 0, with each MULTI closed"
            )
        placement = placement_of(reproducer.target)
        if placement.promises(round_):
            with closing(Races(reproducer, placement)) as races, suppress(NotARace):
                return races.confirm(round_, None, 1)
        raise NotJudged
