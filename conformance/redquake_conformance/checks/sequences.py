"""Random sequences of commands, sent one write at a time, in lockstep with the engine."""

from collections.abc import Sequence
from random import Random

import hypothesis
from hypothesis.errors import Flaky
from hypothesis.stateful import run_state_machine_as_test

from redquake_conformance.checks.check import Check, Search
from redquake_conformance.checks.machine import MOVES_IN_A_RUN, machine_for, moves_for
from redquake_conformance.oracle.lockstep.run import Patience, ReadBack, Run
from redquake_conformance.story.steps import Step
from redquake_conformance.target.survey import set_clock
from redquake_core.drawing import drawing_only
from redquake_worlds.external.naming import new_prefix

_EXAMPLES_AT_A_TIME = 25


class Sequences(Check):
    name = "sequences"
    weight = 10.0
    runs_in_every_job = True

    def __init__(self, search: Search) -> None:
        super().__init__(search)
        self.command_set = search.command_set
        self.random = Random(search.seed)
        self.halted_by: BaseException | None = None
        self._patience = Patience(1.0 + self.target.clock.round_trip_ms / 20, 0.001)
        self._run: Run | None = None
        self._steps_before: Sequence[Step] = ()

    @property
    def has_work(self) -> bool:
        return bool(moves_for(self.command_set))

    @property
    def doubt(self) -> str | None:
        return None if self.search.budget.spent else "the search ended early"

    def take_turn(self) -> None:
        try:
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

    def open_run(self, read_back: ReadBack, home_slot: int) -> Run | None:
        self._end_run()
        if self.search.is_over:
            return None
        self._run = Run(
            self.target, self.search.tally, read_back, self._patience, new_prefix(), home_slot
        )
        return self._run

    def _end_run(self) -> None:
        run, reproducer = self._run, self.search.triage.reproducer
        if run is None:
            return
        run.finish()
        run.close()
        self._run = None
        # A target that dies at its first step here was killed by the end of the run before.
        earlier = self._steps_before if len(run.steps) <= 1 else ()
        for candidate in reproducer.differences_of(run, self._patience, earlier=earlier):
            self.consider(candidate)
        self._steps_before = run.steps
        if self.target.clock.stale:
            set_clock(self.target)
        self.search.count_run()
