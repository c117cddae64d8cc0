"""A moment of a run, as much of it as is needed to come back there and strike."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from redquake_chaos.execute.schedule import Timed, open_burst, schedule, timed
from redquake_chaos.execute.setup import Run
from redquake_core.chaos import ChaosStory
from redquake_core.history import HEALED, NS_PER_MS
from redquake_core.steps import Await, Burst

_COMMANDS_AHEAD = 12


class Command(NamedTuple):
    sender: str
    receiver: str
    name: str


@dataclass(frozen=True, slots=True)
class Moment:
    story: ChaosStory
    at_ms: int  # on the story's clock, just before the moment
    passed: tuple[Command, ...] = ()  # between those two
    ahead: tuple[Command, ...] = ()  # the next ones from the moment on

    @property
    def before(self) -> list[Timed]:
        return [each for each in timed(self.story.steps) if each[0] <= self.at_ms]

    @property
    def after(self) -> list[Timed]:
        return [each for each in timed(self.story.steps) if each[0] > self.at_ms]


def moment_of(run: Run, time_ns: float, operations: tuple[str, ...]) -> Moment | None:
    """None if no step could come then, as once the faults are healed."""
    recording, story = run.recording, run.story
    healed = next((each for each in reversed(recording.history) if each.f == HEALED), None)
    position = bisect_right(recording.steps_ns, time_ns) - 1
    if healed is None or time_ns >= healed.time or position < 0:
        return None
    steps = schedule(story.steps, story.settings.clients, operations)
    taken_ns = recording.steps_ns[position]
    since_ms = int(max(0, time_ns - taken_ns - 1)) // NS_PER_MS
    at_ms, step = steps[position]
    if isinstance(step, Await):  # the story's clock stood, so it must do without that step
        story = _until_await(
            story, sum(isinstance(each, Await) for _, each in steps[:position]), operations
        )
    armed, first = (
        bisect_left(recording.command_details, (each_ns,))
        for each_ns in (taken_ns + since_ms * NS_PER_MS, time_ns)
    )
    sent = [Command(*each[1:]) for each in recording.commands[armed : first + _COMMANDS_AHEAD]]
    return Moment(story, at_ms + since_ms, (*sent[: first - armed],), (*sent[first - armed :],))


def _until_await(story: ChaosStory, number: int, operations: tuple[str, ...]) -> ChaosStory:
    steps = timed(story.steps)
    position = [at for at, (_, step) in enumerate(steps) if isinstance(step, Await)][number]
    kept = []
    for at_ms, step in steps[:position]:
        if isinstance(step, Burst):
            opened = open_burst(at_ms, step, story.settings.clients, operations)
            step = replace(step, count=sum(each_ms <= steps[position][0] for each_ms, _ in opened))
        kept.append(step)
    return replace(story, steps=tuple(kept))
