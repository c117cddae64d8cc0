"""Shrinks a story by real runs. Time allows few rounds, so each tries many candidates at once."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain

from msgspec.structs import replace

from redquake_chaos.execute.real_time import RealTimeExecutor
from redquake_chaos.execute.schedule import Timed, with_gaps
from redquake_chaos.execute.setup import Run, Setup
from redquake_core.chaos import ChaosStory, is_of_kind
from redquake_core.history import NS_PER_MS
from redquake_core.reducer import reduce
from redquake_core.steps import Fault, Operation

_LEADS_IN_MS = (0, 300, 1500)
_OFFERING_S = 0.1


def shrink_by_running(threads: RealTimeExecutor, run: Run, anomaly: str, seconds: float) -> Run:
    """The run of the shortest story that was seen to show `anomaly`."""
    stop_s = time.monotonic() + seconds
    setup = threads.setup
    tried = set()
    while not threads.interrupted and time.monotonic() < stop_s:
        length = _length(setup, run.story)
        offers = chain(_around_finding(setup, run, anomaly), _deletions(setup, run))
        new = (story for story in dict.fromkeys(offers) if story not in tried)
        wave = [story for story in new if _length(setup, story) < length][: threads.width]
        if not wave:
            break
        tried.update(wave)
        run = _shortest_to_show(threads, wave, anomaly, stop_s) or run
    return run


def _shortest_to_show(
    threads: RealTimeExecutor, stories: Sequence[ChaosStory], anomaly: str, stop_s: float
) -> Run | None:
    """It does not wait for those that could do no better."""
    length = partial(_length, threads.setup)
    running = set(stories)
    best = None
    with closing(threads.run_together(stories, stop_s=stop_s)) as runs:
        for _, run in runs:
            running.remove(run.story)
            if run.shows(anomaly) and (best is None or length(run.story) < length(best.story)):
                best = run
            if best and all(length(story) >= length(best.story) for story in running):
                break
    return best


def _around_finding(setup: Setup, run: Run, anomaly: str) -> Iterator[ChaosStory]:
    """The operations of its proof and those just before each, with the faults that had begun."""
    found = next(each for each in run.judgement.findings if is_of_kind(each.anomaly, anomaly))
    steps = setup.schedule(run.story)
    causes = run.recording.steps
    proof = [causes[each.index] for each in found.operations if each.index in causes]
    culprit_ms = run.recording.history[found.culprit or 0].time // NS_PER_MS
    end_ms = max((steps[position][0] for position in proof), default=culprit_ms)
    never_struck = {step.kind for _, step in steps if isinstance(step, Fault)} - {
        strike.fault.kind for strike in run.recording.began
    }
    for lead_ms in _LEADS_IN_MS:
        yield _story_of(
            run.story,
            (
                (at_ms, step)
                for position, (at_ms, step) in enumerate(steps)
                if at_ms <= end_ms and step.kind not in never_struck
                if not isinstance(step, Operation)
                or position in proof
                or any(0 <= steps[each][0] - at_ms < lead_ms for each in proof)
            ),
        )


def _deletions(setup: Setup, run: Run) -> list[ChaosStory]:
    """What the reducer would try, in its order, if none of it failed."""
    offers: list[ChaosStory] = []

    def note(steps: list[Timed]) -> bool:
        offers.append(_story_of(run.story, steps))
        return False

    reduce(setup.schedule(run.story), note, seconds=_OFFERING_S)
    return offers


def _length(setup: Setup, story: ChaosStory) -> int:
    return len(setup.schedule(story))


def _story_of(story: ChaosStory, steps: Iterable[Timed]) -> ChaosStory:
    """It starts at once, since every second is one less for shrinking."""
    gapped = with_gaps(steps)
    return replace(story, steps=(*(replace(step, gap_ms=0) for step in gapped[:1]), *gapped[1:]))
