"""The seam between a search and a world: stories go in, and judged runs come out."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from redquake_chaos.execute.process_pool import ProcessPool
from redquake_chaos.execute.setup import Run, Setup
from redquake_core.budget import Budget
from redquake_core.chaos import ChaosStory


class Repeats(NamedTuple):
    """How well a failure repeats."""

    is_robust: bool  # it showed on every try
    note: str | None = None


@dataclass
class Executor(ABC):
    """It owns pacing, repeats and parallel work, so its callers need not know the world."""

    setup: Setup
    pool: ProcessPool
    # In `Run.work`: how long a search should go on after a failure, for more like it.
    work_after_failure = 0

    @property
    def interrupted(self) -> bool:
        return self.pool.interrupted

    @property
    def simulation(self) -> "Executor | None":
        """A cheaper stand-in, if there is one. What it shows is only ever a suggestion."""
        return None

    @abstractmethod
    def run(self, story: ChaosStory) -> Run:
        """One story, as it stands."""

    @abstractmethod
    def run_all(
        self, stories: Iterable[ChaosStory], budget: Budget
    ) -> Generator[tuple[int, Run], None, None]:
        """Give each run with its story's position, until the budget has no room for another.

        A story is taken as late as can be, so it may be made from the runs given so far. It may
        be fitted to the world and to the time that is left.
        """

    def is_chance(self, run: Run, anomaly: str) -> bool:
        """Whether a busy machine may be all that made this run show `anomaly`."""
        return False

    @abstractmethod
    def repeats(self, run: Run, anomaly: str) -> Repeats:
        """Try again a run that showed `anomaly`."""
