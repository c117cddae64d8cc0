"""What a search needs of a world: stories go in, and judged runs come out."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from redquake_chaos.actors.actors import ActorOptions
from redquake_chaos.execute.process_pool import ProcessPool
from redquake_chaos.execute.robustness import Condition
from redquake_chaos.execute.setup import Run, Setup
from redquake_core.budget import Budget
from redquake_core.chaos import ChaosStory
from redquake_core.errors import UsageError


class Repeats(NamedTuple):
    """How well a failure repeats."""

    is_robust: bool  # it showed on every try
    note: str | None = None


@dataclass
class Executor(ABC):
    """It owns pacing, repeats and parallel work, so its callers need not know the world."""

    setup: Setup
    pool: ProcessPool
    _runs_under: dict[tuple[Condition, ChaosStory], Run] = field(default_factory=dict, init=False)
    # In `Run.work`: how long a search should go on after a failure, for more like it.
    work_after_failure = 0
    # About what one core does. Where runs mostly sleep, only the clock can set a limit.
    work_a_second = math.inf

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

    def run_in_turn(
        self, stories: Iterable[ChaosStory], anomaly: str, stop_s: float
    ) -> Generator[Run, None, None]:
        """For a caller that wants the first of them to show `anomaly`, and then closes this.

        Those that seem likelier to show it may go first. Runs that are still under way at `stop_s`,
        by the monotonic clock, may be dropped.
        """
        yield from map(self.run, stories)

    def conditions(self, story: ChaosStory) -> Sequence[Condition]:
        """Those under which a robust story fails too. Real nodes have only their own."""
        return ()

    def real_pace(self, story: ChaosStory) -> Condition | None:
        """If these nodes elect sooner than real ones: the condition in which they do not."""
        return None

    def run_under(self, condition: Condition, story: ChaosStory) -> Run:
        if (condition, story) not in self._runs_under:
            setup, changed = condition.applied(self.setup, story)
            self._runs_under[condition, story] = replace(self, setup=setup).run(changed)
        return self._runs_under[condition, story]

    def run_showing_output(self, story: ChaosStory) -> Run:
        return self._with(ActorOptions(imports_anew=True, shows_output=True)).run(story)

    def is_robust(self, story: ChaosStory, anomaly: str) -> bool:
        """Of a story that shows `anomaly`."""
        return all(self.run_under(each, story).shows(anomaly) for each in self.conditions(story))

    def is_chance(self, run: Run, anomaly: str) -> bool:
        """Whether a busy machine may be all that made this run show `anomaly`."""
        return False

    def repeats(self, run: Run, anomaly: str) -> Repeats:
        """Try again a run that showed `anomaly`."""
        if not self._in_fresh_processes(run).run(run.story).shows(anomaly):
            raise UsageError(
                f"this code does not replay: it showed `{anomaly}`, but not in processes that each "
                "imported their libraries anew. Look for a library that draws a name on import"
            )
        return Repeats(self.is_robust(run.story, anomaly))

    def _in_fresh_processes(self, run: Run) -> Self:
        """Clients are always new forks. That is enough, unless their template drew for them all."""
        return self._with(ActorOptions(imports_anew=run.recording.shares_a_draw))

    def _with(self, options: ActorOptions) -> Self:
        return replace(self, setup=replace(self.setup, actors=options))
