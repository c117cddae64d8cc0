"""The other conditions under which a story is tried, to see whether it would fail elsewhere too.

The shortest story is often a race that real servers never lose. So a story is *robust* only if it
also fails under five other seeds, with latencies from none to ten times the usual, and with nodes
that are quicker or slower to react.
"""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from redquake_chaos.execute.setup import Setup
from redquake_core.chaos import USUAL_LATENCY_US, ChaosStory
from redquake_core.steps import Await
from redquake_worlds.systems import System

_OTHER_LATENCY_FACTORS = (10, 0, 1, 1, 1, 1, 1, 3)
_NEWS_SPREADS_MS = 600  # sentinels pass it on every 500 ms


@dataclass(frozen=True)
class Condition:
    pace: tuple[tuple[str, str], ...] = ()  # settings of the nodes
    network: int = 0  # from 1 on, another seed and latency
    hears_late: bool = False  # a real world hears of an election once the news has spread

    def applied(self, setup: Setup, story: ChaosStory) -> tuple[Setup, ChaosStory]:
        if self.pace:
            system = setup.scenario.systems[story.settings.nodes].with_settings(dict(self.pace))
            scenario = dataclasses.replace(setup.scenario, system=system)
            setup = dataclasses.replace(setup, scenario=scenario)
            story = replace(story, settings=replace(story.settings, nodes=None))
        if self.network:
            latency_us = USUAL_LATENCY_US * _OTHER_LATENCY_FACTORS[self.network - 1]
            story = replace(story, seed=story.seed + self.network, latency_us=latency_us)
        if self.hears_late:
            steps = (
                replace(step, gap_ms=step.gap_ms + _NEWS_SPREADS_MS * isinstance(before, Await))
                for before, step in zip((None, *story.steps), story.steps, strict=False)
            )
            story = replace(story, steps=tuple(steps))
        return setup, story


def at_pace(settings: Mapping[str, str]) -> Condition:
    return Condition(pace=tuple(settings.items()))


def other_conditions(system: System) -> list[Condition]:
    return [
        *map(at_pace, system.other_paces),
        *([Condition(hears_late=True)] if system.real_pace else []),
        *(Condition(network=number + 1) for number in range(len(_OTHER_LATENCY_FACTORS))),
    ]
