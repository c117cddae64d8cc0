"""Shrinks a failing story, keeping it one that would fail on other networks too."""

import dataclasses
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from operator import itemgetter

from msgspec.structs import replace

from redquake_chaos.execute.executor import Executor
from redquake_chaos.execute.real_time import RealTimeExecutor
from redquake_chaos.execute.robustness import anchored, is_robust
from redquake_chaos.execute.schedule import Timed, open_burst, schedule, timed, with_gaps
from redquake_chaos.execute.setup import Run, Setup
from redquake_chaos.explore.shrink.real import shrink_by_running
from redquake_chaos.explore.shrink.simpler import plainer_stories, simpler_steps
from redquake_chaos.explore.shrink.slowing import slow_enough
from redquake_chaos.explore.shrink.witness_cuts import cut_to_witness
from redquake_core.chaos import ChaosStory, Settings, is_of_kind
from redquake_core.history import NS_PER_MS
from redquake_core.reducer import SHRINK_SECONDS, reduce
from redquake_core.steps import MAX_STORY_MS, Burst, LastingFault, Operation

_FEW_STEPS = 6
_READABLE_STEPS = 12
_SHARE_OF_TIME_IN_A_HURRY = 0.6
_LEADS_IN_MS = (0, 1000, 5000, MAX_STORY_MS)


def shrink(executor: Executor, runs: Sequence[Run], anomaly: str, seconds: float) -> Run:
    if isinstance(executor, RealTimeExecutor):
        return shrink_by_running(executor, runs[0], anomaly, seconds * 0.7)
    stories = [run.story for run in runs[:4]]
    return executor.run(
        shrink_stories(executor.setup, stories, anomaly, lambda: executor.interrupted, seconds)
    )


def shrink_stories(
    setup: Setup,
    stories: Sequence[ChaosStory],
    anomaly: str,
    interrupted: Callable[[], bool],
    seconds: float = SHRINK_SECONDS,
) -> ChaosStory:
    """The best that can be made of any of these failing stories, in `seconds` at most.

    One story can shrink into a corner, so more are tried until two end equally well.
    """
    deadline_s = time.monotonic() + seconds
    hurry_s = deadline_s - seconds * _SHARE_OF_TIME_IN_A_HURRY
    ends: list[tuple[tuple[bool, int], ChaosStory]] = []
    for story in stories:
        if setup.is_costly:
            story = cut_to_witness(
                setup, story, anomaly, lambda: interrupted() or time.monotonic() > hurry_s
            )
        abridged = dataclasses.replace(setup, to_the_end=setup.scenario.shrinks_with_ending)
        quickest = abridged if abridged.shows(story, anomaly) else setup
        test = _Test(quickest, anomaly, is_robust(quickest, story, anomaly), interrupted, hurry_s)
        shrunk = _shrink_one(setup, _trimmed(story, test), cache(test.fails), deadline_s)
        if not setup.shows(shrunk, anomaly):  # with the final read, it goes by another name
            test.setup = setup
            shrunk = _shrink_one(setup, story, cache(test.fails), deadline_s)
        ends.append(((not test.robust, len(shrunk.steps)), shrunk))
        ends.sort(key=itemgetter(0))
        agreed = len(ends) > 1 and ends[0][0] == ends[1][0]
        short_enough = setup.is_costly and ends[0][0] <= (False, _FEW_STEPS)
        if agreed or short_enough or interrupted() or time.monotonic() > deadline_s:
            break
    return slow_enough(setup, anchored(setup, ends[0][1], anomaly), anomaly)


@dataclass
class _Test:
    setup: Setup
    anomaly: str
    robust: bool  # once a story is, only robust ones may take its place
    interrupted: Callable[[], bool]
    hurry_s: float  # from then on, a story short enough to read matters more than a robust one

    def fails(self, story: ChaosStory) -> bool:
        longest_ms = self.setup.scenario.longest_fault_ms
        if any(isinstance(s, LastingFault) and s.duration_ms > longest_ms for s in story.steps):
            return False
        if self.interrupted() or not self.setup.shows(story, self.anomaly):
            return False
        if len(story.steps) > _READABLE_STEPS and time.monotonic() > self.hurry_s:
            self.robust = False
            return True
        if is_robust(self.setup, story, self.anomaly):
            self.robust = True
            return True
        return not self.robust


def _trimmed(story: ChaosStory, test: _Test) -> ChaosStory:
    """A quick first cut, to the operations shortly before it went wrong, and earlier faults."""
    setup = test.setup
    recording = setup.record(story)
    findings = setup.judge(recording).findings
    found = next(each for each in findings if is_of_kind(each.anomaly, test.anomaly))
    if not found.operations:
        return story
    times_ms = [recording.history[each.index].time // NS_PER_MS for each in found.operations]
    steps = schedule(story.steps, story.settings.clients, setup.scenario.workload.operations)
    for lead_ms in _LEADS_IN_MS:
        kept = [
            (at_ms, step)
            for at_ms, step in steps
            if at_ms <= max(times_ms)
            and (at_ms >= min(times_ms) - lead_ms or not isinstance(step, Operation))
        ]
        if kept and test.fails(trimmed := replace(story, steps=with_gaps(kept))):
            return trimmed
    return story


def _shrink_one(
    setup: Setup, story: ChaosStory, fails: Callable[[ChaosStory], bool], deadline_s: float
) -> ChaosStory:
    clients, operations = story.settings.clients, setup.scenario.workload.operations

    def open_up(step: Timed) -> Iterator[Sequence[Timed]]:
        if isinstance(step[1], Burst):
            yield list(open_burst(step[0], step[1], clients, operations))

    def reduced(
        story: ChaosStory,
        simpler: Callable[[Timed], Iterator[Sequence[Timed]]],
        rewrites: Callable[[list[Timed]], Iterator[list[Timed]]] = lambda steps: iter(()),
    ) -> ChaosStory:
        for setting in ("timeout_ms", "lease_ms"):
            usual = replace(story.settings, **{setting: getattr(Settings(), setting)})
            if usual != story.settings and fails(replace(story, settings=usual)):
                story = replace(story, settings=usual)
        # Steps carry their times here, so that deleting one moves no other.
        steps = reduce(
            [(at_ms, replace(step, gap_ms=0)) for at_ms, step in timed(story.steps)],
            lambda steps: fails(replace(story, steps=with_gaps(steps))),
            simpler=simpler,
            rewrites=rewrites,
            seconds=deadline_s - time.monotonic(),
        )
        return replace(story, steps=with_gaps(steps))

    story = reduced(story, open_up)
    while time.monotonic() < deadline_s:
        before, story = story, reduced(story, simpler_steps, plainer_stories)
        if story == before:
            break
    return story
