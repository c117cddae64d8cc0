"""The search for differences: runs until the budget is spent, each followed by its triage."""

from collections.abc import Callable, Sequence
from random import Random

import hypothesis
from hypothesis.errors import Flaky
from hypothesis.stateful import run_state_machine_as_test

from redquake_conformance.checks.machine import MOVES_IN_A_RUN, machine_for, moves_for
from redquake_conformance.generate.command_set import CommandSet
from redquake_conformance.oracle.lockstep.run import Patience, ReadBack, Run
from redquake_conformance.story.steps import Step
from redquake_conformance.tally import Tally
from redquake_conformance.target.survey import set_clock
from redquake_conformance.triage.triage import Triage
from redquake_core.budget import Budget, Progress
from redquake_core.drawing import drawing_only
from redquake_worlds.external.naming import new_prefix

_EXAMPLES_AT_A_TIME = 25


class Search:
    def __init__(
        self,
        triage: Triage,
        command_set: CommandSet,
        budget: Budget,
        seed: int,
        is_done: Callable[[], bool],
        progress: Progress,
    ) -> None:
        self.command_set = command_set
        self.random = Random(seed)
        self.tally = Tally()
        self.halted_by: BaseException | None = None
        self._triage = triage
        self._target = command_set.target
        self._budget = budget
        self._is_done = is_done
        self._progress = progress
        self._patience = Patience(1.0 + self._target.clock.round_trip_ms / 20, 0.001)
        self._run: Run | None = None
        self._steps_before: Sequence[Step] = ()

    def search(self) -> None:
        self.command_set.refresh()
        try:
            while not self._over and moves_for(self.command_set):
                self._run_examples()
            self._end_run()
        finally:
            if self._run is not None:
                self._run.close()

    def _run_examples(self) -> None:
        machine = hypothesis.seed(self.random.getrandbits(64))(machine_for(self))
        with drawing_only(_EXAMPLES_AT_A_TIME) as settings:
            short = hypothesis.settings(settings, stateful_step_count=MOVES_IN_A_RUN)
            try:
                run_state_machine_as_test(machine, settings=short)
            except Flaky as flaky:  # what Hypothesis makes of Ctrl-C in the middle of an example
                raise flaky.__context__ or flaky from None
        if self.halted_by is not None:
            raise self.halted_by

    @property
    def _over(self) -> bool:
        return self._budget.spent or self._is_done()

    def open_run(self, read_back: ReadBack, home_slot: int) -> Run | None:
        self._end_run()
        if self._over:
            return None
        self._run = Run(
            self._target, self.tally, read_back, self._patience, new_prefix(), home_slot
        )
        return self._run

    def _end_run(self) -> None:
        run, reproducer = self._run, self._triage.reproducer
        if run is None:
            return
        run.finish()
        run.close()
        self._run = None
        self._budget.runs_done += 1
        # A target that dies at its first step here was killed by the end of the run before.
        earlier = self._steps_before if len(run.steps) <= 1 else ()
        for candidate in reproducer.differences_of(run, self._patience, earlier=earlier):
            if not self._is_done():
                self._triage.consider(candidate)
                self.command_set.refresh()
        self._steps_before = run.steps
        if self._target.clock.stale:
            set_clock(self._target)
        found = len(self._triage.casebook.cases)
        self._progress(self._budget.share_used, f"{self.tally.compared:,} commands, {found} found")
