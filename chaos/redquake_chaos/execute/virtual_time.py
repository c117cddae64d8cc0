"""Runs stories in the simulation, where a story gives the same recording in any process."""

import time
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from functools import partial
from itertools import islice, zip_longest

from redquake_chaos.execute.executor import Executor
from redquake_chaos.execute.robustness import Condition, at_pace, other_conditions
from redquake_chaos.execute.setup import Run, Setup
from redquake_chaos.narrate.phrases import spoken_host
from redquake_chaos.recording import Recording
from redquake_core.budget import Budget
from redquake_core.chaos import ChaosStory
from redquake_core.collector import collector_paused
from redquake_core.errors import UsageError
from redquake_core.history import Event, spoken_time

_STORIES_A_REPEAT = 10
_SMALLEST_ROUND = 4
_LARGEST_ROUND = 4096
_ROUND_SHARE = 8  # a round is this part of all the stories before it
_TASKS_A_JOB = 4  # in a round, so that few processes are idle at its end
_LARGEST_TASK = 25
_IN_PROCESS_S = 1.0  # many searches end sooner than a process could start


class VirtualTimeExecutor(Executor):
    work_after_failure = 20_000  # about a second
    work_a_second = 6_500

    def run(self, story: ChaosStory) -> Run:
        return _run(self.setup, story)

    def run_all(
        self, stories: Iterable[ChaosStory], budget: Budget
    ) -> Generator[tuple[int, Run], None, None]:
        """Stories are taken in rounds of fixed sizes, so that `--jobs` has no say in them."""
        numbered, done, began_s = enumerate(stories), 0, time.monotonic()
        while taken := list(islice(numbered, _round_size(done))):
            in_process = time.monotonic() < began_s + _IN_PROCESS_S
            size = 1 if in_process else len(taken) // (self.pool.jobs * _TASKS_A_JOB)
            size = max(1, min(size, _LARGEST_TASK))
            parts = (taken[start : start + size] for start in range(0, len(taken), size))
            tasks = (partial(_run_each, self.setup, part) for part in parts)
            with closing(self.pool.in_order(tasks, prefer_here=in_process)) as results:
                for runs in results:
                    for numbered_run in runs:
                        budget.runs_done = done = done + 1
                        yield numbered_run
                        if budget.spent:
                            return
            if self.interrupted:
                return

    def conditions(self, story: ChaosStory) -> Sequence[Condition]:
        return other_conditions(self.setup.scenario.systems[story.settings.nodes])

    def real_pace(self, story: ChaosStory) -> Condition | None:
        settings = self.setup.scenario.systems[story.settings.nodes].real_pace
        return at_pace(settings) if settings else None


def _round_size(done: int) -> int:
    return min(max(done // _ROUND_SHARE, _SMALLEST_ROUND), _LARGEST_ROUND)


def _run(setup: Setup, story: ChaosStory) -> Run:
    """Nearly all that a story makes is garbage at its end, and none before."""
    with collector_paused():
        return setup.run(story)


def _run_each(setup: Setup, stories: Sequence[tuple[int, ChaosStory]]) -> list[tuple[int, Run]]:
    runs = [(position, _run(setup, story)) for position, story in stories]
    for position, run in runs:
        if position % _STORIES_A_REPEAT == 0 or run.anomalies:
            _check_it_repeats(setup, run)
    return runs


def _check_it_repeats(setup: Setup, run: Run) -> None:
    if not setup.scenario.is_users_code:
        return
    first, second = run.recording, setup.record(run.story)
    for one, other in zip_longest(first.history, second.history):
        if repr(one) != repr(other):
            raise UsageError(
                f"this code does not replay: in one story, {_told(one, first)}, but when that "
                f"was run again, {_told(other, second)}. Look for a file outside env.dir "
                "that outlives a story, for an object's address, or for a source of time or "
                "randomness in a C extension"
            )


def _told(event: Event | None, recording: Recording) -> str:
    if event is None:
        return "nothing more happened"
    who = spoken_host(recording.lanes.get(event.process, "the world"))
    detail = event.error or repr(event.value)
    return f"at {spoken_time(event.time)} {who} had {event.type} {event.f} {detail:.80}"
