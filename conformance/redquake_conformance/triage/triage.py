"""Turns differences into cases, and adapts the search so that it goes on past each one."""

import time
from collections import Counter
from collections.abc import Collection, Hashable
from dataclasses import replace

from redquake_conformance.generate.pools.scripts import CANARY
from redquake_conformance.oracle.compare import Mismatch
from redquake_conformance.oracle.difference import CRASH, HANGS_UP_AFTER_ERROR, Difference
from redquake_conformance.oracle.lockstep.run import ReadBack
from redquake_conformance.story.steps import Step, name_of
from redquake_conformance.triage.causes import Case, Casebook, Cause
from redquake_conformance.triage.investigation import Investigator
from redquake_conformance.triage.reproducer import PATIENT, Reproducer, Trial
from redquake_conformance.triage.simplifying import related
from redquake_conformance.triage.traits import Traits
from redquake_conformance.triage.variations import steady_answer, traits_of_its_bug
from redquake_core.budget import Budget
from redquake_reference.engine import find_command

_BREAKS_SCRIPTS = Mismatch("state", "breaks every later script")
_SCRIPT_RUNNERS = ("EVAL", "EVAL_RO", "EVALSHA", "EVALSHA_RO")
_COSTLY_REPEATS = 3
_KNOWN_COSTLY_REPEATS = 12
_WRONG_READS = 12
OVERTIME_SECONDS = 10.0  # for what the last run showed, when all other time is spent


