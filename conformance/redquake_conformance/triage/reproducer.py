"""Runs whole stories on a target, and brings the target back when one crashes it."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

from redquake_conformance.execute.session import Session
from redquake_conformance.oracle.compare import WRONG_VALUE
from redquake_conformance.oracle.difference import CRASH, Difference
from redquake_conformance.oracle.lockstep.run import Patience, ReadBack, Run
from redquake_conformance.oracle.oracle import OracleFor, differences_in
from redquake_conformance.story.steps import PING, Step
from redquake_conformance.story.tags import home_slot
from redquake_conformance.tally import Tally
from redquake_conformance.target.identity import Identity
from redquake_conformance.target.target import Target
from redquake_conformance.triage.attribution import attributed, without_echoes
from redquake_core.errors import UsageError
from redquake_reference.engine.profiles import PROFILES, Profile
from redquake_reference.engine.quirks import Quirk
from redquake_worlds.external.connection import PATIENT_SECONDS, Breakage, Broken, Unreachable
from redquake_worlds.external.naming import new_prefix

PATIENT = Patience(reply_s=3.0, settle_s=0.03)

# Behind a proxy, a story may need keys that happen to land on different shards.
TRIES_ON_NEW_KEYS = 16
_MAX_QUIRKS_AT_ONCE = 3


class TargetDown(Exception):
    """It is dead, and we cannot start it again."""

    def __init__(self, difference: Difference) -> None:
        self.difference = difference


@dataclass(frozen=True)
class Trial:
    """How a story is run."""

    read_back: ReadBack
    patience: Patience
    prefix: bytes | None = None  # a new one each time, unless the very keys matter
    expects_crash: bool = False
    finishes: bool = True  # by reading every key


class _Sent(NamedTuple):
    steps: Sequence[Step]
    differences: list[Difference]


class Reproducer:
    def __init__(self, target: Target, oracle_for: OracleFor | None = None) -> None:
        """With no oracle given, the engine goes in lockstep with the target."""
        self.target = target
        self._oracle_for = oracle_for
        self.most_steps_judged = 0
        self._asked_quirks: list[Quirk] = []

    @property
    def hasty(self) -> Patience:
        return Patience(0.25 + self.target.clock.round_trip_ms / 50, 0.004)

    def run(self, steps: Sequence[Step], trial: Trial) -> list[Difference]:
        differences = self._run_once(steps, trial)
        if not differences:
            return []
        asked, judged = self._asked_quirks, self.most_steps_judged
        on_same_keys = replace(trial, prefix=differences[0].prefix or None)
        differences = attributed(
            differences, steps, lambda other: self._run_once(other, on_same_keys)
        )
        self._asked_quirks, self.most_steps_judged = asked, judged
        return differences

    def _run_once(self, steps: Sequence[Step], trial: Trial) -> list[Difference]:
        if self._oracle_for is not None:
            return self._send_then_judge(steps, trial, self._oracle_for)
        prefix = trial.prefix or new_prefix()
        slot = home_slot([step.command for step in steps], prefix) if self.target.cluster else 0
        run = Run(self.target, Tally(), trial.read_back, trial.patience, prefix, slot)
        with closing(run):
            run.execute(steps)
            judged = run.steps_judged
            if trial.finishes:
                run.finish()
        if not run.disturbed:
            self.most_steps_judged = max(self.most_steps_judged, judged)
        self._asked_quirks = list(run.model.quirks.asked)
        return self.differences_of(run, trial.patience, trial.expects_crash)

    def _send_then_judge(
        self, steps: Sequence[Step], trial: Trial, oracle_for: OracleFor
    ) -> list[Difference]:
        with closing(Session(self.target, trial.patience.reply_s, trial.prefix)) as session:
            try:
                session.admit(steps)
            except UsageError:  # the reducer proposes such steps
                return []
            exchanges = session.run(steps)
        found, is_judged = differences_in(exchanges, oracle_for(session.prefix), session.prefix)
        if is_judged:
            self.most_steps_judged = max(self.most_steps_judged, len(exchanges))
        if found:  # an evicted key would explain them
            self.target.memory.check()
        sent = _Sent(steps[: len(exchanges)], found)
        return self.differences_of(sent, trial.patience, trial.expects_crash)

    def differences_of(
        self,
        run: Run | _Sent,
        patience: Patience,
        suspicious: bool = False,
        earlier: Sequence[Step] = (),
    ) -> list[Difference]:
        """A finished run's differences; a crash alone, if the target has not survived it."""
        last = run.differences[-1] if run.differences else None
        broke = last is not None and last.ends_run and isinstance(last.actual, Broken)
        # A target that we can restart may be given up on early.
        wait_s = 2 * patience.reply_s if self.target.process else 2 * PATIENT_SECONDS
        if not (broke or suspicious) or self.target.is_alive(wait_s):
            return without_echoes(run.differences)
        return [
            self.crashed(earlier) if earlier else self.crashed(run.steps, last if broke else None)
        ]

    def crashed(self, steps: Sequence[Step], seen: Difference | None = None) -> Difference:
        """Call this when the target is dead. It starts it again, or raises TargetDown."""
        gone = Broken(Breakage.CLOSED, "the server is gone")
        last = steps[-1] if steps else Step(0, PING)
        seen = seen or Difference(CRASH, last.command, "a reply", gone, last.client, steps=steps)
        culprit = seen.culprit if seen.read else last.command
        crash = replace(seen, mismatch=CRASH, culprit=culprit, actual=gone, ends_run=True)
        process = self.target.process
        if process is None:
            raise TargetDown(crash)
        crash.output = process.output()
        ending = process.ending()
        stall = "lost a node" if self.target.cluster else "froze"
        crash.actual = Broken(
            Breakage.CLOSED if ending else Breakage.SILENT, f"the server {ending or stall}"
        )
        try:
            self.target.restart()
        except (UsageError, Unreachable):
            raise TargetDown(crash) from None
        return crash

    def another_profile_allows(self, found: Difference) -> bool:
        """Where we are unsure of the version, another's answer is right too. We then expect it."""
        identity = self.target.identity
        if not (identity.is_lenient or identity.uncertain) or found.mismatch.severity == "crash":
            return False
        first, story = self.target.profile, [*found.steps, *found.read]
        # Only where the story fails under our profile does it say anything that another passes.
        for read_back in (ReadBack.ALL, ReadBack.NONE):
            trial = Trial(read_back, self.hasty, found.prefix)
            if not all(_is_beside_the_point(found, other) for other in self.run(story, trial)):
                break
        else:
            return False
        for flipped in _flips(first, self._asked_quirks, identity):
            self.target.profile = first.flipping(*flipped)
            if all(_is_beside_the_point(found, other) for other in self.run(story, trial)):
                return True
        self.target.profile = first
        return False


def _flips(own: Profile, asked: list[Quirk], identity: Identity) -> Iterator[Sequence[Quirk]]:
    """Of the quirks that a story turns on: each alone, as each profile has them, and mixes."""
    asked = [quirk for quirk in asked if identity.may_flip(quirk)]
    yield from combinations(asked, 1)
    for other in PROFILES.values():
        # Under another profile the story may ask about quirks that it did not reach here.
        whole = [quirk for quirk in own.differences_from(other) if identity.may_flip(quirk)]
        if not set(whole).isdisjoint(asked):
            yield whole
    for count in range(2, _MAX_QUIRKS_AT_ONCE + 1):
        yield from combinations(asked, count)


def _is_beside_the_point(found: Difference, other: Difference) -> bool:
    return other.mismatch != found.mismatch and not other.ends_run and other.mismatch != WRONG_VALUE
