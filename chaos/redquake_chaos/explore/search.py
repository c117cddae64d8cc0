"""Searches the simulation for stories that break a claim, and shrinks them."""

import itertools
from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

from redquake_chaos.execute.process_pool import ProcessPool
from redquake_chaos.execute.robustness import is_robust
from redquake_chaos.execute.setup import Setup
from redquake_chaos.explore.batches import Batch, Tally, batch_stories, run_batch
from redquake_chaos.explore.shrink.shrinker import shrink
from redquake_chaos.results.result import Failure
from redquake_chaos.results.sample import Sample
from redquake_core.budget import Budget, Progress
from redquake_core.chaos import NEVER_EXPECTED, ChaosStory
from redquake_core.reducer import SHRINK_SECONDS

_MAX_ANOMALIES = 3
_LEADS_TO_SHRINK = 4
_MAX_FLIMSY_LEADS = 40  # after this many that hang on timing, stop hoping for a robust one
_BATCHES_FOR_MORE_LEADS = 4
_BATCHES_FOR_A_STURDY_LEAD = 12


def first_anomalies(setup: Setup, anomalies: Collection[str]) -> list[str]:
    """One cause can show as many anomalies, so only the first few share the time to shrink."""
    weakness = setup.scenario.breaks
    first = {*NEVER_EXPECTED, weakness.anomaly if weakness else None}
    return sorted(anomalies, key=lambda anomaly: anomaly not in first)[:_MAX_ANOMALIES]


def _batch_sizes(size: int, runs: int | None) -> Iterator[int]:
    if runs is None:
        return itertools.repeat(size)
    return (min(size, runs - done) for done in range(0, runs, size))


@dataclass
class _Candidates:
    """The stories that show one anomaly."""

    wanted: int  # how many robust ones are enough
    first_seen_at: int  # the count of batches run by then
    robust: list[ChaosStory] = field(default_factory=list)
    others: list[ChaosStory] = field(default_factory=list)
    is_closed: bool = False  # the search may go on for other anomalies

    @property
    def full(self) -> bool:
        is_enough = len(self.robust) >= self.wanted or len(self.others) >= _MAX_FLIMSY_LEADS
        return is_enough or self.is_closed

    def gathered(self, batches_run: int, time_is_up: bool) -> bool:
        """More leads shrink better, but a rare failure is not worth a long wait for another."""
        patience = _BATCHES_FOR_MORE_LEADS
        if not (self.robust or time_is_up):
            patience = _BATCHES_FOR_A_STURDY_LEAD
        return self.full or batches_run >= self.first_seen_at + patience


class Search:
    def __init__(self, setup: Setup, pool: ProcessPool, progress: Progress) -> None:
        self.tally = Tally()
        self.sample: Sample | None = None
        self._setup = setup
        self._pool = pool
        self._progress = progress
        self._batches = 0
        self._leads: dict[str, _Candidates] = {}

    def explore(self, seed: int, budget: Budget, *, may_overrun: bool = True) -> None:
        """To gather more leads, once it has one, it may go on past its budget."""
        if self._pool.interrupted:
            return
        sizes = _batch_sizes(batch_stories(self._setup), budget.runs)
        tasks = (partial(run_batch, self._setup, seed, *batch) for batch in enumerate(sizes))
        with closing(self._pool.in_order(tasks)) as batches:
            for batch in batches:
                self._take(batch)
                budget.runs_done = self.tally.stories
                self._progress(budget.share_used, self.tally.progress)
                out_of_time = budget.spent and not may_overrun
                if self._done(budget) or out_of_time or self._pool.interrupted:
                    return

    def shrunk(self) -> Iterator[tuple[str, ChaosStory]]:
        anomalies = first_anomalies(self._setup, self._leads)
        for anomaly in anomalies:
            self._progress(1.0, "shrinking")
            leads = self._leads[anomaly]
            stories = [*leads.robust, *leads.others][:_LEADS_TO_SHRINK]
            seconds = SHRINK_SECONDS / len(anomalies)
            shrunk = shrink(self._setup, stories, anomaly, lambda: self._pool.interrupted, seconds)
            yield anomaly, shrunk

    def failures(self) -> Iterator[Failure]:
        for anomaly, story in self.shrunk():
            robust = is_robust(self._setup, story, anomaly)
            yield Failure(anomaly, story, self._setup.record(story), timing_dependent=not robust)

    def _take(self, batch: Batch) -> None:
        self.tally.add(batch.tally)
        self._batches += 1
        if batch.sample and (self.sample is None or batch.sample.effort > self.sample.effort):
            self.sample = batch.sample
        for anomaly, story in batch.failures:
            wanted = 1 if self._setup.is_costly else _LEADS_TO_SHRINK
            leads = self._leads.setdefault(anomaly, _Candidates(wanted, self._batches))
            if not leads.full:
                robust = is_robust(self._setup, story, anomaly)
                (leads.robust if robust else leads.others).append(story)

    def _done(self, budget: Budget) -> bool:
        """Gathering leads counts as shrinking, so that the clock has no say in which story wins."""
        weakness = self._setup.scenario.breaks
        found = [
            leads
            for anomaly, leads in self._leads.items()
            if weakness is None or anomaly == weakness.anomaly
        ]
        if not found:
            return budget.spent
        for leads in found:
            leads.is_closed = leads.gathered(self._batches, budget.spent)
        is_settled = budget.spent or self._setup.scenario.is_settled_by(self._leads)
        return is_settled and any(leads.is_closed for leads in found)
