"""Moves on a cluster: the steps of a slot move, and clients that go to the wrong node.

They all concern the slot of the run's hash tag.
"""

from collections.abc import Callable
from enum import Enum, auto

from redquake_conformance.generate.composer import Composer, Steps, together
from redquake_conformance.generate.draw import Draw
from redquake_conformance.oracle.engine.cluster_model import ClusterModel
from redquake_conformance.oracle.engine.slot_move import SlotMove
from redquake_conformance.story.slot_steps import AtomicMove, Migrate, SetSlot, SlotState, SlotStep
from redquake_conformance.story.steps import ASKING, OPERATOR, PING, Setup, Step, keys_of, name_of
from redquake_conformance.story.tags import tag_of

_MOST_STEPS_TO_A_STAGE = 14
_SHARE_ATOMIC = 0.6  # of moves that begin; the others take several turns each


class Stage(Enum):
    """Each is named for the step that begins it."""

    IMPORTING = auto()
    MIGRATING = auto()
    MIGRATE = auto()
    NODE_ON_DESTINATION = auto()
    NODE_ON_SOURCE = auto()
    STABLE = auto()


_STAGES_THAT_TAKE_KEYS_AWAY = (Stage.MIGRATE, Stage.NODE_ON_DESTINATION) * 2


def reach(c: Composer, stage: Stage) -> Steps:
    """Take the slot's move on until it has just entered `stage`, for later moves to meet.

    Where the cluster can, the slot may move atomically instead, which a client sees as one stage.
    """
    move = _move_of(c)
    if move is None:
        return
    dialect = move.model.numbering.cluster.dialect
    if dialect and move.may_move_atomically and c.draw.chance(_SHARE_ATOMIC):
        assert move.owner is not None
        destination = _other_node(c.draw, move, move.owner)
        starter = destination if dialect.starts_at_target else move.owner
        yield Step(OPERATOR, AtomicMove(move.slot, dialect, destination).command, node=starter)
        return
    for _ in range(_MOST_STEPS_TO_A_STAGE):
        entered, node, step = _next_step(c.draw, move, stage)
        yield Step(OPERATOR, step.command, node=node)
        if isinstance(step, Migrate) and c.draw.prefix + step.key in move.keys_at(node):
            # A move that was given up has left its twin at the destination. It would bar the way.
            yield Step(OPERATOR, (b"DEL", step.key), node=node)
        if entered is stage:
            return


def _reach_any(c: Composer) -> Steps:
    return reach(c, c.draw.pick([*Stage, *_STAGES_THAT_TAKE_KEYS_AWAY]))


def _move_of(c: Composer) -> SlotMove | None:
    model = c.draw.model
    if isinstance(model, ClusterModel) and c.draw.tag:
        return SlotMove(model, model.numbering.home_slot)
    return None


def _other_node(draw: Draw, move: SlotMove, node: int) -> int:
    return (node + draw.between(1, len(move.model.nodes) - 1)) % len(move.model.nodes)


def _next_step(draw: Draw, move: SlotMove, goal: Stage) -> tuple[Stage, int, SlotStep]:
    """As an operator would go on, but for a hasty step now and then."""
    owner, importer = move.owner, move.importer
    source, destination = move.migration or (None, importer)

    def setslot(state: SlotState, peer: int = 0) -> SetSlot:
        return SetSlot(move.slot, state, peer)

    if owner is None:
        assert importer is not None
        return Stage.NODE_ON_DESTINATION, importer, setslot(SlotState.NODE, importer)
    if source is not None and source != owner:
        return Stage.NODE_ON_SOURCE, source, setslot(SlotState.NODE, owner)
    opened = [node for node in (source, importer) if node is not None]
    if opened and goal is Stage.STABLE and draw.chance(0.5):
        return Stage.STABLE, draw.pick(opened), setslot(SlotState.STABLE)
    if destination is None:
        destination = _other_node(draw, move, owner)
    if importer is None and (source is not None or draw.chance(0.9)):
        return Stage.IMPORTING, destination, setslot(SlotState.IMPORTING, owner)
    if source is None:
        return Stage.MIGRATING, owner, setslot(SlotState.MIGRATING, destination)
    keys = [key.removeprefix(draw.prefix) for key in move.keys_at(owner)]
    if draw.chance(0.05 if keys else 0.3):
        return Stage.NODE_ON_SOURCE, owner, setslot(SlotState.NODE, destination)
    if keys or draw.chance(0.1):
        return Stage.MIGRATE, owner, Migrate(draw.pick(keys or draw.keys[:1]), destination)
    return Stage.NODE_ON_DESTINATION, destination, setslot(SlotState.NODE, destination)


def overtaken(c: Composer, move: Callable[[Composer], Steps]) -> Steps:
    """The slot moves on between MULTI and EXEC, and while a client is blocked."""
    for step in move(c):
        is_blocked = bool(c.draw.view.blocked)
        if (is_blocked or name_of(step.command) == "EXEC") and c.draw.chance(0.7):
            yield from _reach_any(c)
        yield step


def watch_across(c: Composer) -> Steps:
    """WATCH, and then nothing but steps of the move until EXEC."""
    for _ in range(c.draw.between(1, 3) if c.command_set.has("WATCH", "MULTI", "EXEC") else 0):
        client, key = c.free_client(), c.draw.pick(c.draw.keys)
        if c.draw.chance(0.8):
            yield from c.fill(c.typed_group(), key)
        yield Step(client, (b"WATCH", key))
        yield from _reach_any(c)
        inside = c.words(c.any_syntax(c.group_for(key)), key) if c.draw.chance(0.4) else PING
        yield from together(client, [(b"MULTI",), inside, (b"EXEC",)])


def astray(c: Composer, steps: Steps) -> Steps:
    """Now and then a client stays at a node of its own choice, with or without ASKING."""
    draw, move = c.draw, _move_of(c)
    rate = draw.pick((0.0, 0.03, 0.1))
    node, steps_left = 0, 0
    for step in steps:
        if move is None or not _can_stray(step, draw):
            yield step
            continue
        importer = move.importer
        pull = 0.0 if importer is None else 0.5 if name_of(step.command) == "MULTI" else 0.05
        if not steps_left and draw.chance(rate + pull):
            nodes = [*range(len(move.model.nodes)), *([] if importer is None else [importer] * 4)]
            node, steps_left = draw.pick(nodes), draw.between(1, 3)
        if steps_left and draw.chance(0.5) and c.command_set.target.disposable:
            yield Step(step.client, ASKING, pipelined=draw.chance(0.5), node=node)
        yield step._replace(node=node) if steps_left else step
        steps_left = max(0, steps_left - 1)


def _can_stray(step: Step, draw: Draw) -> bool:
    """The node of a key without the tag turns on the prefix, so no story could name a wrong one."""
    keys = keys_of(step.command)
    is_about_the_slot = tag_of(keys[0]) == draw.tag if keys else name_of(step.command) == "MULTI"
    is_free = step.node is None and not draw.view.is_in_the_middle(step.client)
    return is_about_the_slot and is_free and type(step) is not Setup
