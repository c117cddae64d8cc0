"""Searches a real world: first with what the simulation suggests, then with stories of its own."""

import itertools
import math
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass

from redquake_chaos.execute.cancellation import Cancelled
from redquake_chaos.execute.fitting import cut_to, opened, promise_of, without_unseen_triggers
from redquake_chaos.execute.process_pool import ProcessPool
from redquake_chaos.execute.real_time import Run, ThreadPool
from redquake_chaos.execute.setup import Setup
from redquake_chaos.explore.batches import Batch
from redquake_chaos.explore.presearch import presearch, simulated
from redquake_chaos.explore.random_stories import draw_stories
from redquake_chaos.explore.search import first_anomalies
from redquake_chaos.explore.shrink.real import shrink_by_running
from redquake_chaos.recording import Recording
from redquake_chaos.results.result import Failure
from redquake_chaos.results.sample import Sample
from redquake_core.budget import Budget, Progress
from redquake_core.chaos import ChaosStory, Settings
from redquake_core.errors import UsageError
from redquake_core.reducer import SHRINK_SECONDS
from redquake_worlds.external.memory import OutOfMemory

_TRIES = 3  # of one story, to see how well it repeats
_SHARE_FOR_SHRINKING = 0.7  # of `SHRINK_SECONDS`; the rest is for those tries
_SCOUTING_SHARE_IF_KNOWN_TO_BREAK = 0.5
_SCOUTING_SHARE = 0.1
_BETWEEN_SCOUTINGS_S = 8.0
_LONGEST_STORY_MS = 7000
_SHORTEST_STORY_MS = 2500
_STORIES_A_DRAW = 30
_ABOUT_SPEED = frozenset({"late", "stalled"})  # a busy machine can cause these by itself


@dataclass
class _Candidate:
    run: Run
    repeats: list[bool]  # whether each run of its story showed it; empty if it is not yet shrunk


