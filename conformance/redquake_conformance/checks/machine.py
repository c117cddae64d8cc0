"""The Hypothesis state machine. Each example is one run, and each rule is one move.

Hypothesis draws the shape of a run: its connections, its way of sending, which moves are switched
on and their order. Drawing every word through it would cost ten times the commands, so one drawn
number seeds each move. A failing run is then shrunk as data, by our own reducer. Examples are
drawn ahead and sent later, so that other checks can have their turns between any two.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import hypothesis
from hypothesis import strategies
from hypothesis.errors import Flaky
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from redquake_conformance.generate import (
    access_moves,
    function_moves,
    listening,
    moves,
    resharding,
)
from redquake_conformance.generate.command_set import TYPED_GROUPS, CommandSet
from redquake_conformance.generate.composer import Composer, Steps
from redquake_core.drawing import drawing_only

Move = Callable[[Composer], Steps]

_MOVES_IN_A_RUN = 10

# Small, as Hypothesis mixes larger numbers from any imported source into its draws.
_SEEDS = strategies.integers(0, 99)
_BLOCKING_GROUPS = ("list", "sorted-set", "stream")
_MANNERS = ("plain", "plain", "plain", "plain", "plain", "pipelined", "split")


class Example(NamedTuple):
    clients: int
    resp3_clients: int
    manner: str
    moves: list[tuple[Move, int]]  # each with its seed


def draw_examples(command_set: CommandSet, count: int, seed: int) -> list[Example]:
    examples: list[Example] = []
    rules = {name: _rule(name, move) for name, move in moves_for(command_set).items()}
    machine = type("Conformance", (_Machine,), {"examples": examples, **rules})
    with drawing_only(count) as settings:
        short = hypothesis.settings(settings, stateful_step_count=_MOVES_IN_A_RUN)
        try:
            run_state_machine_as_test(hypothesis.seed(seed)(machine), settings=short)
        except Flaky as flaky:  # what Hypothesis makes of Ctrl-C in the middle of an example
            raise flaky.__context__ or flaky from None
    return [example for example in examples if example.moves]


def moves_for(command_set: CommandSet) -> dict[str, Move]:
    """A move with more to cover is listed more than once."""
    weighted: dict[str, list[Move]] = {
        group: [partial(moves.burst, group=group)] * (1 + command_set.weight(group) // 90)
        for group in (*TYPED_GROUPS, "generic", "server")
    }
    for group in command_set.typed_groups[:3]:
        weighted[group].append(moves.sweep)
    for group in _BLOCKING_GROUPS:
        weighted[group].append(partial(moves.block, group=group))
    weighted["generic"] += [moves.expire, moves.dump_and_restore, moves.change_database]
    weighted["generic"] += [moves.copy_then_change] * 2
    weighted["transactions"] = [*[moves.watch] * 3, *[moves.transaction] * 2]
    weighted["scripting"] = [moves.scripts] * 2
    weighted["pubsub"] = [*[moves.publish] * 2, *[listening.events] * 5]
    weighted["connection"] = [moves.connection, *[listening.invalidations] * 4]
    if command_set.has("FUNCTION LOAD"):
        weighted["scripting"] += [function_moves.libraries, function_moves.calls]
    weighted["acl"] = [*[access_moves.key_access] * 2, access_moves.command_access]
    weighted["acl"] += [access_moves.channel_access, access_moves.logins]
    if command_set.target.replica is not None:
        for group in command_set.groups[:2]:
            weighted[group] += [moves.reload_from_log, moves.compare_replica]
    weighted = {
        group: group_moves
        for group, group_moves in weighted.items()
        if group in command_set.groups and command_set.of(group)
    }
    if weighted and command_set.target.moves_slots:
        weighted |= _slot_moves(weighted)
    return {
        f"{group.replace('-', '_')}_{number}": move
        for group, group_moves in weighted.items()
        for number, move in enumerate(group_moves)
    }


def _slot_moves(others: dict[str, list[Move]]) -> dict[str, list[Move]]:
    """The steps of a slot move, which are about a quarter of all rules, and moves that they cut."""
    share = 1 + sum(map(len, others.values())) // 20
    weighted: dict[str, list[Move]] = {
        f"slot_{stage.name.lower()}": [partial(resharding.reach, stage=stage)] * share
        for stage in resharding.Stage
    }
    lasting: list[Move] = [partial(moves.block, group=g) for g in _BLOCKING_GROUPS if g in others]
    if "transactions" in others:
        lasting += [moves.watch] + [moves.transaction] * 6
        weighted["watch_across"] = [resharding.watch_across] * 3
    weighted["overtaken"] = [partial(resharding.overtaken, move=move) for move in lasting]
    return weighted


def _rule(name: str, move: Move) -> Callable[..., None]:
    def add(self: _Machine, seed: int) -> None:
        self.examples[-1].moves.append((move, seed))

    add.__name__ = name
    return rule(seed=_SEEDS)(add)


class _Machine(RuleBasedStateMachine):
    examples: list[Example]

    @initialize(
        clients=strategies.integers(2, 3),
        resp3_clients=strategies.sampled_from((0, 0, 1, 3)),
        manner=strategies.sampled_from(_MANNERS),
    )
    def connect(self, clients: int, resp3_clients: int, manner: str) -> None:
        self.examples.append(Example(clients, min(clients, resp3_clients), manner, []))
