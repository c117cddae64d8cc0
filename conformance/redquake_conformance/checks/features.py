"""The features whose bugs need several steps take turns, so that a short search misses none."""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import count
from random import Random

from redquake_conformance.checks.run_check import RunCheck
from redquake_conformance.generate import access_moves, function_moves, listening, moves, trackers
from redquake_conformance.generate.composer import Composer, Steps
from redquake_conformance.generate.draw import Draw
from redquake_conformance.generate.naming import KEYS, Naming
from redquake_conformance.oracle.lockstep.run import ReadBack

Move = Callable[[Composer], Steps]

_MOVES: tuple[tuple[str, Move], ...] = (
    ("connection", trackers.two_trackers),
    ("pubsub", listening.expiry_events),
    ("scripting", function_moves.libraries),
    ("acl", access_moves.rule_changes),
    ("connection", listening.background_expiry),
    ("stream", partial(moves.burst, group="stream")),
    ("connection", listening.invalidations),
    ("acl", access_moves.channel_access),
    ("connection", listening.expiry_invalidations),
    ("scripting", function_moves.calls),
    ("acl", access_moves.logins),
    ("hash", partial(moves.burst, group="hash")),
    ("acl", access_moves.command_access),
    ("pubsub", moves.publish),
    ("scripting", moves.scripts),
    ("acl", access_moves.key_access),
    ("transactions", moves.transaction),
    ("connection", moves.connection),
)
_MOVES_IN_A_TURN = 4  # where the budget is a count


class Features(RunCheck):
    name = "features"
    weight = 24.0
    runs_in_every_job = True

    @cached_property
    def _moves(self) -> list[Move]:
        command_set = self.search.command_set
        return [move for g, move in _MOVES if g in command_set.groups and command_set.of(g)]

    @cached_property
    def _turns(self) -> "count[int]":
        job, jobs = self.search.share
        return count(job * len(self._moves) // jobs)

    @property
    def has_work(self) -> bool:
        return bool(self._moves)

    def take_turn(self) -> None:
        for _ in self.search.turn(_MOVES_IN_A_TURN):
            move = self._moves[next(self._turns) % len(self._moves)]
            naming = Naming([key + self.tag for key in KEYS[:3]], self.tag)
            with self.new_run(ReadBack.NAMED) as run:
                random = Random(self.random.getrandbits(64))
                draw = Draw(random, run.model, run.prefix, self.target.databases, naming)
                run.execute(move(Composer(draw, self.search.command_set, 2)))
