"""The search of a user's own stack.

1. Once for each stack, its failover is timed and the cost of each fault measured.
2. Each of those faults strikes the scenario, and outlasts the failover.
3. Only then does the search's time begin, for the usual stories.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

from redquake_chaos.execute.executor import Repeats
from redquake_chaos.execute.runner import Cancelled
from redquake_chaos.execute.stack import StackExecutor
from redquake_chaos.explore.search import Failure, GoesOn, Search
from redquake_chaos.explore.stack_costs import cost_of
from redquake_chaos.explore.stack_faults import (
    PlannedFault,
    outlasting_ms,
    planned_faults,
    planned_stories,
    primaries_of,
)
from redquake_core.budget import Budget
from redquake_core.chaos import FaultCost, StackFigures
from redquake_worlds.world import OwnStack

_RAN_ONCE = Repeats(True, "The story ran once and was not shrunk: each run takes a new stack.")


class StackSearch(Search):
    def explore(self, budget: Budget, goes_on: GoesOn = lambda anomalies: False) -> None:
        executor, stack = self.executor, self.executor.setup.world.stack
        assert isinstance(executor, StackExecutor)
        assert stack is not None
        with suppress(Cancelled):
            with self._measuring(executor, stack) as figures:
                self._run_planned(executor, outlasting_ms(figures.failover_ms), budget)
            budget.begin()
            if not (self._confirmed or self.executor.interrupted or budget.spent):
                super().explore(budget, goes_on)

    @contextmanager
    def _measuring(self, executor: StackExecutor, stack: OwnStack) -> Iterator[StackFigures]:
        """The first fault times the failover. The others are measured beside the caller's work."""
        if stack.figures is not None:
            yield stack.figures
            return
        system, is_abandoned = stack.system, False
        primary = primaries_of(system)[0]

        def measure(planned: PlannedFault) -> FaultCost:
            world = executor.setup.world
            return cost_of(planned, world, system, lambda: executor.interrupted or is_abandoned)

        self.progress(0.0, "measuring what each fault costs")
        first = measure(next(planned_faults(system, primary, outlasting_ms(None))))
        settings = {node.name: dict(node.settings) for node in system.nodes if node.settings}
        figures = StackFigures(settings=settings, failover_ms=first.failover_ms, faults=[first])
        stack.figures = figures
        _, *others = planned_faults(system, primary, outlasting_ms(first.failover_ms))
        with ThreadPoolExecutor(executor.width, "redquake-measure") as threads:
            try:
                costs = threads.map(measure, others)
                if stack.runs_alone:
                    figures.faults += costs
                yield figures
                self.progress(0.0, "measuring what each fault costs")
                figures.faults += costs
            finally:
                is_abandoned = True

    def _run_planned(self, executor: StackExecutor, duration_ms: int, budget: Budget) -> None:
        stories = planned_stories(executor.setup.scenario, duration_ms, self.seed)[: budget.runs]
        with closing(executor.run_together(stories)) as runs:
            for _, run in runs:
                budget.runs_done += 1
                self.tally.count(run)
                self.progress(0.0, self.tally.progress)
                if anomaly := next(self._anomalies(run), None):  # one cause can show as many
                    self._confirmed[anomaly] = Failure(anomaly, run, _RAN_ONCE)
                    return
