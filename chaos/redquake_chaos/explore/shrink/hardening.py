"""Versions of a short story that leave more room, so that it may fail under other timings too."""

from bisect import bisect_right
from collections.abc import Iterator

from msgspec.structs import replace

from redquake_chaos.execute.schedule import Timed, timed, with_gaps
from redquake_chaos.execute.setup import Run
from redquake_chaos.recording import Recording
from redquake_core.chaos import ChaosStory, Settings
from redquake_core.history import NS_PER_MS
from redquake_core.steps import (
    Await,
    Delay,
    DropReply,
    Fault,
    LastingFault,
    Operation,
    Reshard,
    Step,
    with_hosts_renamed,
)

_GAPS_AFTER_ELECTION_MS = (100, 500, 1000)
_SPREAD_MS = 100
_MORE_GAP_MS = (100, 1000)
_MORE_DURATION_MS = 2000
_ROOMY_STAGE_MS = 500
_WORKER = "worker-"


def roomier(run: Run, steps: list[Timed]) -> Iterator[ChaosStory]:
    story = run.story
    yield from awaiting_election(run)
    yield from _at_every_worker(run)
    yield replace(story, steps=with_gaps(_spread(steps, run.recording)))
    yield slowed(story, 2)
    yield replace(story, settings=replace(story.settings, lease_ms=story.settings.lease_ms * 2))
    yield replace(story, steps=tuple(map(_longer, story.steps)))
    for index, step in enumerate(story.steps):
        for other in _roomier_steps(step):
            yield _spliced(story, index, other)


def awaiting_election(run: Run) -> Iterator[ChaosStory]:
    """Where a story only lets enough time pass for an election, have it wait for one instead."""
    story, elections = run.story, run.recording.later_elections
    if elections and not any(isinstance(step, Await) for step in story.steps):
        for index, (at_ms, step) in enumerate(timed(story.steps)):
            if at_ms * NS_PER_MS >= elections[0].time and isinstance(step, Operation):
                for gap_ms in _GAPS_AFTER_ELECTION_MS:
                    yield _spliced(story, index, Await(), replace(step, gap_ms=gap_ms))
                return


def _at_every_worker(run: Run) -> Iterator[ChaosStory]:
    """Which worker gets a job is a race, so strike them all."""
    workers = sorted(
        {sender for _, sender, _, _ in run.recording.commands if sender.startswith(_WORKER)}
    )
    for index, step in enumerate(run.story.steps):
        if isinstance(step, Fault) and step.host in workers and not step.also and workers[1:]:
            others = [each for each in workers if each != step.host]
            if step.trigger is None:
                yield _spliced(run.story, index, replace(step, also=tuple(others)))
            else:
                at_once = replace(step, gap_ms=0)
                copies = (with_hosts_renamed(at_once, {step.host: each}) for each in others)
                yield _spliced(run.story, index, step, *copies)


def slowed(story: ChaosStory, factor: int) -> ChaosStory:
    """With its leases slowed too, all keeps its order, and the nodes only seem quicker."""

    def slower(step: Step) -> Step:
        if isinstance(step, LastingFault):
            step = replace(step, duration_ms=step.duration_ms * factor)
        elif isinstance(step, Await):
            step = replace(step, limit_ms=step.limit_ms * factor)
        return replace(step, gap_ms=step.gap_ms * factor)

    settings = replace(story.settings, lease_ms=story.settings.lease_ms * factor)
    if settings.timeout_ms < Settings().timeout_ms:  # the usual one is there to be long enough
        settings = replace(settings, timeout_ms=settings.timeout_ms * factor)
    return replace(story, settings=settings, steps=tuple(map(slower, story.steps)))


def _spread(steps: list[Timed], recording: Recording) -> Iterator[Timed]:
    """Steps and the ends of faults keep their order, with more time between each two."""
    ends_ns = {strike.step: event.time for strike, event in recording.ended.items()}
    began_ns = {strike.step: event.time for strike, event in recording.began.items()}
    moments_ns = sorted({*recording.steps_ns, *ends_ns.values()})

    def later_ms(time_ns: int) -> int:
        return _SPREAD_MS * (bisect_right(moments_ns, time_ns) - 1)

    for position, taken_ns in enumerate(recording.steps_ns):
        at_ms, step = steps[position]
        if isinstance(step, LastingFault) and position in ends_ns:
            more_ms = later_ms(ends_ns[position]) - later_ms(began_ns[position])
            step = replace(step, duration_ms=step.duration_ms + more_ms)
        yield at_ms + later_ms(taken_ns), step


def _roomier_steps(step: Step) -> Iterator[Step]:
    yield _longer(step)
    yield from (replace(step, gap_ms=step.gap_ms + more_ms) for more_ms in _MORE_GAP_MS)
    yield replace(step, gap_ms=step.gap_ms // 2)
    if isinstance(step, Fault) and not isinstance(step, Delay | DropReply):
        yield replace(step, trigger=None)


def _longer(step: Step) -> Step:
    if isinstance(step, LastingFault):
        return replace(step, duration_ms=step.duration_ms + _MORE_DURATION_MS)
    if isinstance(step, Reshard):
        return replace(step, stage_ms=max(step.stage_ms, _ROOMY_STAGE_MS))
    return step


def _spliced(story: ChaosStory, index: int, *steps: Step) -> ChaosStory:
    return replace(story, steps=(*story.steps[:index], *steps, *story.steps[index + 1 :]))
