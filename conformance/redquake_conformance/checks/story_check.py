"""A check that draws whole stories and judges them itself. This confirms, shrinks and replays."""

import time
from abc import abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import ClassVar

from redquake_conformance.checks.check import Check, Search
from redquake_conformance.execute.session import Session
from redquake_conformance.generate.templates import can_send
from redquake_conformance.oracle.compare import Mismatch
from redquake_conformance.oracle.difference import CRASH, Difference, NotJudged
from redquake_conformance.oracle.engine.meter import SEARCH_DATA_BYTES
from redquake_conformance.oracle.lockstep.run import Patience
from redquake_conformance.story.bulk import expanded, remarks_on, with_smaller_number
from redquake_conformance.story.steps import Step, Words, name_of
from redquake_conformance.target.admission import check_allowed
from redquake_conformance.target.target import Target
from redquake_conformance.triage.causes import Case, Cause
from redquake_conformance.triage.reproducer import Reproducer, TargetDown
from redquake_core.conformance import CheckSettings
from redquake_core.errors import UsageError
from redquake_core.reducer import reduce
from redquake_reference.wire import Reply
from redquake_worlds.external.connection import PATIENT_SECONDS, Breakage, Broken, Unreachable
from redquake_worlds.external.footprint import request_bytes

Story = tuple[list[Step], CheckSettings]

_SHRINK_SECONDS = 10.0
_MANY_WORDS = 2000


