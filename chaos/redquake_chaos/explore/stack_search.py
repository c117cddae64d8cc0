"""The search of a user's own stack.

1. Once for each stack, its failover is timed and the cost of each fault measured.
2. Each of those faults strikes the scenario, and outlasts the failover.
3. Only then does the search's time begin, for the usual stories.
"""

from contextlib import closing, suppress

from redquake_chaos.execute.executor import Repeats
from redquake_chaos.execute.runner import Cancelled
from redquake_chaos.execute.stack import StackExecutor
from redquake_chaos.explore.search import Failure, GoesOn, Search
from redquake_chaos.explore.stack_costs import measure_costs
from redquake_chaos.explore.stack_faults import outlasting_ms, planned_stories
from redquake_core.budget import Budget

_RAN_ONCE = Repeats(True, "The story ran once and was not shrunk: each run takes a new stack.")


class StackSearch(Search):
    def explore(self, budget: Budget, goes_on: GoesOn = lambda anomalies: False) -> None:
        with suppress(Cancelled):
            self._run_planned(budget)
            budget.begin()
            if not (self._confirmed or self.executor.interrupted or budget.spent):
                super().explore(budget, goes_on)

    def _run_planned(self, budget: Budget) -> None:
        executor = self.executor
        stack, scenario = executor.setup.world.stack, executor.setup.scenario
        assert stack is not None
        assert isinstance(executor, StackExecutor)
        if stack.figures is None:
            self.progress(0.0, "measuring what each fault costs")
            world = executor.setup.world
            stack.figures = measure_costs(world, stack.system, lambda: executor.interrupted)
        duration_ms = outlasting_ms(stack.figures.failover_ms)
        stories = planned_stories(scenario, duration_ms, self.seed)[: budget.runs]
        with closing(executor.run_together(stories)) as runs:
            for _, run in runs:
                budget.runs_done += 1
                self.tally.count(run)
                self.progress(0.0, self.tally.progress)
                self._confirmed = {a: Failure(a, run, _RAN_ONCE) for a in self._anomalies(run)}
                if self._confirmed:
                    return
