"""One search for every world. It is not told how, or whether, a scenario is known to break.

1. Where the executor has a simulation, that is searched first, and what breaks there is tried
   here. Nothing is reported that a run in this world has not shown.
2. Strategies take turns to propose stories, and each learns from every run. A timed search
   goes on past its time if a kind of fault has yet to strike.
3. After the first failure the search goes on a little, for stories that may shrink better.
4. The candidates of each anomaly are shrunk to one failure.
"""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field

from redquake_chaos.execute.executor import Executor, Repeats
from redquake_chaos.execute.fitting import without_unseen_triggers
from redquake_chaos.execute.move_methods import usable_methods
from redquake_chaos.execute.runner import Cancelled
from redquake_chaos.execute.setup import Run
from redquake_chaos.explore.every_kind import TRIES, EveryKind
from redquake_chaos.explore.guided.search import GuidedSearch
from redquake_chaos.explore.random_stories import RandomStories
from redquake_chaos.explore.shrink.shrinker import READABLE_STEPS, SHRINK_SECONDS, Shrinker
from redquake_chaos.explore.strategy import Strategy
from redquake_chaos.explore.sweep.strategy import Sweep
from redquake_chaos.explore.tally import Tally
from redquake_checkers.locks import SLOW_REFUSAL
from redquake_core.budget import Budget, Progress
from redquake_core.chaos import ChaosStory
from redquake_core.errors import UsageError
from redquake_worlds.external.memory import OutOfMemory
from redquake_worlds.world import WorldError

_MAX_CANDIDATES = 20
_WORK_TO_START = 100  # that any story costs, beside its commands and events
_SLOWNESS = 4  # of programs and workers, which each story must start anew
_PRESEARCH_SHARE = 1 / 3
_BETWEEN_PRESEARCHES_S = 8.0
_UNFINISHED = Repeats(False, "A story was neither fully shrunk nor run again.")

GoesOn = Callable[[Collection[str]], bool]  # given the anomalies found so far


@dataclass(frozen=True)
class Failure:
    anomaly: str
    run: Run
    repeats: Repeats


@dataclass
class _Usage:
    """What a strategy has had of the search's work."""

    strategy: Strategy
    proposed: int = 0
    runs: int = 0
    work: int = 0
    weighted_work: float = 0  # each story's, by the share that the strategy had then

    @property
    def used(self) -> float:
        """Stories that have yet to run count as usual ones."""
        to_come = (self.proposed - self.runs) * (self.work + _WORK_TO_START) / (self.runs + 1)
        return self.weighted_work + to_come / self.strategy.share

    def count(self, run: Run) -> None:
        self.runs += 1
        self.work += _WORK_TO_START + run.work
        self.weighted_work += (_WORK_TO_START + run.work) / self.strategy.share


