"""Whether a story would fail elsewhere too.

The shortest story is often a race that real servers never lose. So a story is *robust* only if it
also fails under five other seeds, with latencies from none to ten times the usual, and with nodes
that are quicker or slower to react.
"""

import dataclasses
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from redquake_chaos.execute.schedule import timed
from redquake_chaos.execute.setup import Setup
from redquake_core.chaos import USUAL_LATENCY_US, ChaosStory
from redquake_core.history import NS_PER_MS
from redquake_core.steps import Await, Operation

_OTHER_LATENCY_FACTORS = (10, 0, 1, 1, 1, 1, 1, 3)
_NEWS_SPREADS_MS = 600  # sentinels pass it on every 500 ms
_GAPS_AFTER_ELECTION_MS = (100, 500, 1000)


def is_robust(setup: Setup, story: ChaosStory, anomaly: str) -> bool:
    """Of a story that shows `anomaly`."""
    return all(there.shows(other, anomaly) for there, other in _elsewhere(setup, story))


def at_pace(setup: Setup, story: ChaosStory, pace: Mapping[str, str]) -> tuple[Setup, ChaosStory]:
    system = setup.scenario.systems[story.settings.nodes]
    scenario = dataclasses.replace(setup.scenario, system=system.with_settings(pace))
    its_only_size = replace(story.settings, nodes=None)
    return dataclasses.replace(setup, scenario=scenario), replace(story, settings=its_only_size)


def _elsewhere(setup: Setup, story: ChaosStory) -> Iterator[tuple[Setup, ChaosStory]]:
    for pace in setup.scenario.systems[story.settings.nodes].other_paces:
        yield at_pace(setup, story, pace)
    if setup.scenario.system.real_pace and any(isinstance(step, Await) for step in story.steps):
        yield setup, _slow_to_hear(story)
    for offset, factor in enumerate(_OTHER_LATENCY_FACTORS, 1):
        yield setup, replace(story, seed=story.seed + offset, latency_us=USUAL_LATENCY_US * factor)


def _slow_to_hear(story: ChaosStory) -> ChaosStory:
    """A real world hears of an election only when the news has spread among its nodes."""
    steps = [
        replace(step, gap_ms=step.gap_ms + _NEWS_SPREADS_MS) if isinstance(before, Await) else step
        for before, step in zip((None, *story.steps), story.steps, strict=False)
    ]
    return replace(story, steps=tuple(steps))


def anchored(setup: Setup, story: ChaosStory, anomaly: str) -> ChaosStory:
    """Where a story only lets enough time pass for an election, have it wait for one instead."""
    elections = setup.record(story).later_elections
    if not elections or any(isinstance(step, Await) for step in story.steps):
        return story
    for index, (at_ms, step) in enumerate(timed(story.steps)):
        if at_ms * NS_PER_MS >= elections[0].time and isinstance(step, Operation):
            for gap_ms in _GAPS_AFTER_ELECTION_MS:
                waiting = (Await(), replace(step, gap_ms=gap_ms))
                other = replace(
                    story, steps=story.steps[:index] + waiting + story.steps[index + 1 :]
                )
                if setup.shows(other, anomaly) and is_robust(setup, other, anomaly):
                    return other
            break
    return story
