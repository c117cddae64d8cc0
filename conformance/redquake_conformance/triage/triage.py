"""Turns differences into cases, and adapts the search so that it goes on past each one."""

import math
import time
from collections import Counter
from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from redquake_conformance.generate.pools.scripts import CANARY
from redquake_conformance.oracle.compare import SEVERITIES, Mismatch
from redquake_conformance.oracle.difference import CRASH, HANGS_UP_AFTER_ERROR, Difference
from redquake_conformance.oracle.lockstep.run import ReadBack
from redquake_conformance.setup.probing import INLINE
from redquake_conformance.story.steps import SPLIT, Step, name_of
from redquake_conformance.triage.attribution import WRONG_INLINE, WRONG_SPLIT
from redquake_conformance.triage.causes import COMMANDS_IN_A_FAMILY, Case, Casebook, Cause
from redquake_conformance.triage.families import commands_that_share
from redquake_conformance.triage.investigation import Investigator
from redquake_conformance.triage.replaying import as_replayed
from redquake_conformance.triage.reproducer import PATIENT, Reproducer, Trial
from redquake_conformance.triage.siblings import siblings_that_share
from redquake_conformance.triage.simplifying import related
from redquake_conformance.triage.traits import Traits
from redquake_conformance.triage.variations import steady_answer, traits_of_its_bug
from redquake_core.budget import Budget
from redquake_reference.engine import find_command

_BREAKS_SCRIPTS = Mismatch("state", "breaks every later script")
_SCRIPT_RUNNERS = ("EVAL", "EVAL_RO", "EVALSHA", "EVALSHA_RO")
_TOO_COSTLY = "they crashed or hung too often"
_COSTLY_REPEATS = 3
_KNOWN_COSTLY_REPEATS = 12
_WRONG_READS = 12
_WAYS_OF_SENDING = {WRONG_INLINE: INLINE, WRONG_SPLIT: SPLIT}
_LEAST_SECONDS = 2.0  # for one investigation


