"""A kind of check, and what all the checks of one search share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from random import Random
from typing import ClassVar

from redquake_conformance.generate.command_set import CommandSet
from redquake_conformance.oracle.difference import Difference
from redquake_conformance.oracle.lockstep.run import Patience
from redquake_conformance.story.steps import Step
from redquake_conformance.tally import Tally
from redquake_conformance.target.target import Target
from redquake_conformance.triage.causes import Case
from redquake_conformance.triage.reproducer import Reproducer
from redquake_conformance.triage.triage import Triage
from redquake_core.budget import Budget, Progress
from redquake_core.conformance import CheckSettings
from redquake_core.errors import UsageError

_TURN_S = 0.15


@dataclass
class Search:
    target: Target
    command_set: CommandSet
    triage: Triage
    budget: Budget
    seed: int
    has_found_enough: Callable[[], bool]
    progress: Progress
    tally: Tally = field(default_factory=Tally)
    share: tuple[int, int] = (0, 1)  # of finite work: this job's number, and how many there are

    @property
    def is_over(self) -> bool:
        return self.budget.spent or self.has_found_enough()

    @property
    def patience(self) -> Patience:
        """Of a first try. What differs is tried again with more."""
        return Patience(1.0 + self.target.clock.round_trip_ms / 20, 0.001)

    def turn(self, counted: int) -> Iterator[None]:
        """Paces one turn: once for each small piece of work that fits, and at least once.

        Where the budget is a count of runs, `counted` pieces fit, so the clock decides nothing.
        """
        ends_s = self.budget.elapsed_s + _TURN_S
        for done in count(1):
            yield
            is_timed = self.budget.runs is None
            if self.is_over or (self.budget.elapsed_s > ends_s if is_timed else done == counted):
                return

    def count_run(self) -> None:
        self.budget.runs_done += 1
        found = sum(not case.is_known for case in self.triage.casebook.cases)
        self.progress(self.budget.share_used, f"{self.tally.compared:,} commands, {found} found")


class Check(ABC):
    name: ClassVar[str]  # stories store it
    # Its share of the time is this, over the sum of all that have work.
    weight: ClassVar[float] = 1.0
    needs: ClassVar[str] = ""  # the option without which it is not for a target
    runs_in_every_job: ClassVar[bool] = False  # it only hands candidates to `consider`
    is_finite: ClassVar[bool] = False  # so jobs divide it by `Search.share`
    vets_own_steps: ClassVar[bool] = False  # for safety, as the model may lack their commands

    def __init__(self, search: Search) -> None:
        self.search = search
        self.target = search.target
        self.random = Random(f"{self.name} {search.seed}")

    @classmethod
    def is_for(cls, target: Target) -> bool:
        return True

    @property
    def compared(self) -> int:
        """A count that grows whenever a turn of this check has tested something."""
        return self.search.tally.compared

    @property
    def has_work(self) -> bool:
        """False once it is through, or if it is not for this target or these groups."""
        return True

    @abstractmethod
    def take_turn(self) -> None:
        """Do one small piece of work, or those of a `Search.turn`, and leave nothing behind."""

    @property
    def notes(self) -> list[str]:
        """Sentences for the summary: what it covered, or why it did not run."""
        return []

    @property
    def doubt(self) -> str | None:
        """Why finding nothing is not a pass."""
        return None

    def consider(self, candidate: Difference) -> None:
        """For one that its steps show when sent in order. Triage confirms and shrinks it."""
        if not self.search.has_found_enough():
            self.search.triage.consider(candidate)
            self.search.command_set.refresh()

    def report(self, found: Difference, settings: CheckSettings | None = None) -> None:
        """For one that this check has confirmed and shrunk, and that only its `replay` shows."""
        found.check, found.settings = self.name, settings or {}
        if self.search.triage.casebook.covering(found) is None:
            self.search.triage.keep(Case.reported(found))

    @classmethod
    def replay(
        cls, steps: Sequence[Step], settings: CheckSettings, reproducer: Reproducer
    ) -> Difference | None:
        """Of a story that it reported. Raises NotJudged if it cannot tell.

        The settings come from a file, so convert them with msgspec, and with limits.
        """
        raise UsageError(f"the check {cls.name!r} has no stories of its own")
