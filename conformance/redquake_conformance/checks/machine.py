"""The Hypothesis state machine. Each example is one run, and each rule is one move.

Hypothesis draws the shape of a run: its connections, its way of sending, which moves are switched
on and their order. Drawing every word through it would cost ten times the commands, so one drawn
number seeds each move. A failing run is then shrunk as data, by our own reducer.
"""

from collections.abc import Callable
from functools import partial
from random import Random
from typing import Protocol

from hypothesis import strategies
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from redquake_conformance.generate import (
    access_moves,
    function_moves,
    listening,
    moves,
    resharding,
)
from redquake_conformance.generate.command_set import TYPED_GROUPS, CommandSet
from redquake_conformance.generate.composer import Composer, Steps
from redquake_conformance.generate.draw import Draw
from redquake_conformance.generate.naming import draw_naming
from redquake_conformance.oracle.lockstep.run import ReadBack, Run
from redquake_conformance.setup.probing import INLINE
from redquake_conformance.story.steps import SPLIT, Step
from redquake_reference.slots import key_slot

Move = Callable[[Composer], Steps]

MOVES_IN_A_RUN = 10

# Small, as Hypothesis mixes larger numbers from any imported source into its draws.
_SEEDS = strategies.integers(0, 99)
_BLOCKING_GROUPS = ("list", "sorted-set", "stream")
_MANNERS = ("plain", "plain", "plain", "plain", "plain", "pipelined", "split")


class Driver(Protocol):
    """What the machine needs from the search."""

    command_set: CommandSet
    random: Random
    halted_by: BaseException | None

    def open_run(self, read_back: ReadBack, home_slot: int) -> Run | None:
        """End the last run, and begin another unless the search is over."""


def machine_for(driver: Driver) -> type[RuleBasedStateMachine]:
    rules = {name: _rule(name, move) for name, move in moves_for(driver.command_set).items()}
    return type("Conformance", (_Machine,), {"driver": driver, **rules})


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
    if command_set.has("HPEXPIRE"):
        weighted["hash"].append(moves.expire_fields)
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
    def play(self: _Machine, seed: int) -> None:
        try:
            if self.driver.halted_by is None:
                self.play(move, seed)
        except BaseException as error:  # Hypothesis would run the example again to report it
            self.driver.halted_by = error

    play.__name__ = name
    return rule(seed=_SEEDS)(play)


class _Machine(RuleBasedStateMachine):
    driver: Driver

    def __init__(self) -> None:
        super().__init__()
        self._run: Run | None = None

    @initialize(
        clients=strategies.integers(2, 3),
        resp3_clients=strategies.sampled_from((0, 0, 1, 3)),
        manner=strategies.sampled_from(_MANNERS),
    )
    def connect(self, clients: int, resp3_clients: int, manner: str) -> None:
        self._clients, self._manner = clients, manner
        self._resp3_clients = range(min(clients, resp3_clients))

    def play(self, move: Move, seed: int) -> None:
        if self._run is None or self._run.over:  # after a difference, we go on with new keys
            self._run = self._open()
        run = self._run
        if run is None:
            return
        self._composer.draw.random.seed(self.driver.random.getrandbits(64) ^ seed)
        usual = run.read_back
        if move in (moves.copy_then_change, moves.reload_from_log):
            run.read_back = ReadBack.ALL
        steps = move(self._composer)
        if run.target.cluster is not None:
            steps = resharding.astray(self._composer, steps)
        run.play(map(self._in_manner, steps))
        run.read_back = usual

    def _open(self) -> Run | None:
        driver = self.driver
        random = Random(driver.random.getrandbits(64))
        naming = draw_naming(random, is_sharded=driver.command_set.target.is_sharded)
        read_back = ReadBack.NONE if self._manner == "pipelined" else ReadBack.NAMED
        run = driver.open_run(read_back, key_slot(naming.tag))
        if run is None:
            return None
        draw = Draw(random, run.model, run.prefix, run.target.databases, naming)
        self._composer = Composer(draw, driver.command_set, self._clients)
        if "resp3" not in driver.command_set.lacking("HELLO"):
            run.play(Step(client, (b"HELLO", b"3")) for client in self._resp3_clients)
        return run

    def _in_manner(self, step: Step) -> Step:
        draw = self._composer.draw
        if self._manner == "pipelined":
            step = step._replace(pipelined=step.pipelined or draw.chance(0.7))
        may_split = self._manner != "plain" and self.driver.command_set.has(SPLIT)
        if may_split and draw.chance(0.1 if self._manner == "split" else 0.01):
            size = sum(len(word) + 6 for word in step.command) + 4
            return step._replace(split_at=draw.pick((draw.between(1, size), size, size - 2)))
        if self._manner == "split" and self.driver.command_set.has(INLINE) and draw.chance(0.2):
            return step._replace(inline=True)
        return step
