"""Runs stories on real nodes, where each costs its real seconds and may not go the same twice.

They mostly sleep, so several run at once, on threads.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice, takewhile

from redquake_chaos.execute.executor import Executor, Repeats
from redquake_chaos.execute.fitting import cut_to, without_unseen_triggers
from redquake_chaos.execute.runner import Cancellation, Cancelled
from redquake_chaos.execute.setup import Run, Setup
from redquake_chaos.execute.virtual_time import VirtualTimeExecutor
from redquake_core.budget import Budget
from redquake_core.chaos import ChaosStory, Settings
from redquake_core.errors import UsageError
from redquake_worlds.sim.world import SIM
from redquake_worlds.world import WorldError

_MOST_CORES = 4  # one interpreter relays for every run, and can keep no more busy
_POLL_S = 0.1
_ROUNDS_A_BATCH = 8
_TRIES = 3  # of one story, to see how well it repeats
_SIMULATING_S = 0.5  # for each batch of candidates
_LONGEST_STORY_MS = 7000
_SHORTEST_STORY_MS = 2500  # even in a hurry, or nodes that are slow to start would test nothing
_ABOUT_SPEED = frozenset({"late", "stalled"})  # a busy machine can cause these by itself


class RealTimeExecutor(Executor):
    @cached_property
    def width(self) -> int:
        """How many stories run at once."""
        runs_a_core = self.setup.world.runs_a_core(self.setup.scenario.system)
        if self.setup.scenario.runs_programs:
            runs_a_core = min(runs_a_core, 3)
        return min(self.pool.jobs, _MOST_CORES) * runs_a_core

    @cached_property
    def simulation(self) -> Executor | None:
        """With only the faults and triggers that this world has."""
        real = self.setup.world
        limited = replace(
            SIM,
            faults=real.faults,
            pauses_nodes=real.pauses_nodes,
            sees_between_nodes=real.sees_between_nodes,
        )
        setup = Setup(self.setup.scenario, limited)
        return None if setup.obstacle else VirtualTimeExecutor(setup, self.pool)

    def run(self, story: ChaosStory) -> Run:
        for _, run in self.run_together([story]):
            return run
        raise Cancelled

    def run_all(
        self, stories: Iterable[ChaosStory], budget: Budget
    ) -> Generator[tuple[int, Run], None, None]:
        """However short the time, one round is run."""
        scenario = self.setup.scenario
        # What the last round took beside its steps, or else a guess.
        guess_ms: float = sum(wait_ms for wait_ms, _ in scenario.workload.final_read(Settings()))
        overheads_ms = deque([guess_ms], maxlen=self.width)
        unhurried_until_s = time.monotonic() + _SHORTEST_STORY_MS * 2 / 1000

        def room_ms() -> float:
            return budget.seconds_left * 1000 - max(overheads_ms)

        def has_room(begun: int) -> bool:
            if budget.runs is not None:
                return begun < budget.runs
            return begun < self.width or room_ms() >= _SHORTEST_STORY_MS

        def fitted() -> Iterator[ChaosStory]:
            for begun, story in enumerate(stories, 1):
                length_ms = min(max(room_ms(), _SHORTEST_STORY_MS), _LONGEST_STORY_MS)
                yield cut_to(without_unseen_triggers(story, scenario.system), int(length_ms))
                if not has_room(begun):
                    return

        def hurries() -> bool:
            return room_ms() <= 0 and time.monotonic() >= unhurried_until_s

        with closing(self.run_together(fitted(), hurries=hurries)) as runs:
            for position, run in runs:
                steps_ms = max((at_ms for at_ms, _ in self.setup.schedule(run.story)), default=0)
                overheads_ms.append(run.seconds * 1000 - steps_ms)
                budget.runs_done += 1
                yield position, run

    def run_in_turn(
        self, stories: Iterable[ChaosStory], anomaly: str, stop_s: float
    ) -> Generator[Run, None, None]:
        """Time allows few rounds, so each tries many at once."""
        waiting = iter(stories)
        while batch := self._likeliest_first(waiting, anomaly):
            ended: dict[int, Run] = {}
            turn = 0
            with closing(self.run_together(batch, stop_s=stop_s)) as runs:
                for position, run in runs:
                    ended[position] = run
                    while turn in ended:
                        yield ended.pop(turn)
                        turn += 1
            yield from (ended[position] for position in sorted(ended))

    def _likeliest_first(self, stories: Iterator[ChaosStory], anomaly: str) -> list[ChaosStory]:
        """The next few rounds. They wait for the simulation, which would disturb their timing."""
        batch = list(islice(stories, self.width * _ROUNDS_A_BATCH))
        likely = set()
        if self.simulation is not None:
            stop_s = time.monotonic() + _SIMULATING_S
            with suppress(UsageError):  # not all code can be simulated
                for story in takewhile(lambda _: time.monotonic() < stop_s, batch):
                    if self.simulation.run(story).shows(anomaly):
                        likely.add(story)
        return sorted(batch, key=lambda story: story not in likely)

    def is_chance(self, run: Run, anomaly: str) -> bool:
        return anomaly in _ABOUT_SPEED and not self.repeats(run, anomaly).is_robust

    def repeats(self, run: Run, anomaly: str) -> Repeats:
        again = self._in_fresh_processes(run).run_together([run.story] * (_TRIES - 1))
        shown = 1 + sum(other.shows(anomaly) for _, other in again)
        return Repeats(shown == _TRIES, f"The story showed it on {shown} of {_TRIES} runs.")

    def run_together(
        self,
        stories: Iterable[ChaosStory],
        *,
        hurries: Callable[[], bool] = lambda: False,
        stop_s: float = math.inf,
    ) -> Generator[tuple[int, Run], None, None]:
        """Give each as it ends. A story is taken only when it can start.

        Stories skip to their ending once it `hurries`, and are dropped at `stop_s` by the monotonic
        clock. Closing the generator drops them too, and waits until they are cleared away.
        """
        numbered = enumerate(stories)
        cancellation = Cancellation()
        running: dict[Future[Run], int] = {}
        with ThreadPoolExecutor(self.width, "redquake-run") as threads:
            try:
                while not self.interrupted and time.monotonic() < stop_s:
                    if hurries():
                        cancellation.end_at_ms = _SHORTEST_STORY_MS
                    for position, story in islice(numbered, self.width - len(running)):
                        running[threads.submit(self.setup.run, story, cancellation)] = position
                    if not running:
                        return
                    for ended in wait(running, _POLL_S, FIRST_COMPLETED).done:
                        yield running.pop(ended), self._with_its_commands(ended.result())
            finally:
                cancellation.stop = True

    def _with_its_commands(self, run: Run) -> Run:
        """A real program that lacks one has not been tested, whatever else went wrong."""
        if error := run.recording.missing_command:
            name = self.setup.scenario.name
            raise WorldError(f"the server lacks a command that {name} needs: {error}")
        return run
