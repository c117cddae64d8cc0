"""Random sequences of commands, sent one write at a time, in lockstep with the engine."""

from collections import deque
from collections.abc import Sequence
from contextlib import closing, nullcontext
from functools import partial
from random import Random

from redquake_conformance.checks.check import Check, Search
from redquake_conformance.checks.machine import Example, Move, draw_examples, moves_for
from redquake_conformance.generate import moves, resharding
from redquake_conformance.generate.composer import Composer
from redquake_conformance.generate.draw import Draw
from redquake_conformance.generate.naming import draw_naming
from redquake_conformance.oracle.lockstep.run import ReadBack, Run
from redquake_conformance.setup.probing import INLINE
from redquake_conformance.story.steps import SPLIT, Step
from redquake_conformance.target.survey import set_clock
from redquake_reference.slots import key_slot
from redquake_worlds.external.naming import new_prefix

_EXAMPLES_AT_A_TIME = 25


class Sequences(Check):
    name = "sequences"
    weight = 24.0
    runs_in_every_job = True

    def __init__(self, search: Search) -> None:
        super().__init__(search)
        self.command_set = search.command_set
        self.random = Random(search.seed)
        self._examples: deque[Example] = deque()
        self._has_drawn = False
        self._steps_before: Sequence[Step] = ()

    @property
    def has_work(self) -> bool:
        return bool(moves_for(self.command_set))

    @property
    def doubt(self) -> str | None:
        return None if self.search.budget.spent else "the search ended early"

    def take_turn(self) -> None:
        if not self._examples:
            seed = self.random.getrandbits(64)
            # Hypothesis takes a second to start, which is all that a short search would give us.
            with nullcontext() if self._has_drawn else self.search.budget.paused():
                self._examples += draw_examples(self.command_set, _EXAMPLES_AT_A_TIME, seed)
            self._has_drawn = True
        for _ in self.search.turn(len(self._examples)):
            example = self._examples.popleft()
            left = deque(example.moves)
            self._run(example, left)
            while left and not self.search.is_over:  # after a difference, we go on with new keys
                self._run(example, left)
            if not self._examples:
                return

    def _run(self, example: Example, left: deque[tuple[Move, int]]) -> None:
        """Takes moves from `left` until the run is over."""
        target, patience = self.target, self.search.patience
        random = Random(self.random.getrandbits(64))
        naming = draw_naming(random, is_sharded=target.is_sharded)
        usual = ReadBack.NONE if example.manner == "pipelined" else ReadBack.NAMED
        run = Run(target, self.search.tally, usual, patience, new_prefix(), key_slot(naming.tag))
        with closing(run):
            draw = Draw(random, run.model, run.prefix, target.databases, naming)
            composer = Composer(draw, self.command_set, example.clients)
            if "resp3" not in self.command_set.lacking("HELLO"):
                run.execute(Step(each, (b"HELLO", b"3")) for each in range(example.resp3_clients))
            while left:
                move, seed = left.popleft()
                random.seed(self.random.getrandbits(64) ^ seed)
                if move in (moves.copy_then_change, moves.reload_from_log):
                    run.read_back = ReadBack.ALL
                steps = move(composer)
                if target.cluster is not None:
                    steps = resharding.astray(composer, steps)
                run.execute(map(partial(self._in_manner, example.manner, draw), steps))
                run.read_back = usual
                if run.over:
                    break
            run.finish()
        # A target that dies at its first step here was killed by the end of the run before.
        earlier = self._steps_before if len(run.steps) <= 1 else ()
        reproducer = self.search.triage.reproducer
        for candidate in reproducer.differences_of(run, patience, earlier=earlier):
            self.consider(candidate)
        self._steps_before = run.steps
        if target.clock.stale:
            set_clock(target)
        self.search.count_run()

    def _in_manner(self, manner: str, draw: Draw, step: Step) -> Step:
        if manner == "pipelined":
            step = step._replace(pipelined=step.pipelined or draw.chance(0.7))
        may_split = manner != "plain" and self.command_set.has(SPLIT)
        if may_split and draw.chance(0.1 if manner == "split" else 0.01):
            size = sum(len(word) + 6 for word in step.command) + 4
            return step._replace(split_at=draw.pick((draw.between(1, size), size, size - 2)))
        if manner == "split" and self.command_set.has(INLINE) and draw.chance(0.2):
            return step._replace(inline=True)
        return step
