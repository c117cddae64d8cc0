"""Searches a scenario for a story that breaks its claim."""

import itertools
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

from redquake_chaos.batches import Batch, Tally, batch_stories, run_batch
from redquake_chaos.census import census_of_growth
from redquake_chaos.crew import Crew
from redquake_chaos.errors import WorkersLost
from redquake_chaos.outcome import finding_from, new_result
from redquake_chaos.player import Stage
from redquake_chaos.sample import Sample
from redquake_chaos.shrinking import shrink
from redquake_chaos.sturdiness import is_sturdy
from redquake_chaos.workloads import name_of
from redquake_core.budget import Budget, Progress
from redquake_core.chaos import NEVER_EXPECTED, ChaosResult, ChaosStory
from redquake_core.errors import UsageError
from redquake_core.reducer import SHRINK_SECONDS
from redquake_core.verdict import Outcome

_MAX_ANOMALIES = 3
_LEADS_TO_SHRINK = 4
_MAX_FLIMSY_LEADS = 40  # after this many that hang on timing, stop hoping for a sturdy one
_BATCHES_FOR_MORE_LEADS = 4
_BATCHES_FOR_A_STURDY_LEAD = 12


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
        hunt.explore(seed, Budget(seconds, runs), _batch_sizes(batch_stories(stage), runs))
    except WorkersLost as loss:
        error = None if crew.interrupted else str(loss)
    files: dict[str, bytes] = {}
    findings = [finding_from(stage, story, anomaly, files) for anomaly, story in hunt.shrunk()]
    result = new_result(stage, hunt.tally, findings, None if findings else hunt.doubt())
    if hunt.sample and not findings:
        hunt.sample.add_to(result, files)
    if not crew.interrupted:
        result.evidence.resharding = census_of_growth(stage)
    result.seed = seed
    result.error = error
    result.interrupted = crew.interrupted
    if crew.interrupted and findings:
        result.notes.append("It was interrupted, so a story may be longer than it need be.")
    result.seconds = round(time.monotonic() - started_s, 3)
    return Outcome(result, files)


def _batch_sizes(size: int, runs: int | None) -> Iterator[int]:
    if runs is None:
        return itertools.repeat(size)
    return (min(size, runs - done) for done in range(0, runs, size))


@dataclass
class _Leads:
    """The stories that show one anomaly."""

    wanted: int  # how many sturdy ones are enough
    first_seen_at: int  # the count of batches played by then
    sturdy: list[ChaosStory] = field(default_factory=list)
    others: list[ChaosStory] = field(default_factory=list)

    @property
    def full(self) -> bool:
        return len(self.sturdy) >= self.wanted or len(self.others) >= _MAX_FLIMSY_LEADS

    def gathered(self, batches_played: int, time_is_up: bool) -> bool:
        """More leads shrink better, but a rare failure is not worth a long wait for another."""
        patience = _BATCHES_FOR_MORE_LEADS
        if not (self.sturdy or time_is_up):
            patience = _BATCHES_FOR_A_STURDY_LEAD
        return self.full or batches_played >= self.first_seen_at + patience


class _Hunt:
    def __init__(self, stage: Stage, crew: Crew, progress: Progress) -> None:
        self.tally = Tally()
        self.sample: Sample | None = None
        self._stage = stage
        self._crew = crew
        self._progress = progress
        self._batches = 0
        self._leads: dict[str, _Leads] = {}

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
                if self._done(budget) or self._crew.interrupted:
                    return

    def shrunk(self) -> Iterator[tuple[str, ChaosStory]]:
        """One cause can show as many anomalies, so only the first few share the time."""
        weakness = self._stage.scenario.breaks
        first = {*NEVER_EXPECTED, weakness.anomaly if weakness else None}
        anomalies = sorted(self._leads, key=lambda anomaly: anomaly not in first)[:_MAX_ANOMALIES]
        for anomaly in anomalies:
            self._progress(1.0, "shrinking")
            leads = self._leads[anomaly]
            stories = [*leads.sturdy, *leads.others][:_LEADS_TO_SHRINK]
            seconds = SHRINK_SECONDS / len(anomalies)
            shrunk = shrink(self._stage, stories, anomaly, lambda: self._crew.interrupted, seconds)
            yield anomaly, shrunk

    def doubt(self) -> str | None:
        """Why finding nothing would not show that the claim holds."""
        tally = self.tally
        if self._crew.interrupted:
            return "interrupted before it was done"
        if not tally.stories_judged:
            return tally.unknown_because or "no story was played"
        for operation in self._stage.scenario.workload.operations:
            if not tally.succeeded[name_of(operation)]:
                return f"no {name_of(operation)} ever succeeded"
        if self._stage.faults and not tally.faults:
            return "no fault struck"
        if self._stage.faults and self._stage.scenario.system.offices and not tally.elections:
            return "no election took place"
        if "reshard" in self._stage.faults and not tally.keys_moved:
            return "no key moved to another shard while clients were at work"
        return None

    def _take(self, batch: Batch) -> None:
        self.tally.add(batch.tally)
        self._batches += 1
        if batch.sample and (self.sample is None or batch.sample.effort > self.sample.effort):
            self.sample = batch.sample
        for anomaly, story in batch.failures:
            wanted = 1 if self._stage.is_costly else _LEADS_TO_SHRINK
            leads = self._leads.setdefault(anomaly, _Leads(wanted, self._batches))
            if not leads.full:
                sturdy = is_sturdy(self._stage, story, anomaly)
                (leads.sturdy if sturdy else leads.others).append(story)

    def _done(self, budget: Budget) -> bool:
        """Gathering leads counts as shrinking, so that the clock has no say in which story wins."""
        weakness = self._stage.scenario.breaks
        # A scenario that is known to break is searched on past any other anomaly.
        found = [
            leads
            for anomaly, leads in self._leads.items()
            if weakness is None or anomaly == weakness.anomaly
        ]
        if not found:
            return budget.spent
        return any(leads.gathered(self._batches, budget.spent) for leads in found)
