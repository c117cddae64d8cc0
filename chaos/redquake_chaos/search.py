"""Searches a scenario for a story that breaks its claim."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import closing
from functools import partial

from redquake_chaos.batches import BATCH_STORIES, Batch, Tally, run_batch
from redquake_chaos.crew import Crew
from redquake_chaos.outcome import finding_from, new_result
from redquake_chaos.player import Stage
from redquake_chaos.shrinking import is_sturdy, shrink
from redquake_core.budget import Budget
from redquake_core.chaos import ANY_ANOMALY, ChaosResult, ChaosStory
from redquake_core.errors import UsageError
from redquake_core.verdict import Outcome

Progress = Callable[[float, str], None]

# After this many failures that all hang on timing, the search stops hoping for a sturdy one.
_PATIENCE_FAILURES = 40


def search(
    stage: Stage,
    crew: Crew,
    *,
    seed: int,
    seconds: float,
    runs: int | None = None,
    progress: Progress = lambda share_done, note: None,
) -> Outcome[ChaosResult]:
    """Play `runs` stories, or else for `seconds`, and stop early once the claim is broken."""
    if stage.scenario.faults and not stage.faults:
        raise UsageError(
            f"the {stage.world.name} world can do none of {stage.scenario.name}'s faults"
        )
    started_s = time.monotonic()
    hunt = _Hunt(stage, crew, progress)
    error = None
    try:
        hunt.explore(seed, Budget(seconds, runs), _batch_sizes(runs))
    except BrokenExecutor:
        error = None if crew.interrupted else "a worker process died; try fewer --jobs"
    files: dict[str, bytes] = {}
    findings = [finding_from(stage, story, anomaly, files) for anomaly, story in hunt.shrunk()]
    result = new_result(stage, hunt.tally, findings, None if findings else hunt.doubt())
    result.seed = seed
    result.error = error
    result.interrupted = crew.interrupted
    result.seconds = round(time.monotonic() - started_s, 3)
    return Outcome(result, files)


def _batch_sizes(runs: int | None) -> Iterator[int]:
    if runs is None:
        return itertools.repeat(BATCH_STORIES)
    return (min(BATCH_STORIES, runs - done) for done in range(0, runs, BATCH_STORIES))


class _Hunt:
    def __init__(self, stage: Stage, crew: Crew, progress: Progress) -> None:
        self.tally = Tally()
        self._stage = stage
        self._crew = crew
        self._progress = progress
        self._best: dict[str, ChaosStory] = {}  # for each anomaly seen
        self._sturdy: set[str] = set()
        self._failures: Counter[str] = Counter()

    def explore(self, seed: int, budget: Budget, sizes: Iterator[int]) -> None:
        if self._crew.interrupted:
            return
        tasks = (partial(run_batch, self._stage, seed, *batch) for batch in enumerate(sizes))
        with closing(self._crew.in_order(tasks)) as batches:
            for batch in batches:
                self._take(batch)
                budget.runs_done = self.tally.stories
                note = f"{self.tally.stories:,} stories, {self.tally.faults.total():,} faults"
                self._progress(budget.share_used, note)
                if self._satisfied() or budget.spent or self._crew.interrupted:
                    return

    def shrunk(self) -> Iterator[tuple[str, ChaosStory]]:
        for anomaly, story in self._best.items():
            self._progress(1.0, f"shrinking {anomaly}")
            yield anomaly, shrink(self._stage, story, partial(self._still_fails, anomaly))

    def doubt(self) -> str | None:
        """Why finding nothing would not show that the claim holds."""
        tally = self.tally
        if self._crew.interrupted:
            return "interrupted before it was done"
        if not tally.stories_judged:
            return tally.unknown_because or "no story was played"
        for operation in self._stage.scenario.workload.operations:
            if not tally.succeeded[operation]:
                return f"no {operation} ever succeeded"
        if self._stage.faults and not tally.faults:
            return "no fault struck"
        return None

    def _take(self, batch: Batch) -> None:
        self.tally.add(batch.tally)
        for anomaly, story in batch.failures:
            if not self._settled(anomaly):
                self._failures[anomaly] += 1
                self._best.setdefault(anomaly, story)
                if is_sturdy(self._stage, story, anomaly):
                    self._best[anomaly] = story
                    self._sturdy.add(anomaly)

    def _settled(self, anomaly: str) -> bool:
        return anomaly in self._sturdy or self._failures[anomaly] >= _PATIENCE_FAILURES

    def _satisfied(self) -> bool:
        """A scenario that is known to break is searched on past any other anomaly."""
        weakness = self._stage.scenario.breaks
        return any(
            self._settled(anomaly)
            and (weakness is None or weakness.anomaly in (anomaly, ANY_ANOMALY))
            for anomaly in self._best
        )

    def _still_fails(self, anomaly: str, story: ChaosStory) -> bool:
        if self._crew.interrupted:
            return False
        if is_sturdy(self._stage, story, anomaly):
            self._sturdy.add(anomaly)  # from here on, shrinking must keep it so
            return True
        return anomaly not in self._sturdy and self._stage.shows(story, anomaly)