class RealSearch:
    def __init__(self, setup: Setup, pool: ProcessPool, progress: Progress) -> None:
        self._run = Batch()
        self.tally = self._run.tally
        self._setup = setup
        self._twin = simulated(setup)
        self._pool = pool
        self._progress = progress
        self._threads = ThreadPool(setup, pool.jobs, self._goes_on)
        self._leads: dict[str, _Candidate] = {}
        self._dry_runs: dict[ChaosStory, Recording] = {}
        self._budget = Budget(math.inf)
        self._begun = 0
        # What the last round of done took beside their steps, or else a guess.
        final_read = setup.scenario.workload.final_read(Settings())
        guess_ms: float = sum(wait_ms for wait_ms, _ in final_read)
        self._overheads_ms = deque([guess_ms], maxlen=self._threads.size)

    @property
    def sample(self) -> Sample | None:
        return self._run.sample

    def explore(self, seed: int, budget: Budget) -> None:
        self._budget = budget
        weakness = self._setup.scenario.breaks
        share = _SCOUTING_SHARE_IF_KNOWN_TO_BREAK if weakness else _SCOUTING_SHARE
        drawn = self._drawn(seed)
        for turn in itertools.count():
            seconds = min(budget.seconds * share, budget.seconds_left)
            for story in self._presearch(seed + turn, seconds):
                self._try(story)
            is_missing = weakness is not None and weakness.anomaly not in self._leads
            scouts_again = is_missing and self._twin is not None
            if not self._found():
                self._run_drawn(drawn, _BETWEEN_SCOUTINGS_S if scouts_again else math.inf)
            if self._found() or not scouts_again or not self._has_room() or self._pool.interrupted:
                return

    def failures(self) -> Iterator[Failure]:
        anomalies = first_anomalies(self._setup, self._leads)
        for anomaly in anomalies:
            run, repeats = self._leads[anomaly].run, self._leads[anomaly].repeats
            if not repeats:
                seconds = SHRINK_SECONDS * _SHARE_FOR_SHRINKING / len(anomalies)
                try:
                    run = shrink_by_running(self._threads, self._twin, run, anomaly, seconds)
                    repeats = [True, *(each.shows(anomaly) for each in self._again(run.story))]
                except OutOfMemory:
                    raise
                except UsageError:
                    pass  # what was seen is still worth telling
            if len(repeats) > 1:
                self.tally.notes.append(
                    f"The story showed it on {sum(repeats)} of {len(repeats)} done."
                )
            yield Failure(anomaly, run.story, run.recording, not all(repeats))

    def _presearch(self, seed: int, seconds: float) -> list[ChaosStory]:
        if self._twin is None:
            return []
        self._progress(self._budget.share_used, "scouting in the simulation")
        try:
            return presearch(self._twin, self._pool, seed, seconds)
        except UsageError as error:  # code that cannot be simulated is one reason to be here
            self._twin = None
            self.tally.notes.append(f"The simulation could not scout ahead: {error}")
            return []

    def _goes_on(self) -> bool:
        self._progress(self._budget.share_used, self.tally.progress)
        return not self._pool.interrupted

    def _found(self) -> bool:
        return self._setup.scenario.is_settled_by(self._leads)

    def _try(self, story: ChaosStory) -> None:
        runs = self._budget.runs
        tries = _TRIES if runs is None else min(_TRIES, runs - self._begun)
        self._begun += tries
        done = list(self._threads.run([story] * tries))
        for run in done:
            for anomaly in self._take(run):
                repeats = [each.shows(anomaly) for each in done]
                if sum(repeats) == _TRIES or anomaly not in _ABOUT_SPEED:
                    self._leads.setdefault(anomaly, _Candidate(run, repeats))

    def _run_drawn(self, drawn: Iterator[ChaosStory], seconds: float) -> None:
        unhurried_until_s = time.monotonic() + _SHORTEST_STORY_MS * 2 / 1000

        def hurries() -> bool:
            return self._room_ms() <= 0 and time.monotonic() >= unhurried_until_s

        fitted = self._while_there_is_room(drawn, time.monotonic() + seconds)
        with suppress(Cancelled), closing(self._threads.run(fitted, hurries=hurries)) as done:
            for run in done:
                for anomaly in self._take(run):
                    if anomaly not in self._leads and self._is_no_accident(run, anomaly):
                        self._leads[anomaly] = _Candidate(run, [])
                if self._found():
                    return

    def _is_no_accident(self, run: Run, anomaly: str) -> bool:
        if anomaly not in _ABOUT_SPEED:
            return True
        if sum(each.shows(anomaly) for each in self._again(run.story)) == _TRIES - 1:
            return True
        note = f"A story showed `{anomaly}` only once, as a busy machine can; it does not count."
        if note not in self.tally.notes:
            self.tally.notes.append(note)
        return False

    def _again(self, story: ChaosStory) -> Iterable[Run]:
        return self._threads.run([story] * (_TRIES - 1))

    def _take(self, run: Run) -> list[str]:
        self._run.count(self._setup, run.story, run.recording, run.judgement)
        self._budget.runs_done = self.tally.stories
        steps_ms = max((at_ms for at_ms, _ in opened(self._setup, run.story)), default=0)
        self._overheads_ms.append(run.seconds * 1000 - steps_ms)
        return self._setup.anomalies(run.judgement)

    def _drawn(self, seed: int) -> Iterator[ChaosStory]:
        system = self._setup.scenario.system
        for number in itertools.count():
            name = f"{seed} {self._setup.scenario.name} real {number}"
            if self._twin is None:
                drawn = draw_stories(self._setup, name, _STORIES_A_DRAW, self._dry_run)
            else:
                drawn = draw_stories(self._twin, name, _STORIES_A_DRAW)
            fitted = (
                cut_to(without_unseen_triggers(each, system), _LONGEST_STORY_MS) for each in drawn
            )
            yield from sorted(fitted, key=lambda story: promise_of(story, system), reverse=True)

    def _dry_run(self, setup: Setup, story: ChaosStory) -> Recording:
        """Only once, since it costs real seconds. Raises `Cancelled` if it is interrupted."""
        if story not in self._dry_runs:
            done = list(ThreadPool(setup, 1, self._goes_on).run([story]))
            if not done:
                raise Cancelled
            self._dry_runs[story] = done[0].recording
        return self._dry_runs[story]

    def _while_there_is_room(
        self, drawn: Iterator[ChaosStory], until_s: float
    ) -> Iterator[ChaosStory]:
        while self._has_room() and time.monotonic() < until_s:
            self._begun += 1
            story = next(drawn)  # first, as drawing takes time
            length_ms = min(max(self._room_ms(), _SHORTEST_STORY_MS), _LONGEST_STORY_MS)
            yield cut_to(story, int(length_ms))

    def _has_room(self) -> bool:
        """However short the time, one round is run."""
        if self._budget.runs is not None:
            return self._begun < self._budget.runs
        return self._begun < self._threads.size or self._room_ms() >= _SHORTEST_STORY_MS

    def _room_ms(self) -> float:
        """For the steps of a story that starts now, so that its ending is in time."""
        return self._budget.seconds_left * 1000 - max(self._overheads_ms)
