"""Plays stories again: to find where a difference begins, to shrink it, and to confirm it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import combinations

from redquake_conformance.compare import WRONG_VALUE
from redquake_conformance.difference import CRASH, Difference
from redquake_conformance.judge import BLAMED_BY_GUESS
from redquake_conformance.run import Patience, ReadBack, Run
from redquake_conformance.simplifying import as_plainly_sent, related, rewrites, simpler
from redquake_conformance.steps import PING, Step, may_block
from redquake_conformance.tally import Tally
from redquake_conformance.target.connection import Breakage, Broken, Unreachable
from redquake_conformance.target.target import PATIENT_SECONDS, Target
from redquake_core.errors import UsageError
from redquake_core.reducer import SHRINK_SECONDS, reduce
from redquake_reference.engine.profiles import Quirk

PATIENT = Patience(reply_s=3.0, settle_s=0.03)

_SHRINK_SECONDS = SHRINK_SECONDS / 2  # it may be done twice
_LAST_STEPS = 10  # most moves make their own keys
_CONFIRMATIONS = 3
_MAX_CONFIRMING_TRIES = 16  # behind a proxy, new keys may land on other shards
_MAX_QUIRKS_AT_ONCE = 3


class TargetDown(Exception):
    """It is dead, and we cannot start it again."""

    def __init__(self, difference: Difference) -> None:
        self.difference = difference


@dataclass(frozen=True)
class Trial:
    """How a story is played."""

    read_back: ReadBack
    patience: Patience
    prefix: bytes | None = None  # a new one each time, unless the very keys matter
    expects_crash: bool = False
    finishes: bool = True  # by reading every key


class Lab:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.crash_output: list[str] = []
        self.most_steps_judged = 0
        self._asked_quirks: list[Quirk] = []

    @property
    def hasty(self) -> Patience:
        return Patience(0.25 + self.target.clock.round_trip_ms / 50, 0.004)

    def play(self, steps: Sequence[Step], trial: Trial) -> list[Difference]:
        run = Run(self.target, Tally(), trial.read_back, trial.patience, trial.prefix)
        with closing(run):
            run.play(steps)
            if run.judged:
                self.most_steps_judged = max(self.most_steps_judged, len(run.steps))
            if trial.finishes:
                run.finish()
        self._asked_quirks = [quirk for quirk in Quirk if quirk in run.model.profile.asked]
        return self.aftermath(run, trial.patience, trial.expects_crash)

    def aftermath(
        self, run: Run, patience: Patience, suspicious: bool = False, earlier: Sequence[Step] = ()
    ) -> list[Difference]:
        """A finished run's differences; a crash alone, if the target has not survived it."""
        last = run.differences[-1] if run.differences else None
        broke = last is not None and last.ends_run and isinstance(last.actual, Broken)
        # A target that we can restart may be given up on early.
        wait_s = 2 * patience.reply_s if self.target.process else 2 * PATIENT_SECONDS
        if not (broke or suspicious) or self.target.is_alive(wait_s):
            return run.differences
        return [
            self.crashed(earlier) if earlier else self.crashed(run.steps, last if broke else None)
        ]

    def crashed(self, steps: Sequence[Step], seen: Difference | None = None) -> Difference:
        """Call this when the target is dead. It starts it again, or raises TargetDown."""
        gone = Broken(Breakage.CLOSED, "the server is gone")
        last = steps[-1] if steps else Step(0, PING)
        seen = seen or Difference(CRASH, last.command, "a reply", gone, last.client, steps=steps)
        crash = replace(seen, mismatch=CRASH, actual=gone, ends_run=True)
        process = self.target.process
        if process is None:
            raise TargetDown(crash)
        self.crash_output = process.output()
        crash.actual = Broken(Breakage.CLOSED, f"the server {process.ending() or 'froze'}")
        try:
            self.target.restart()
        except (UsageError, Unreachable):
            raise TargetDown(crash) from None
        return crash

    def investigate(
        self, lead: Difference, is_old: Callable[[Difference], bool]
    ) -> Difference | None:
        """The shortest story of the difference, if it shows again on fresh keys.

        It stops early with a story that `is_old`.
        """
        located = self._locate(lead)
        if located is None:
            return None
        found, trial = located
        if is_old(found):
            return found
        if not all(self._shows(found, found.steps, trial) for _ in range(2)):
            trial = replace(trial, prefix=found.prefix)
        if found.aspect is None and trial.read_back is ReadBack.ALL:
            # It is far quicker with no reads. But then the story may have drifted to a step that
            # spoils the data, and that would be the better finding.
            quick = self._shrink(
                found, replace(trial, read_back=ReadBack.NONE, finishes=False), is_old
            )
            again = self.play(quick.steps, trial)
            spoilt = next((each for each in again if each.aspect), None)
            alike = next((each for each in again if _is_alike(quick, each)), None)
            found = alike if alike and not spoilt else self._shrink(spoilt or found, trial, is_old)
        else:
            found = self._shrink(found, trial, is_old)
        return found if is_old(found) else self.confirm(found, replace(trial, prefix=None))

    def _shrink(
        self, found: Difference, trial: Trial, is_old: Callable[[Difference], bool]
    ) -> Difference:
        def still_shows(steps: list[Step]) -> bool:
            nonlocal found
            again = None if is_old(found) else self._shows(found, steps, trial)
            found = again or found
            return again is not None

        reduce(
            found.steps, still_shows, simpler=simpler, rewrites=rewrites, seconds=_SHRINK_SECONDS
        )
        return found

    def _locate(self, lead: Difference) -> tuple[Difference, Trial] | None:
        """Reading every key after every write finds the first step at which the two part."""
        careful = Trial(ReadBack.ALL, self.hasty, expects_crash=lead.mismatch == CRASH)
        whole = [*lead.steps, *lead.read]
        plain = as_plainly_sent(whole)
        near = related(plain, [lead.culprit, *(step.command for step in plain[-2:])])
        for steps, trial in (
            *([(near[-_LAST_STEPS:], careful)] if len(near) > _LAST_STEPS else []),
            (near, careful),
            (plain, careful),
            (plain, replace(careful, prefix=lead.prefix)),
            (whole, replace(careful, read_back=ReadBack.NONE)),
            (
                whole,
                replace(careful, prefix=lead.prefix, read_back=ReadBack.NONE),
            ),
        ):
            differences = self.play(steps, trial)
            alike = [found for found in differences if _is_alike(lead, found)]
            # A wrong value may stem from anything that went wrong before it.
            explains = lead.mismatch.severity != "type" and steps is plain
            earlier = [
                found for found in differences if found.aspect or (explains and found.ends_run)
            ]
            if alike or earlier:
                return (alike or earlier)[0], trial
        return None

    def _shows(self, wanted: Difference, steps: Sequence[Step], trial: Trial) -> Difference | None:
        return next((found for found in self.play(steps, trial) if _is_alike(wanted, found)), None)

    def confirm(self, found: Difference, trial: Trial) -> Difference | None:
        trial = replace(
            trial, patience=PATIENT if _waits(found) else PATIENT._replace(settle_s=0.004)
        )
        needed = 1 if found.is_silence else _CONFIRMATIONS
        tries = 1 if found.is_silence else _MAX_CONFIRMING_TRIES
        for _ in range(tries):
            if again := self._shows(found, found.steps, trial):
                needed -= 1
                if not needed:
                    return again
        return None

    def another_profile_allows(self, found: Difference) -> bool:
        """On a version with no profile, any known version's answer is right. We then expect it."""
        if self.target.profile is not None or found.mismatch.severity == "crash":
            return False
        trial, first = Trial(ReadBack.ALL, self.hasty), self.target.quirks
        story = [*found.steps, *found.read]
        self.play(story, trial)
        for flipped in _mixes(self._asked_quirks):
            self.target.quirks = first.symmetric_difference(flipped)
            if all(_is_beside_the_point(found, other) for other in self.play(story, trial)):
                return True
        self.target.quirks = first
        return False


def _mixes(quirks: list[Quirk]) -> Iterator[tuple[Quirk, ...]]:
    for count in range(1, _MAX_QUIRKS_AT_ONCE + 1):
        yield from combinations(quirks, count)


def _is_beside_the_point(found: Difference, other: Difference) -> bool:
    return other.mismatch != found.mismatch and not other.ends_run and other.mismatch != WRONG_VALUE


def _waits(found: Difference) -> bool:
    return len({step.client for step in found.steps}) > 1


def _is_alike(wanted: Difference, found: Difference) -> bool:
    if wanted.mismatch.severity == "crash":
        return found.mismatch == CRASH
    # Wrong data is the better account of a wrong value.
    worse = wanted.mismatch == WRONG_VALUE and found.aspect is not None
    # Where the blame is a guess, the story may drift to a plainer command that does the same.
    drifts = wanted.mismatch in BLAMED_BY_GUESS or (wanted.is_silence and may_block(wanted.culprit))
    return (drifts or found.command == wanted.command) and (
        found.mismatch == wanted.mismatch or worse
    )
