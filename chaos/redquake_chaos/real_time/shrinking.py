"""Shrinks a story by real plays. Time allows few rounds, so each tries many candidates at once."""

import time
from contextlib import closing
from itertools import chain

from msgspec.structs import replace

from redquake_chaos.player import Stage
from redquake_chaos.real_time.troupe import Played, Troupe
from redquake_chaos.schedule import Timed, schedule, with_gaps
from redquake_chaos.shrinking import shrink
from redquake_core.chaos import ChaosStory, is_of_kind
from redquake_core.history import NS_PER_MS
from redquake_core.reducer import reduce
from redquake_core.steps import Operation

_SHARE_FOR_THE_SIMULATION = 0.3
_LEADS_IN_MS = (50, 1000, 2500)  # even the first allows for an operation that started late
_OFFERING_S = 0.1


def shrink_by_playing(
    troupe: Troupe, twin: Stage | None, played: Played, anomaly: str, seconds: float
) -> Played:
    """The play of the shortest story that was seen to show `anomaly`."""
    stop_s = time.monotonic() + seconds
    candidates = _near_the_finding(troupe.stage, played, anomaly)
    if twin is not None and twin.shows(played.story, anomaly):
        budget_s = seconds * _SHARE_FOR_THE_SIMULATION
        candidates.insert(0, shrink(twin, [played.story], anomaly, lambda: False, budget_s))
    tried = {played.story}
    while troupe.goes_on() and time.monotonic() < stop_s:
        offers = chain(candidates, _deletions(troupe.stage, played.story))
        wave = [story for story in dict.fromkeys(offers) if story not in tried][: troupe.size]
        if not wave:
            break
        tried.update(wave)
        with closing(troupe.play(wave, stop_s=stop_s)) as plays:
            showing = [each for each in plays if each.shows(anomaly)]
        best = min([played, *showing], key=lambda each: len(_opened(troupe.stage, each.story)))
        if best is not played:
            played, candidates = best, []
    return played


def _opened(stage: Stage, story: ChaosStory) -> list[Timed]:
    steps = schedule(story.steps, story.settings.clients, stage.scenario.workload.operations)
    return [(at_ms, replace(step, gap_ms=0)) for at_ms, step in steps]


def _near_the_finding(stage: Stage, played: Played, anomaly: str) -> list[ChaosStory]:
    """Only the operations shortly before it went wrong, and the earlier faults."""
    found = next(each for each in played.judgement.findings if is_of_kind(each.anomaly, anomaly))
    indexes = [each.index for each in found.operations] or [found.culprit or 0]
    times_ms = [played.recording.history[index].time // NS_PER_MS for index in indexes]
    before = [each for each in _opened(stage, played.story) if each[0] <= max(times_ms)]
    stories = []
    for lead_ms in _LEADS_IN_MS:
        from_ms = min(times_ms) - lead_ms
        kept = (each for each in before if each[0] >= from_ms or not isinstance(each[1], Operation))
        stories.append(replace(played.story, steps=with_gaps(kept)))
    return stories


def _deletions(stage: Stage, story: ChaosStory) -> list[ChaosStory]:
    """What the reducer would try, in its order, if none of it failed."""
    offers: list[ChaosStory] = []

    def note(steps: list[Timed]) -> bool:
        offers.append(replace(story, steps=with_gaps(steps)))
        return False

    reduce(_opened(stage, story), note, seconds=_OFFERING_S)
    return offers