class Triage:
    """While the search runs, it takes a third of the time at most. The rest waits for `finish`."""

    def __init__(
        self, reproducer: Reproducer, budget: Budget, last_s: float, groups: Collection[str]
    ) -> None:
        self.casebook = Casebook()
        self.unconfirmed: list[Difference] = []
        self.unshrunk: list[Difference] = []  # each may be a case that we have, or a second bug
        self.unreplayable: list[Difference] = []  # shrunk and confirmed, but no replay shows them
        self.reproducer = reproducer
        self._target = reproducer.target
        self._budget = budget
        # With a count of runs, the clock must not change what the search goes on to send.
        self._whole_share_s = budget.seconds / 2 if budget.runs is None else math.inf
        self._share_s = self._whole_share_s
        self._last_s = last_s  # for `finish`
        self._waiting: dict[Hashable, Difference] = {}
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
        if not self.has_time:
            if is_vague or not self._is_old(near):
                self._put_off(candidate)
            return
        seconds = self._share_s
        if self.casebook.cases:  # so that one slow story does not keep all others waiting
            seconds = min(seconds, max(self._whole_share_s / 4, _LEAST_SECONDS))
        with self.spending_time():
            is_new = self._investigate(candidate, seconds, may_pause=math.isfinite(seconds))
        if not is_new:
            if is_costly and self.casebook.cases:
                self._steer_around(seeming, is_known=case is not None and case.is_known)
            self._old_news[kind] += 1
            self._to_let_pass[kind] = (4 if case else 2) ** self._old_news[kind] - 2

    @property
    def has_time(self) -> bool:
        return self._share_s > 0

    @contextmanager
    def spending_time(self) -> Iterator[None]:
        """The time comes out of its share, and not out of the search's."""
        began_s = time.monotonic()
        yield
        spent_s = time.monotonic() - began_s
        self._share_s -= spent_s
        self._budget.refund(spent_s)

    def _put_off(self, candidate: Difference) -> None:
        """The shortest of each kind waits."""
        seeming = Cause.of(replace(candidate, culprit=candidate.blamed))
        kind = (seeming, Traits.of(candidate))
        other = self._waiting.setdefault(kind, candidate)
        if len(candidate.steps) < len(other.steps):
            self._waiting[kind] = candidate
        if other is not candidate and (candidate.mismatch == CRASH or candidate.is_silence):
            self._steer_around(seeming, is_known=False)

    def finish(self) -> None:
        """Investigates what was put off, the likeliest to be new first, and then the worst."""
        deadline_s = time.monotonic() + self._last_s
        while self._waiting:
            kind = min(self._waiting, key=lambda each: self._urgency(self._waiting[each]))
            candidate, left_s = self._waiting.pop(kind), deadline_s - time.monotonic()
            if self._is_old(candidate) and candidate.mismatch != CRASH:
                continue
            if left_s > 0:
                seconds = max(left_s / (len(self._waiting) + 1), min(left_s, _LEAST_SECONDS))
                self._investigate(candidate, seconds, may_pause=False)
            elif candidate.mismatch == CRASH and not candidate.is_silence:
                self._record_unshrunk(candidate)
            elif self.is_asked_for(candidate):
                self.unshrunk.append(candidate)

    def _urgency(self, candidate: Difference) -> tuple[bool, bool, int, int]:
        """A silence takes as long as ten others."""
        resembles = self.casebook.resembling(candidate) is not None
        severity = SEVERITIES.index(candidate.mismatch.severity)
        return resembles, candidate.is_silence, severity, len(candidate.steps)

    @property
    def doubt(self) -> str | None:
        """Why finding nothing is not a pass."""
        if self.unreplayable:
            return "a difference was seen several times, but not in a replay"
        return None

    @property
    def notes(self) -> list[str]:
        notes = [
            f"After the finding about {way}, no more were sent."
            for way in _WAYS_OF_SENDING.values()
            if way in self._target.left_out
        ]
        if self.unreplayable:
            causes = "; ".join(sorted({str(Cause.of(found)) for found in self.unreplayable}))
            notes.append(f"Seen several times, but not in a replay: {causes}.")
        if left := [*self.unshrunk, *self._waiting.values()]:
            names = ", ".join(sorted({found.command for found in left}))
            notes.append(f"Differences that were seen, and not shrunk, in: {names}.")
        return notes

    def _investigate(self, candidate: Difference, seconds: float, *, may_pause: bool) -> bool:
        """Whether it led to a new cause."""
        investigator = Investigator(
            self.reproducer, self._is_old, self.casebook.became_another_bug, seconds, may_pause
        )
        with self._allowing(candidate):
            found = investigator.investigate(candidate)
        if found is None and candidate.mismatch == CRASH and not candidate.is_silence:
            # A process that has ended needs no second witness, but one that only stalled does.
            return self._record_unshrunk(candidate)
        if found is None:
            self.unconfirmed.append(candidate)
            return False
        if self._is_old(found):
            return False
        if investigator.has_paused:
            self._put_off(found)
            return False
        if self.reproducer.another_profile_allows(found):
            return False
        if investigator.ran_out_of_time and self.casebook.resembling(found):
            self.unshrunk.append(found)  # only a shortest story shows that it needs more
            return False
        if found.mismatch == CRASH or found.is_silence:  # confirming them was a replay
            return self.record(found)
        with self._allowing(found):
            replayed = as_replayed(found, self.reproducer)
        if replayed is None:
            self.unreplayable.append(found)
            return False
        if replayed is not found and self.reproducer.another_profile_allows(replayed):
            replayed = found
        return self.record(replayed, is_shortest=not investigator.ran_out_of_time)

    @contextmanager
    def _allowing(self, found: Difference) -> Iterator[None]:
        """Its story may need a command that has been left out since it was sent."""
        left_out = self._target.left_out
        names = {name_of(step.command) for step in found.steps}
        lifted = {name: left_out.pop(name) for name in names if left_out.get(name) == _TOO_COSTLY}
        try:
            yield
        finally:
            left_out |= lifted

    def _record_unshrunk(self, crash: Difference) -> bool:
        """Unless its run has a command that we already report for a crash."""
        names = {name_of(step.command) for step in crash.steps}
        crashes = (case for case in self.casebook.cases if case.cause.mismatch == CRASH)
        if any(case.shrunk and not case.is_known and case.commands & names for case in crashes):
            self.unshrunk.append(crash)
            return False
        return self.record(crash, shrunk=False)

    def _is_old(self, found: Difference) -> bool:
        return self.casebook.covering(found) is not None

    def record(self, found: Difference, *, shrunk: bool = True, is_shortest: bool = True) -> bool:
        """Whether it is a new case."""
        old = self.casebook.covering(found) if shrunk else self.casebook.resembling(found)
        if old is not None or not self.is_asked_for(found):
            if old is not None and old.is_known and not shrunk:
                self.unshrunk.append(found)
            self._adapt_to(found, is_known=old is not None and old.is_known)
            return False
        self.keep(replace(self.case_of(found, shrunk=shrunk), is_shortest=is_shortest))
        return True

    def case_of(
        self, found: Difference, *, shrunk: bool = True, looks_for_siblings: bool = True
    ) -> Case:
        cause = Cause.of(found)
        case = Case(cause, found, {cause.command}, shrunk=shrunk)
        if shrunk and found.mismatch != _BREAKS_SCRIPTS:
            case.traits = traits_of_its_bug(found, self.reproducer)
            case.answer = steady_answer(found, self.reproducer)
            if looks_for_siblings:
                shared = siblings_that_share(case, self.reproducer)
                case.add_siblings(Cause.of(each) for each in shared if not self._is_old(each))
            kin = case.commands | commands_that_share(found, self.reproducer)
            is_wide = len(kin) >= COMMANDS_IN_A_FAMILY or found.mismatch in _WAYS_OF_SENDING
            if is_wide and cause.family:
                return Case(cause.family, found, kin, answer=case.answer)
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
        if way := _WAYS_OF_SENDING.get(found.mismatch):
            self._target.left_out[way] = "a finding is about them"
        elif found.mismatch == CRASH or found.is_silence:
            self._steer_around(Cause.of(found), is_known)

    def is_asked_for(self, found: Difference) -> bool:
        """Commands of other groups are sent too, to make keys and to read them."""
        entries = filter(None, (find_command(step.command) for step in found.steps))
        is_general = found.mismatch == CRASH or found.mismatch in _WAYS_OF_SENDING
        return is_general or any(entry.group in self._groups for entry in entries)

    def _steer_around(self, cause: Cause, is_known: bool) -> None:
        """A crash or a timeout costs too much to meet again and again.

        A known one does not fail the run, so a second bug of its command gets more chances.
        """
        name, repeats = cause.command, _KNOWN_COSTLY_REPEATS if is_known else _COSTLY_REPEATS
        self._costly[name] += 1
        if self._costly[name] == repeats and cause.options:
            self._target.avoided_options.setdefault(name, set()).update(cause.options)
        elif self._costly[name] >= repeats:
            self._target.left_out[name] = _TOO_COSTLY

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
            for found in self.reproducer.run(canary, Trial(ReadBack.NONE, PATIENT))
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
