"""Each command that blocks meets each thing that can happen to its key meanwhile."""

from collections import deque
from functools import cached_property

from redquake_conformance.checks.run_check import RunCheck
from redquake_conformance.generate.waits import wait_stories
from redquake_conformance.oracle.lockstep.run import ReadBack
from redquake_conformance.story.steps import Step

_STORIES_IN_A_TURN = 20  # where the budget is a count


class Waits(RunCheck):
    name = "waits"
    weight = 12.0

    @cached_property
    def _stories(self) -> deque[list[Step]]:
        return deque(wait_stories(self.search.command_set, self.tag))

    @property
    def has_work(self) -> bool:
        return bool(self._stories)

    def take_turn(self) -> None:
        for _ in self.search.turn(_STORIES_IN_A_TURN):
            with self.new_run(ReadBack.NONE) as run:
                run.execute(self._stories.popleft())
            if not self._stories:
                return
