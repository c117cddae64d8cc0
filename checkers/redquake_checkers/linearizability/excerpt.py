"""A stretch of a history that asks less than the whole, so that its failure is the whole's."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from msgspec.structs import replace

from redquake_checkers.limits import Limits
from redquake_checkers.linearizability.machine import Effect, Machine, State, Step
from redquake_checkers.linearizability.search import Search
from redquake_checkers.operations import NEVER


@dataclass(frozen=True)
class Excerpt:
    machine: Machine
    steps: list[Step]
    start: State
    anchor: Step | None = None  # the step that left `start`, unless that is the initial state

    def search(self, limits: Limits, patience: int) -> Search:
        """A search that has ended, with or without a legal order. May raise `Stalled`."""
        # Not counting crashed steps is far cheaper, and is often enough.
        has_crashes = self.machine.finite and any(step.ret == NEVER for step in self.steps)
        for reuse in (True, False) if has_crashes else (False,):
            search = Search(self.machine, self.steps, self.start, limits, reuse=reuse)
            if not search.run(patience):
                break
        return search

    def until(self, last: Step) -> "Excerpt":
        """Up to the return of `last`. Steps that are open then need not take effect."""
        steps = [
            step
            for step in self.steps
            if step.call <= last.ret and (step.ret <= last.ret or step.effect is not Effect.READ)
        ]
        while_open = [replace(s, optional=True) if last.ret < s.ret < NEVER else s for s in steps]
        return Excerpt(self.machine, while_open, self.start, self.anchor)

    def endings(self, last: Step) -> Iterator["Excerpt"]:
        """Ever longer stretches up to `last`, each from a step that leaves a known state."""
        whole = self.until(last)
        changes = [s for s in whole.steps if s.effect is not Effect.READ and s.ret != NEVER]
        calls, returns = [step.call for step in changes], sorted(step.ret for step in changes)

        def overlaps(step: Step) -> int:
            return bisect_left(calls, step.ret) - bisect_right(returns, step.call)

        anchors = (
            step
            for step in reversed(whole.steps)
            if step.ret < last.call and not step.optional and self.machine.sure_outcome(step.action)
        )
        count = 1
        while band := list(islice(anchors, count)):
            yield whole._after(min(band, key=overlaps))
            count *= 2
        yield whole

    def _after(self, anchor: Step) -> "Excerpt":
        """Steps that overlap the anchor may have come before it."""
        steps = [
            step if step.call > anchor.ret else replace(step, optional=True)
            for step in self.steps
            if step.call > anchor.ret
            or (step.ret > anchor.call and step is not anchor and step.effect is not Effect.READ)
        ]
        (start,) = self.machine.sure_outcome(anchor.action)
        return Excerpt(self.machine, steps, start, anchor)
