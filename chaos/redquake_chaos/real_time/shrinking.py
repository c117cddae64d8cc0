"""Shrinks a story by real plays. Time allows few rounds, so each tries many candidates at once."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain

from msgspec.structs import replace

from redquake_chaos.real_time.fitting import opened
from redquake_chaos.real_time.troupe import Played, Troupe
from redquake_chaos.schedule import Timed, with_gaps
from redquake_chaos.shrinking import shrink
from redquake_chaos.stage import Stage
from redquake_chaos.workloads import name_of
from redquake_core.chaos import ChaosStory, is_of_kind
from redquake_core.history import NS_PER_MS
from redquake_core.reducer import reduce
from redquake_core.steps import Fault, Operation, client_name

_SHARE_FOR_THE_SIMULATION = 0.3
_LEADS_IN_MS = (0, 300, 1500)
_OFFERING_S = 0.1


def shrink_by_playing(
    troupe: Troupe, twin: Stage | None, played: Played, anomaly: str, seconds: float
) -> Played:
    """The play of the shortest story that was seen to show `anomaly`."""
    stop_s = time.monotonic() + seconds
    stage = troupe.stage
    hunches = []
    if twin is not None and twin.shows(played.story, anomaly):
        budget_s = seconds * _SHARE_FOR_THE_SIMULATION
        hunches.append(shrink(twin, [played.story], anomaly, lambda: False, budget_s))
    tried = set()
    while troupe.goes_on() and time.monotonic() < stop_s:
        length = _length(stage, played.story)
        offers = chain(hunches, _around_finding(stage, played, anomaly), _deletions(stage, played))
        new = (story for story in dict.fromkeys(offers) if story not in tried)
        wave = [story for story in new if _length(stage, story) < length][: troupe.size]
        if not wave:
            break
        tried.update(wave)
        played = _shortest_to_show(troupe, wave, anomaly, stop_s) or played
    return played


def _shortest_to_show(
    troupe: Troupe, stories: Sequence[ChaosStory], anomaly: str, stop_s: float
) -> Played | None:
    """It does not wait for those that could do no better."""
    length = partial(_length, troupe.stage)
    playing = set(stories)
    best = None
    with closing(troupe.play(stories, stop_s=stop_s)) as plays:
        for played in plays:
            playing.remove(played.story)
            if played.shows(anomaly) and (
                best is None or length(played.story) < length(best.story)
            ):
                best = played
            if best and all(length(story) >= length(best.story) for story in playing):
                break
    return best


def _around_finding(stage: Stage, played: Played, anomaly: str) -> Iterator[ChaosStory]:
    """The operations of its proof and those just before each, with the faults that had begun."""
    found = next(each for each in played.judgement.findings if is_of_kind(each.anomaly, anomaly))
    steps = opened(stage, played.story)
    causes = _positions_of_operations(steps, played)
    proof = [causes[each.index] for each in found.operations if each.index in causes]
    culprit_ms = played.recording.history[found.culprit or 0].time // NS_PER_MS
    end_ms = max((steps[position][0] for position in proof), default=culprit_ms)
    never_struck = {step.kind for _, step in steps if isinstance(step, Fault)} - {
        strike.fault.kind for strike in played.recording.began
    }
    for lead_ms in _LEADS_IN_MS:
        yield _story_of(
            played.story,
            (
                (at_ms, step)
                for position, (at_ms, step) in enumerate(steps)
                if at_ms <= end_ms and step.kind not in never_struck
                if not isinstance(step, Operation)
                or position in proof
                or any(0 <= steps[each][0] - at_ms < lead_ms for each in proof)
            ),
        )


def _positions_of_operations(steps: Sequence[Timed], played: Played) -> dict[int, int]:
    """The step behind each invocation, by its index. A guess, where a client has skipped some."""
    waiting: dict[str, list[tuple[int, int, str]]] = {}
    for position, (at_ms, step) in enumerate(steps):
        if isinstance(step, Operation):
            queue = waiting.setdefault(client_name(step.client), [])
            queue.append((position, at_ms, name_of(step.do)))
    positions = {}
    for event in played.recording.history:
        if event.type == "invoke":
            queue = waiting.get(played.recording.lanes[event.process], [])
            due = [each for each in queue if each[1] * NS_PER_MS <= event.time]
            if match := next((each for each in due if each[2] == event.f), None):
                positions[event.index] = match[0]
                del queue[: queue.index(match) + 1]
    return positions


def _deletions(stage: Stage, played: Played) -> list[ChaosStory]:
    """What the reducer would try, in its order, if none of it failed."""
    offers: list[ChaosStory] = []

    def note(steps: list[Timed]) -> bool:
        offers.append(_story_of(played.story, steps))
        return False

    reduce(opened(stage, played.story), note, seconds=_OFFERING_S)
    return offers


def _length(stage: Stage, story: ChaosStory) -> int:
    return len(opened(stage, story))


def _story_of(story: ChaosStory, steps: Iterable[Timed]) -> ChaosStory:
    """It starts at once, since every second is one less for shrinking."""
    gapped = with_gaps(steps)
    return replace(story, steps=(*(replace(step, gap_ms=0) for step in gapped[:1]), *gapped[1:]))