@dataclass
class Search:
    executor: Executor
    seed: int
    progress: Progress = lambda share_done, note: None
    strategies: Sequence[Strategy] = ()  # the usual ones, unless some are given
    tally: Tally = field(default_factory=Tally)
    notes: list[str] = field(default_factory=list)
    candidates: dict[str, list[Run]] = field(default_factory=dict)  # by anomaly, as first seen
    _confirmed: dict[str, Failure] = field(default_factory=dict)  # shrunk in the simulation
    _every_kind: EveryKind | None = None

    def __post_init__(self) -> None:
        self._simulation = self.executor.simulation

    @property
    def anomalies(self) -> set[str]:
        return {*self._confirmed, *self.candidates}

    def explore(self, budget: Budget, goes_on: GoesOn = lambda anomalies: False) -> None:
        """Until the budget is spent, or soon after a failure. `goes_on` is asked at that point."""
        with suppress(Cancelled):
            for turn in itertools.count():
                is_suggested = self._presearch(self.seed + turn, budget)
                if self.executor.interrupted or (self._confirmed and not goes_on(self.anomalies)):
                    return
                self.strategies = self.strategies or self._usual_strategies()
                # If the simulation broke and this world did not, its next story may do better.
                has_time = 2 * _BETWEEN_PRESEARCHES_S < budget.seconds_left < math.inf
                again = is_suggested and has_time and not self.anomalies
                self._run_strategies(Budget(_BETWEEN_PRESEARCHES_S) if again else budget, goes_on)
                if not again or (self.candidates and not goes_on(self.anomalies)):
                    break
            if budget.runs is None:
                self._try_missing_kinds()

    def failures(self) -> list[Failure]:
        """One for each anomaly that was seen, or that a shrunk story shows."""
        failures = dict(self._confirmed)
        waiting = {each: runs for each, runs in self.candidates.items() if each not in failures}
        if waiting:
            self.progress(1.0, "shrinking")
        unfinished = {each: runs[0] for each, runs in waiting.items()}
        try:
            scenario = self.executor.setup.scenario
            slowness = _SLOWNESS if scenario.runs_programs or scenario.workers else 1
            for run in Shrinker(self.executor, SHRINK_SECONDS * slowness).shrink_each(waiting):
                if failures and len(self.executor.setup.schedule(run.story)) > READABLE_STEPS:
                    unfinished |= dict.fromkeys(waiting.keys() & run.anomalies, run)
                else:
                    failures = self._failures_in(run) | failures
        except OutOfMemory:
            raise
        except WorldError:  # what was seen is still worth telling
            pass
        as_seen = {each: Failure(each, run, _UNFINISHED) for each, run in unfinished.items()}
        return list((as_seen | failures).values())

    def _failures_in(self, run: Run) -> dict[str, Failure]:
        repeats = self.executor.repeats
        return {each: Failure(each, run, repeats(run, each)) for each in self._anomalies(run)}

    def _usual_strategies(self) -> list[Strategy]:
        name = self.executor.setup.scenario.name.rpartition("/")[2]  # from whichever folder
        seed = f"{self.seed} {name}"
        setup = self.executor.setup
        # Only real nodes show the stages of an atomic migration.
        is_atomic = "atomic" in usable_methods(setup.scenario, setup.world)
        stories = RandomStories(
            self.executor if is_atomic else self._simulation or self.executor, seed
        )
        self._every_kind = EveryKind(stories, seed, self.tally.faults)
        return [self._every_kind, stories, GuidedSearch(stories, seed), Sweep(setup, seed)]

    def _try_missing_kinds(self) -> None:
        """Where stories are slow, time can run out before each kind of fault has had its chance."""
        for _ in range(TRIES):
            story = self._every_kind.story() if self._every_kind else None
            if story is None or self.anomalies or self.executor.interrupted:
                return
            for _, run in self.executor.run_all([story], Budget(1, runs=1)):
                self.tally.count(run)
                self._note_doubt(run)
                self.candidates |= {anomaly: [run] for anomaly in self._anomalies(run)}

    def _presearch(self, seed: int, budget: Budget) -> bool:
        """Say whether the simulation suggested a story."""
        if self._simulation is None:
            return False
        self.progress(budget.share_used, "searching the simulation first")
        search = Search(self._simulation, seed)
        try:
            search.explore(Budget(budget.seconds * _PRESEARCH_SHARE))
            suggestions = search.failures()
        except UsageError as error:  # code that cannot be simulated is one reason to be here
            self._simulation = None
            self._note(f"The simulation could not be searched first: {error}")
            return False
        system = self.executor.setup.scenario.system
        for story in dict.fromkeys(each.run.story for each in suggestions):
            run = self.executor.run(without_unseen_triggers(story, system))
            self.tally.count(run)
            self._confirmed = self._failures_in(run) | self._confirmed
        return bool(suggestions)

    def _run_strategies(self, budget: Budget, goes_on: GoesOn) -> None:
        usages = [_Usage(strategy) for strategy in self.strategies]
        proposals: dict[int, tuple[_Usage, ChaosStory]] = {}

        def stories() -> Iterator[ChaosStory]:
            for position in itertools.count():
                for usage in sorted(usages, key=lambda each: each.used):
                    if (story := usage.strategy.propose()) is not None:
                        break
                else:
                    return
                usage.proposed += 1
                proposals[position] = usage, story
                yield story

        work = 0
        closes_at: dict[str, int] = {}  # the work after which an anomaly takes no more candidates
        with closing(self.executor.run_all(stories(), budget)) as runs:
            for position, run in runs:
                proposer, story = proposals.pop(position)
                proposer.count(run)
                self.tally.count(run)
                self._note_doubt(run)
                self.progress(budget.share_used, self.tally.progress)
                for strategy in self.strategies:
                    strategy.learn(run, story if strategy is proposer.strategy else None)
                work += run.work
                for anomaly in self._anomalies(run):
                    closes_at.setdefault(anomaly, work + self.executor.work_after_failure)
                    kept = self.candidates.setdefault(anomaly, [])
                    if work <= closes_at[anomaly] and len(kept) < _MAX_CANDIDATES:
                        kept.append(run)
                if closes_at and work >= min(closes_at.values()) and not goes_on(self.anomalies):
                    return

    def _anomalies(self, run: Run) -> Iterator[str]:
        for anomaly in run.anomalies:
            if self.executor.is_chance(run, anomaly):
                self._note(f"A story showed `{anomaly}` only at times, as a busy machine can.")
            else:
                yield anomaly

    def _note_doubt(self, run: Run) -> None:
        """A busy machine can slow one refusal. If it repeats, the claim cannot be judged."""
        if run.judgement.reason == SLOW_REFUSAL and not self.tally.open_doubt:
            again = self.executor.run(run.story)
            if again.judgement.reason == SLOW_REFUSAL or again.anomalies:
                self.tally.open_doubt = SLOW_REFUSAL

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)
