"""A moment of a run, as much of it as is needed to come back there and strike."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from msgspec.structs import replace

from redquake_chaos.execute.schedule import Opened, Timed, open_burst, schedule, timed, with_gaps
from redquake_chaos.execute.setup import Run
from redquake_core.chaos import ChaosStory
from redquake_core.history import HEALED, NEMESIS, NS_PER_MS
from redquake_core.steps import Await, Burst, Step

Command = tuple[str, str, str]  # its sender, receiver and name

_COMMANDS_AHEAD = 12
_EVENTS_AHEAD = 16


@dataclass(frozen=True, slots=True)
class Moment:
    story: ChaosStory
    at_ms: int  # on the story's clock, just before the moment
    host: str  # that reached something new then; empty if no one host did
    passed: list[Command]  # between those two
    ahead: list[Command]  # the next ones from the moment on
    later_ms: list[int]  # how long after it came the next elections, stages and faults
    lasting_ms: dict[Step, int]  # how long each fault that is not over has lasted

    @property
    def own_command(self) -> int | None:
        """The position of the host's next one among those ahead."""
        return next((at for at, each in enumerate(self.ahead) if each[0] == self.host), None)

    def last_in_a_row(self, position: int) -> int:
        """Of the commands that one host sends from that one on."""
        senders = (each[0] for each in self.ahead[position:])
        return position + len([*next(groupby(senders))[1]]) - 1

    @property
    def before(self) -> list[Timed]:
        return [each for each in timed(self.story.steps) if each[0] <= self.at_ms]

    @property
    def after(self) -> list[Timed]:
        return [each for each in timed(self.story.steps) if each[0] > self.at_ms]


class Moments:
    """Those of one run."""

    def __init__(self, run: Run, operations: Sequence[str]) -> None:
        self._story = run.story
        self._recording = run.recording
        self._operations = operations
        events = [each for each in run.recording.history if each.process == NEMESIS]
        self._events_ns = [each.time for each in events]
        self._healed_ns = next((each.time for each in events if each.f == HEALED), 0)

    def commands_before(self, time_ns: float) -> int:
        return bisect_left(self._recording.command_details, (time_ns,))

    def at(self, time_ns: float, host: str) -> Moment | None:
        """None if no step could come then, as once the faults are healed."""
        recording, story = self._recording, self._story
        position = bisect_right(recording.steps_ns, time_ns) - 1
        if position < 0 or time_ns >= self._healed_ns:
            return None
        taken_ns = recording.steps_ns[position]
        since_ms = int(max(0, time_ns - taken_ns - 1)) // NS_PER_MS
        at_ms, step = self._schedule[position]
        if isinstance(step, Await):  # the story's clock stood, so it must do without that step
            story = self._until_await(position)
        armed = self.commands_before(taken_ns + since_ms * NS_PER_MS)
        first = self.commands_before(time_ns)
        later = bisect_right(self._events_ns, time_ns)
        later_ns = self._events_ns[later : later + _EVENTS_AHEAD]
        return Moment(
            story,
            at_ms + since_ms,
            host,
            passed=[each[1:] for each in recording.commands[armed:first]],
            ahead=[each[1:] for each in recording.commands[first : first + _COMMANDS_AHEAD]],
            later_ms=[int(each_ns - time_ns) // NS_PER_MS for each_ns in later_ns],
            lasting_ms={
                self._schedule[strike.step][1]: int(time_ns - began_ns) // NS_PER_MS
                for strike, end in recording.ended.items()
                if strike.step is not None and strike in recording.began
                if (began_ns := recording.began[strike].time) <= time_ns < end.time
            },
        )

    @cached_property
    def _schedule(self) -> list[tuple[int, Opened]]:
        return schedule(self._story.steps, self._story.settings.clients, self._operations)

    def _until_await(self, position: int) -> ChaosStory:
        earlier = sum(isinstance(step, Await) for _, step in self._schedule[:position])
        steps = timed(self._story.steps)
        end = [number for number, (_, step) in enumerate(steps) if isinstance(step, Await)][earlier]
        kept = ended_by(steps[end][0], steps[:end], self._story.settings.clients, self._operations)
        return replace(self._story, steps=with_gaps(kept))


def ended_by(
    end_ms: int, steps: Sequence[Timed], clients: int, operations: Sequence[str]
) -> list[Timed]:
    """These steps, which begin by then, with bursts that start nothing later."""

    def cut(at_ms: int, step: Step) -> Timed:
        if not isinstance(step, Burst):
            return at_ms, step
        opened = open_burst(at_ms, step, clients, operations)
        return at_ms, replace(step, count=sum(each_ms <= end_ms for each_ms, _ in opened))

    return [cut(*each) for each in steps]