class StoryCheck(Check):
    subject: ClassVar[str]  # what its stories are, for the summary
    hasty: ClassVar[Patience] = Patience(2.0, 0.01)
    patient: ClassVar[Patience] = Patience(PATIENT_SECONDS, 1.0)
    tries: ClassVar[int] = 2  # more, where the target's own random choices matter
    depends_on_timing: ClassVar[bool] = False  # so a busy machine explains what shows only once

    def __init__(self, search: Search) -> None:
        super().__init__(search)
        self.judged = 0
        self.unconfirmed = 0
        self.reported: set[Hashable] = set()
        self._known_repeats: Counter[Hashable] = Counter()

    @abstractmethod
    def draw(self) -> Story | None: ...

    @classmethod
    @abstractmethod
    def run(
        cls, target: Target, steps: Sequence[Step], settings: CheckSettings, patience: Patience
    ) -> list[Difference]:
        """Raises NotJudged if the story tests nothing, as many do that the reducer proposes."""

    def kind_of(self, found: Difference) -> Hashable:
        """Once one of a kind is a finding, no other is shrunk. A known one does not count."""
        return found.mismatch, found.command

    def compared_in(self, steps: list[Step]) -> list[str]:
        """The commands that a story puts to the test. Others only prepare for them."""
        return [name_of(step.command) for step in steps]

    def rewrites(self, steps: list[Step]) -> Iterator[list[Step]]:
        return with_smaller_number(steps)

    def narrowed(self, steps: list[Step], found: Difference) -> list[Step]:
        """A guess at the steps that matter."""
        return steps

    def is_for_others(self, found: Difference) -> bool:
        """Whether it needs nothing that is particular to this check."""
        return False

    def keep(self, found: Difference) -> None:
        self.report(found, found.settings)
        case = self.search.triage.casebook.covering(found)
        if case is not None and case.difference is found:
            case.add_siblings(self._siblings(case))

    def sibling_stories(self, found: Difference) -> Iterator[Story]:
        """Those in which a kindred command takes the culprit's place."""
        return iter(())

    def _siblings(self, case: Case) -> Iterator[Cause]:
        """The search keeps quiet about them, so a known entry must name them."""
        for story in self.sibling_stories(case.difference):
            with suppress(NotJudged, UsageError):
                for each in self._attempt(self.search.triage.reproducer, *story, self._brisk):
                    is_new = self.search.triage.casebook.covering(each) is None
                    if each.mismatch == case.cause.mismatch and is_new:
                        yield Cause.of(each)

    @property
    def _brisk(self) -> Patience:
        return self.hasty._replace(settle_s=max(self.hasty.settle_s, 0.05))

    @property
    def notes(self) -> list[str]:
        note = f"Stories of {self.subject} that differed only once: {self.unconfirmed:,}."
        return [note] if self.unconfirmed else []

    def can_send(self, step: Step) -> bool:
        return can_send(step.command, self.search.command_set)

    def take_turn(self) -> None:
        if (story := self.draw()) is None:
            return
        steps, settings = story
        try:
            differences = self._attempt(self.search.triage.reproducer, *story, self.hasty)
        except NotJudged:
            return
        self.judged += 1
        names, tally = self.compared_in(steps), self.search.tally
        tally.sent.update(names)
        tally.succeeded.update(() if differences else names)
        tally.read_backs += max(0, len(steps) - len(names))
        if (first := next(filter(self._may_be_new, differences), None)) is not None:
            self._examine(steps, settings, first)

    def _may_be_new(self, found: Difference) -> bool:
        """What has shrunk to a known difference before is shrunk less and less often."""
        if self.kind_of(found) in self.reported:
            return False
        if not self._known_repeats[seeming := (Cause.of(found), found.way)]:
            return True
        self._known_repeats[seeming] += 1
        return self._known_repeats[seeming].bit_count() == 1

    def _examine(self, steps: list[Step], settings: CheckSettings, first: Difference) -> None:
        triage, began_s = self.search.triage, time.monotonic()
        if self.is_for_others(first):
            return self.reported.add(self.kind_of(first))
        if (found := self._shrunk(steps, settings, first)) is None:
            self.unconfirmed += 1
            if not self.depends_on_timing:
                triage.unconfirmed.append(first)
            return None
        if (case := triage.casebook.covering(found)) is not None and case.is_known:
            self._known_repeats[Cause.of(first), first.way] += 1
            return None
        if self.kind_of(found) not in self.reported:
            self.search.budget.refund(time.monotonic() - began_s)
        self.reported |= {self.kind_of(first), self.kind_of(found)}
        return self.keep(found)

    def _shrunk(
        self, steps: list[Step], settings: CheckSettings, first: Difference
    ) -> Difference | None:
        """Only what shows with all our patience counts, so a busy machine raises no alarm."""

        def shown(candidate: list[Step], patience: Patience, tries: int) -> Difference | None:
            for _ in range(tries):
                with suppress(NotJudged, UsageError):
                    reproducer = self.search.triage.reproducer
                    for found in self._attempt(reproducer, candidate, settings, patience):
                        if found.mismatch == first.mismatch:
                            return found
            return None

        near = self.narrowed(steps, first)
        for start in (near, steps) if near != steps else (steps,):
            if confirmed := shown(start, self.patient, self.tries):
                break
        else:
            return None
        shortest = reduce(
            start,
            lambda candidate: shown(candidate, self._brisk, self.tries // 2) is not None,
            rewrites=self.rewrites,
            seconds=_SHRINK_SECONDS,
        )
        found = shown(shortest, self.patient, self.tries)
        return found or (shown(start, self.patient, self.tries) and confirmed)

    @classmethod
    def _attempt(
        cls,
        reproducer: Reproducer,
        steps: Sequence[Step],
        settings: CheckSettings,
        patience: Patience,
    ) -> list[Difference]:
        target = reproducer.target
        try:
            differences = cls.run(target, steps, settings, patience)
        except Unanswered as unanswered:
            differences = [unanswered.difference]
        for found in differences:
            found.steps, found.check, found.settings = found.steps or steps, cls.name, settings
            found.remarks = [*found.remarks, *remarks_on(found.steps)]
        broke = next((found for found in differences if isinstance(found.actual, Broken)), None)
        if broke is not None and broke.mismatch == CRASH:
            raise TargetDown(broke)
        if broke is not None and not target.is_alive(max(patience.reply_s, 2 * PATIENT_SECONDS)):
            crash = reproducer.crashed([Step(broke.client, broke.culprit)], broke)
            return [replace(crash, steps=broke.steps)]
        if differences:  # an evicted key would explain them
            target.memory.check()
        return differences

    @classmethod
    def replay(
        cls, steps: Sequence[Step], settings: CheckSettings, reproducer: Reproducer
    ) -> Difference | None:
        for _ in range(cls.tries):
            if differences := cls._attempt(reproducer, steps, settings, cls.patient):
                return differences[0]
        return None


class Unanswered(Exception):
    """Ends a story with a finding."""

    def __init__(self, difference: Difference) -> None:
        self.difference = difference


@contextmanager
def blaming(step: Step, situation: str) -> Iterator[None]:
    """If a connection breaks in here, that is the step's fault."""
    try:
        yield
    except (Broken, Unreachable) as error:
        broken = error if isinstance(error, Broken) else Broken(Breakage.CLOSED, str(error))
        mismatch = Mismatch("hang", f"{broken.how} {situation}")
        raise Unanswered(
            Difference(mismatch, step.command, "a reply", broken, step.client)
        ) from None


class BulkSession(Session):
    """On a disposable target, it does not keep track of a great many keys one by one."""

    _must_flush = False

    def prepare_for(self, command: Words) -> None:
        if len(command) > _MANY_WORDS and is_flushable(self.target):
            self._must_flush = True
        else:
            super().prepare_for(command)

    def reply_to(self, step: Step) -> Reply:
        """Raises Broken."""
        reply = self.send([step], 0)[0].reply
        if isinstance(reply, Broken):
            raise reply
        return reply

    def close(self) -> None:
        super().close()
        if self._must_flush:
            self.target.tidy([(b"FLUSHALL",)])


def is_flushable(target: Target) -> bool:
    return target.disposable and target.can_send("FLUSHALL")


@contextmanager
def session_for(
    target: Target, steps: Sequence[Step], patience: Patience
) -> Iterator[tuple[BulkSession, list[Step]]]:
    """Also gives the steps in full, which it has admitted."""
    full = expanded(steps)
    if not target.disposable or target.memory.has_limit:
        for number, step in enumerate(steps, 1):
            check_allowed(number, step, target)
        size_bytes = sum(request_bytes(step.command) for step in full)
        if not target.disposable and size_bytes > SEARCH_DATA_BYTES:
            raise UsageError("the story has so much data that it needs --disposable")
        if target.memory.has_limit and not target.memory.can_spend(size_bytes):
            raise NotJudged
    with closing(BulkSession(target, patience.reply_s)) as session:
        session.admit(full)
        yield session, full
