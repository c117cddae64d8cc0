"""Shrinks a failing story, keeping it one that would fail on other networks too.

The shortest story is often a race that real servers never lose. So a story is *sturdy* only if it
also fails under five other seeds, and with latencies from none to ten times the usual.
"""

import time
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from redquake_chaos.player import Stage
from redquake_chaos.schedule import Timed, open_burst, timed, with_gaps
from redquake_chaos.simpler import plainer_stories, simpler_steps
from redquake_core.chaos import USUAL_LATENCY_US, ChaosStory, Settings
from redquake_core.reducer import SHRINK_SECONDS, reduce
from redquake_core.steps import Burst

_OTHER_LATENCY_FACTORS = (10, 0, 1, 1, 1, 1, 1, 3)


def is_sturdy(stage: Stage, story: ChaosStory, anomaly: str) -> bool:
    others = (
        replace(story, seed=story.seed + offset, latency_us=USUAL_LATENCY_US * factor)
        for offset, factor in enumerate(_OTHER_LATENCY_FACTORS, 1)
    )
    return stage.shows(story, anomaly) and all(stage.shows(other, anomaly) for other in others)


def shrink(stage: Stage, story: ChaosStory, fails: Callable[[ChaosStory], bool]) -> ChaosStory:
    deadline_s = time.monotonic() + SHRINK_SECONDS
    clients, operations = story.settings.clients, stage.scenario.workload.operations

    def open_up(step: Timed) -> Iterator[Sequence[Timed]]:
        if isinstance(step[1], Burst):
            yield list(open_burst(step[0], step[1], clients, operations))

    def reduced(
        story: ChaosStory,
        simpler: Callable[[Timed], Iterator[Sequence[Timed]]],
        rewrites: Callable[[list[Timed]], Iterator[list[Timed]]] = lambda steps: iter(()),
    ) -> ChaosStory:
        usual = replace(story, settings=Settings(clients=clients))
        if usual != story and fails(usual):
            story = usual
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