class Triage:
    def __init__(
        self, reproducer: Reproducer, budget: Budget, free_s: float, groups: Collection[str]
    ) -> None:
        self.casebook = Casebook()
        self.unconfirmed: list[Difference] = []
        self.unshrunk: list[Difference] = []  # each may be a case that we have, or a second bug
        self.reproducer = reproducer
        self._target = reproducer.target
        self._budget = budget
        self._free_s = free_s  # of shrinking; any more comes out of the budget
        self._overtime_s = OVERTIME_SECONDS
        self._groups = groups
        # Each time a kind of difference proves to be old news, we let more of them pass.
        self._old_news: Counter[Hashable] = Counter()
        self._to_let_pass: Counter[Hashable] = Counter()
        self._costly: Counter[str] = Counter()

    def consider(self, candidate: Difference) -> None:
        if self._is_broken_for_good(candidate):
            return
        seeming = Cause.of(replace(candidate, culprit=candidate.blamed))
        case = self.casebook.resembling(candidate)
        if case is not None and case.server_bug:
            case.has_recurred = True
            return
        if case is not None and candidate.aspect is not None and candidate.aspect.dispensable:
            self._read_around(candidate.aspect.name)
        if case is not None and case.cause == seeming.family:
            case.commands.add(seeming.command)
            return
        near = (
            replace(candidate, steps=related(candidate.steps, [candidate.culprit]))
            if case
            else candidate
        )
        is_costly = candidate.mismatch == CRASH or candidate.is_silence
        # In a pipeline we cannot tell which keys it had, and that may be all that makes it new.
        is_vague = candidate.mismatch == CRASH and candidate.had_keys is None
        is_vague = is_vague and case is not None and case.is_known and bool(case.traits.keys)
        if case and is_costly and not is_vague and self._is_old(near):
            self._steer_around(case.cause, case.is_known)
            return
        # Candidates that differ in anything that tells bugs apart are let pass separately.
        situation = (Traits.of(candidate), case and self._is_old(near))
        kind = (seeming.command, seeming.mismatch, case and case.cause, situation)
        if self._to_let_pass[kind] > 0 and candidate.mismatch != CRASH:
            self._to_let_pass[kind] -= 1
            return
        is_overtime = self._free_s <= 0 and self._budget.spent
        if is_overtime and self._overtime_s <= 0:
            if not self._is_old(near) and self.is_asked_for(candidate):
                self.unshrunk.append(candidate)
            return
        began_s = time.monotonic()
        is_new = self._investigate(candidate)
        if is_overtime:
            self._overtime_s -= time.monotonic() - began_s
        if is_new or (case and case.is_known):  # ruling out a second bug is shrinking too
            free_s = min(time.monotonic() - began_s, self._free_s)
            self._free_s -= free_s
            self._budget.refund(free_s)
        if not is_new:
            if is_costly and self.casebook.cases:
                self._steer_around(seeming, is_known=case is not None and case.is_known)
            self._old_news[kind] += 1
            self._to_let_pass[kind] = (4 if case else 2) ** self._old_news[kind] - 2

    def _investigate(self, candidate: Difference) -> bool:
        """Whether it led to a new cause."""
        investigator = Investigator(self.reproducer, self._is_old, self.casebook.became_another_bug)
        found = investigator.investigate(candidate)
        if found is None and candidate.mismatch == CRASH and not candidate.is_silence:
            # A process that has ended needs no second witness, but one that only stalled does.
            return self.record(candidate, shrunk=False)
        if found is None:
            self.unconfirmed.append(candidate)
            return False
        if self._is_old(found) or self.reproducer.another_profile_allows(found):
            return False
        if investigator.ran_out_of_time and self.casebook.resembling(found):
            self.unshrunk.append(found)  # only a shortest story shows that it needs more
            return False
        return self.record(found)

    def _is_old(self, found: Difference) -> bool:
        return self.casebook.covering(found) is not None

    def record(self, found: Difference, *, shrunk: bool = True) -> bool:
        """Whether it is a new case."""
        old = self.casebook.covering(found) if shrunk else self.casebook.resembling(found)
        if old is not None or not self.is_asked_for(found):
            if old is not None and old.is_known and not shrunk:
                self.unshrunk.append(found)
            self._adapt_to(found, is_known=old is not None and old.is_known)
            return False
        self.keep(self.case_of(found, shrunk=shrunk))
        return True

    def case_of(self, found: Difference, *, shrunk: bool = True) -> Case:
        cause = Cause.of(found)
        case = Case(cause, found, {cause.command}, shrunk=shrunk)
        if shrunk and found.mismatch != _BREAKS_SCRIPTS:
            case.traits = traits_of_its_bug(found, self.reproducer)
            case.answer = steady_answer(found, self.reproducer)
        return case

    def keep(self, case: Case) -> None:
        self._adapt_to(case.difference, case.is_known)
        before = self.casebook.cases
        self.casebook.add(case)
        if case.is_known:  # it takes the place of an unshrunk crash that only resembles it
            kept = self.casebook.cases
            self.unshrunk += [c.difference for c in before if not c.shrunk and c not in kept]

    def _adapt_to(self, found: Difference, is_known: bool) -> None:
        if found.mismatch == HANGS_UP_AFTER_ERROR:
            self._target.hangs_up_after_errors = True
        if found.mismatch == CRASH or found.is_silence:
            self._steer_around(Cause.of(found), is_known)

    def is_asked_for(self, found: Difference) -> bool:
        """Commands of other groups are sent too, to make keys and to read them."""
        entries = filter(None, (find_command(step.command) for step in found.steps))
        return found.mismatch == CRASH or any(entry.group in self._groups for entry in entries)

    def _steer_around(self, cause: Cause, is_known: bool) -> None:
        """A crash or a timeout costs too much to meet again and again.

        A known one does not fail the run, so a second bug of its command gets more chances.
        """
        name, repeats = cause.command, _KNOWN_COSTLY_REPEATS if is_known else _COSTLY_REPEATS
        self._costly[name] += 1
        if self._costly[name] == repeats and cause.options:
            self._target.avoided_options.setdefault(name, set()).update(cause.options)
        elif self._costly[name] >= repeats:
            self._target.left_out[name] = "they crashed or hung too often"

    def _read_around(self, aspect: str) -> None:
        """What is always wrong would end every run that gets as far as that type of key."""
        self._costly[aspect] += 1
        if self._costly[aspect] >= _WRONG_READS:
            self._target.unreadable_aspects.add(aspect)

    def _is_broken_for_good(self, candidate: Difference) -> bool:
        """If a script has spoilt the server, shrinking would blame whichever script came next."""
        if (
            name_of(candidate.culprit) not in _SCRIPT_RUNNERS
            or candidate.mismatch.severity != "error"
        ):
            return False
        canary = [Step(0, CANARY)]
        if not self._target.runs_canary or not any(
            found.mismatch.severity == "error"
            for found in self.reproducer.play(canary, Trial(ReadBack.NONE, PATIENT))
        ):
            return False
        scripts = [step for step in candidate.steps if name_of(step.command) in _SCRIPT_RUNNERS]
        if candidate.culprit == CANARY and len(scripts) > 1:
            culprit = scripts[-2].command
            steps = [Step(0, culprit), *canary]
            self.record(
                replace(candidate, mismatch=_BREAKS_SCRIPTS, culprit=culprit, steps=steps, client=0)
            )
        if self._target.process is not None:
            self._target.restart()
        else:
            self._target.left_out |= dict.fromkeys(_SCRIPT_RUNNERS, "a script broke all later ones")
        return True
