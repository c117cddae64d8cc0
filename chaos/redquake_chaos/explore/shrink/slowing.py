"""Gives a story the time that real nodes take to elect.

Shrinking leaves no more time than simulated nodes need. Slowing the whole story, leases included,
keeps all of it in the same order and only makes the nodes seem quicker.
"""

from msgspec.structs import replace

from redquake_chaos.execute.robustness import at_pace, is_robust
from redquake_chaos.execute.setup import Setup
from redquake_core.chaos import ChaosStory, Settings
from redquake_core.steps import Await, Burst, LastingFault, Step

_FACTORS = (1, 2, 3, 4)


def slow_enough(setup: Setup, story: ChaosStory, anomaly: str) -> ChaosStory:
    """The story, slowed no more than it takes to show `anomaly` at its system's real pace too."""
    real_pace = setup.scenario.systems[story.settings.nodes].real_pace
    if not real_pace:
        return story
    fit = []
    for slower in (_slowed(story, factor) for factor in _FACTORS):
        there, as_run_there = at_pace(setup, slower, real_pace)
        if there.shows(as_run_there, anomaly) and setup.shows(slower, anomaly):
            if is_robust(setup, slower, anomaly):
                return slower
            fit.append(slower)
    return fit[0] if fit and not is_robust(setup, story, anomaly) else story


def _slowed(story: ChaosStory, factor: int) -> ChaosStory:
    def slowed(step: Step) -> Step:
        if isinstance(step, LastingFault):
            step = replace(step, duration_ms=step.duration_ms * factor)
        elif isinstance(step, Await):
            step = replace(step, limit_ms=step.limit_ms * factor)
        elif isinstance(step, Burst):
            step = replace(step, spacing_ms=step.spacing_ms * factor)
        return replace(step, gap_ms=step.gap_ms * factor)

    settings = replace(story.settings, lease_ms=story.settings.lease_ms * factor)
    if settings.timeout_ms < Settings().timeout_ms:  # the usual one is there to be long enough
        settings = replace(settings, timeout_ms=settings.timeout_ms * factor)
    return replace(story, settings=settings, steps=tuple(map(slowed, story.steps)))
