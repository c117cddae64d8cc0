"""Searches the oracle for where it departs from the model: there the target must depart too."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial

import msgspec

from redquake_conformance.checks.check import Check, Search
from redquake_conformance.checks.sequences import Sequences
from redquake_conformance.execute.session import Session
from redquake_conformance.generate.command_set import CommandSet
from redquake_conformance.oracle.compare import WRONG_VALUE
from redquake_conformance.oracle.difference import CRASH, Difference, NotJudged
from redquake_conformance.oracle.lockstep.run import ReadBack
from redquake_conformance.replies import as_sent, describe
from redquake_conformance.setup.probing import Prober
from redquake_conformance.story.steps import Step
from redquake_conformance.tally import Tally
from redquake_conformance.target.target import Target
from redquake_conformance.triage.acceptance import Acceptance
from redquake_conformance.triage.arbiter import check_sendable, same_step, turned_round
from redquake_conformance.triage.causes import Case
from redquake_conformance.triage.reproducer import PATIENT, Reproducer, TargetDown, Trial
from redquake_conformance.triage.traits import answer_of
from redquake_conformance.triage.triage import Triage
from redquake_core.conformance import CheckSettings


class OracleSequences(Check):
    name = "oracle"
    weight = 7.0
    needs = "--against"

    def __init__(self, search: Search) -> None:
        super().__init__(search)
        self._seen: set[Case] = set()
        self._tally = Tally()  # of what the oracle is sent
        self._is_down = False
        self._is_out_of_time = False
        self._target_down: TargetDown | None = None

    @classmethod
    def is_for(cls, target: Target) -> bool:
        return target.oracle is not None

    @property
    def compared(self) -> int:
        return self._tally.compared

    @cached_property
    def _sequences(self) -> Sequences:
        search, oracle = self.search, self.target.oracle
        assert oracle is not None
        groups = search.command_set.groups
        triage = Triage(Reproducer(oracle), search.budget, 0.0, groups)
        Prober(oracle, lambda steps: triage.consider(triage.reproducer.crashed(steps))).probe()
        Acceptance([]).retry(triage, {})  # we do not ask a target to copy a known bug
        oracle.unsupported |= self.target.unsupported
        return Sequences(
            Search(
                oracle,
                CommandSet(oracle, groups),
                triage,
                search.budget,
                search.seed + 1,
                partial(self._has_found_enough, triage),
                lambda share, note: None,
                self._tally,
            )
        )

    @property
    def has_work(self) -> bool:
        return self.target.oracle is not None and not (self._is_down or self._is_out_of_time)

    @property
    def doubt(self) -> str | None:
        return "the oracle went down" if self._is_down else None

    @property
    def notes(self) -> list[str]:
        text = "The oracle departs from our model in more places than there was time to shrink."
        return [text] if self._is_out_of_time else []

    def take_turn(self) -> None:
        try:
            sequences = self._sequences
            if sequences.has_work:
                sequences.take_turn()
                sequences.search.has_found_enough()
            self._is_out_of_time = not sequences.search.triage.has_time
        except TargetDown:
            self._is_down = True
        if self._target_down is not None:
            raise self._target_down

    def _has_found_enough(self, triage: Triage) -> bool:
        """The oracle's search asks this after each run, so here its new cases go to the target."""
        for case in triage.casebook.cases:
            if case not in self._seen and not case.is_known and case.answer is not None:
                self._seen.add(case)
                try:
                    found = _unless_copied(case.difference, self.search.triage.reproducer)
                except NotJudged:
                    continue
                except TargetDown as down:
                    self._target_down = down
                    return True
                if found is not None:
                    self.report(found, found.settings)
        return self._target_down is not None or self.search.has_found_enough()

    @classmethod
    def replay(
        cls, steps: Sequence[Step], settings: CheckSettings, reproducer: Reproducer
    ) -> Difference | None:
        oracle = reproducer.target.oracle
        if oracle is None:
            return _against_stored(steps, msgspec.convert(settings, _Stored), reproducer)
        check_sendable(steps, oracle)
        try:
            own = Reproducer(oracle).run(steps, Trial(ReadBack.NONE, PATIENT))
        except TargetDown:
            raise NotJudged from None
        if own:
            return _unless_copied(own[-1], reproducer)
        return next(iter(reproducer.run(steps, Trial(ReadBack.NONE, PATIENT))), None)


class _Stored(msgspec.Struct):
    answer: str  # the oracle's to the last step, as a finding shows it
    is_ordered: bool = False

    @classmethod
    def of(cls, found: Difference) -> "_Stored":
        is_ordered = type(found.expected) is list and all(
            type(each) is bytes for each in found.expected
        )
        return cls(_answer(found, is_ordered), is_ordered)

    def matches(self, found: Difference) -> bool:
        return _answer(found, self.is_ordered) == self.answer


def _answer(found: Difference, is_ordered: bool) -> str:
    if is_ordered and isinstance(found.actual, list):
        return describe(found.actual, found.prefix)
    return answer_of(found)


def _unless_copied(found: Difference, reproducer: Reproducer) -> Difference | None:
    """`found` is how the oracle departs from the model."""
    check_sendable([*found.steps, *found.read], reproducer.target)
    own = same_step(found, Reproducer(reproducer.target))
    if own is not None and own.mismatch == CRASH:
        return own
    stored = _Stored.of(found)
    found = replace(found, settings=msgspec.structs.asdict(stored))
    if own is not None:
        return None if stored.matches(own) else turned_round(found, own.actual)
    if isinstance(found.expected, str):
        raise NotJudged
    return turned_round(found, as_sent(found.expected, found.protocol))


def _against_stored(
    steps: Sequence[Step], stored: _Stored, reproducer: Reproducer
) -> Difference | None:
    with closing(Session(reproducer.target)) as session:
        exchanges = session.run(steps)
    if len(exchanges) < len(steps):
        raise NotJudged
    step, reply = steps[-1], exchanges[-1].reply
    found = Difference(WRONG_VALUE, step.command, stored.answer, reply, step.client)
    found.steps, found.prefix = steps, session.prefix
    return None if stored.matches(found) else found
