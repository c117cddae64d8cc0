"""From a difference in a long run to its shortest story: locate, shrink, confirm."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from redquake_conformance.oracle.compare import WRONG_VALUE
from redquake_conformance.oracle.difference import CRASH, HANGS_UP_AFTER_ERROR, Difference
from redquake_conformance.oracle.engine.blame import SHARES
from redquake_conformance.oracle.lockstep.run import ReadBack
from redquake_conformance.story.steps import Step, may_block
from redquake_conformance.triage.attribution import (
    BREAKS_THE_NEXT,
    BYSTANDERS,
    IN_SENDING,
    may_be_a_victim,
)
from redquake_conformance.triage.leftovers import with_its_source
from redquake_conformance.triage.reproducer import PATIENT, TRIES_ON_NEW_KEYS, Reproducer, Trial
from redquake_conformance.triage.simplifying import as_plainly_sent, related, rewrites, simpler
from redquake_core.reducer import SHRINK_SECONDS, reduce

_LAST_STEPS = 10  # most moves make their own keys
_TRIES_FOR_STEADINESS = 4  # on new keys; if one fails, we shrink on the very keys that showed it
_CONFIRMATIONS = 3
_SECONDS_FOR_A_SOURCE = 2.0


@dataclass
class Investigator:
    reproducer: Reproducer
    is_old: Callable[[Difference], bool] = lambda found: False  # no more time is spent on these
    became_another_bug: Callable[[Difference, Difference], bool] = lambda before, after: False
    seconds: float = math.inf  # if it is less than one shrinking may take
    may_pause: bool = False  # when the time is up, what it has is handed back unconfirmed

    has_paused: bool = False
    _deadline_s: float = math.inf

    @property
    def ran_out_of_time(self) -> bool:
        return time.monotonic() > self._deadline_s

    def investigate(self, candidate: Difference) -> Difference | None:
        """The shortest story of the difference, if it shows again on fresh keys."""
        began_s = time.monotonic()
        located = self._locate(candidate)
        if located is None:
            return None
        found, trial = located
        self._deadline_s = min(time.monotonic() + SHRINK_SECONDS, began_s + self.seconds)
        found, run = self._with_a_bystander(found, trial) or found, found.steps
        if self.is_old(found):
            return found
        # Under one prefix, a subscription that outlives its run would stand in for its step.
        steady_tries = 0 if found.is_silence or _is_about_channels(found) else _TRIES_FOR_STEADINESS
        if not all(self._shows(found, found.steps, trial) for _ in range(steady_tries)):
            trial = replace(trial, prefix=found.prefix)
        if trial.read_back is not ReadBack.ALL:
            found, trial = self._shrink_then_read(found, trial)
        elif found.aspect is None:
            found = self._shrink_without_reads(found, trial)
        else:
            found = self._shrink(found, trial)
        if self.is_old(found):
            return found
        self.has_paused = self.may_pause and self.ran_out_of_time
        if self.has_paused:
            return found
        left_s = max(self._deadline_s - time.monotonic(), _SECONDS_FOR_A_SOURCE)
        sourced = with_its_source(found, run, self.reproducer, left_s)
        confirmed = self._confirm(sourced, replace(trial, prefix=None))
        return confirmed and replace(confirmed, remarks=sourced.remarks)

    def _with_a_bystander(self, found: Difference, trial: Trial) -> Difference | None:
        """If any command would fail in the culprit's place, an earlier one is to blame."""
        *before, last = (*found.steps, *found.read)
        if not (before and may_be_a_victim(found) and last.command == found.culprit):
            return None
        stories = ([*before, last._replace(command=command)] for command in BYSTANDERS)
        shown = (each for story in stories for each in self.reproducer.run(story, trial))
        return next((each for each in shown if each.mismatch == BREAKS_THE_NEXT), None)

    def _locate(self, candidate: Difference) -> tuple[Difference, Trial] | None:
        for steps, trial, is_whole in self._ways_to_repeat(candidate):
            differences = self.reproducer.run(steps, trial)
            alike = [found for found in differences if _is_alike(candidate, found)]
            # A wrong value may stem from anything that went wrong before it.
            explains = is_whole and candidate.mismatch.severity != "type"
            earlier = [each for each in differences if each.aspect or (explains and each.ends_run)]
            earlier += [each for each in differences if each.mismatch in IN_SENDING]
            if alike or earlier:
                return (alike or earlier)[0], trial
        return None

    def _ways_to_repeat(self, candidate: Difference) -> Iterator[tuple[list[Step], Trial, bool]]:
        """Cheapest first. Reading every key after every write finds where the two first part."""
        careful = Trial(
            ReadBack.ALL, self.reproducer.hasty, expects_crash=candidate.mismatch == CRASH
        )
        as_sent = [*candidate.steps, *candidate.read]
        plain = as_plainly_sent(as_sent)
        near = related(plain, [candidate.culprit, *(step.command for step in plain[-2:])])
        if len(near) > _LAST_STEPS:
            yield near[-_LAST_STEPS:], careful, False
        yield near, careful, False
        for steps, read_back in ((plain, ReadBack.ALL), (as_sent, ReadBack.NONE)):
            for prefix in (None, candidate.prefix):
                yield steps, replace(careful, read_back=read_back, prefix=prefix), True

    def _shrink_then_read(self, found: Difference, trial: Trial) -> tuple[Difference, Trial]:
        """Reads may have failed only as the story was long. Without them a bystander is blamed."""
        found = self._shrink(found, trial)
        careful = replace(trial, read_back=ReadBack.ALL)
        if spoilt := _spoilt_data(self.reproducer.run(found.steps, careful)):
            return self._shrink(spoilt, careful), careful
        return found, trial

    def _shrink_without_reads(self, found: Difference, trial: Trial) -> Difference:
        """This is far quicker. If the story drifts to wrong data, that is the better finding."""
        unread = replace(trial, read_back=ReadBack.NONE, finishes=False)
        start = self._shows(found, [*found.steps, *found.read], unread)
        if start is None:
            return self._shrink(found, trial)
        quick = self._shrink(start, unread)
        again = self.reproducer.run(quick.steps, trial)
        spoilt = _spoilt_data(again)
        alike = next((each for each in again if _is_alike(quick, each)), None)
        return alike if alike and not spoilt else self._shrink(spoilt or found, trial)

    def _shrink(self, found: Difference, trial: Trial) -> Difference:
        def still_shows(steps: list[Step]) -> bool:
            nonlocal found
            again = None if self.is_old(found) else self._shows(found, steps, trial)
            found = again or found
            return again is not None

        seconds = self._deadline_s - time.monotonic()
        plainer = partial(rewrites, keeps_tags=self.reproducer.target.is_sharded)
        reduce(found.steps, still_shows, simpler=simpler, rewrites=plainer, seconds=seconds)
        return found

    def _confirm(self, found: Difference, trial: Trial) -> Difference | None:
        trial = replace(trial, patience=PATIENT)
        if found.is_silence:  # each try takes the whole timeout
            return self._shows(found, found.steps, trial)
        tries = (self._shows(found, found.steps, trial) for _ in range(TRIES_ON_NEW_KEYS))
        return next(islice(filter(None, tries), _CONFIRMATIONS - 1, None), None)

    def _shows(self, wanted: Difference, steps: Sequence[Step], trial: Trial) -> Difference | None:
        differences = self.reproducer.run(steps, trial)
        alike = (found for found in differences if _is_alike(wanted, found))
        return next((found for found in alike if not self.became_another_bug(wanted, found)), None)


def _is_about_channels(found: Difference) -> bool:
    return found.command.startswith("PUBSUB") or found.command.endswith(("PUBLISH", "SUBSCRIBE"))


def _spoilt_data(differences: Sequence[Difference]) -> Difference | None:
    return next((each for each in differences if each.aspect), None)


def _is_alike(wanted: Difference, found: Difference) -> bool:
    """Whether `found` is the same difference, or a better account of it."""
    if wanted.mismatch == CRASH:
        return found.mismatch == CRASH
    # These name the cause, where any command that comes next only shows it.
    if found.mismatch == SHARES and wanted.aspect is not None:
        return True
    if found.mismatch == HANGS_UP_AFTER_ERROR and wanted.is_hang_up:
        return True
    if found.mismatch == BREAKS_THE_NEXT and may_be_a_victim(wanted):
        return True
    # Where the blame is a guess, the story may drift to a plainer command that does the same.
    drifts = wanted.guessed or (wanted.is_silence and may_block(wanted.culprit))
    is_wrong_data = wanted.mismatch == WRONG_VALUE and found.aspect is not None
    same_command = drifts or found.command == wanted.command
    return same_command and (found.mismatch == wanted.mismatch or is_wrong_data)
