"""What the reducer may try in place of a story that moves a slot."""

from collections.abc import Iterator

from redquake_conformance.story.prefixing import OUR_NAME
from redquake_conformance.story.slot_steps import AtomicMove, SetSlot, SlotState, slot_step
from redquake_conformance.story.steps import ASKING, Step, Words
from redquake_conformance.story.tags import PLAINEST_TAG, first_tag
from redquake_reference.slots import key_slot


def with_fewer_moves(steps: list[Step]) -> Iterator[list[Step]]:
    """A step that names its node shows nothing once the move before it is merely deleted."""
    yield _without_moves(steps)
    for at, step in reversed(list(enumerate(steps))):
        move = slot_step(step.command)
        if isinstance(move, SetSlot) and move.state is SlotState.NODE:
            yield [*_without_moves(steps[:at]), *_swapped(steps[at + 1 :], 0, move.peer)]
        elif isinstance(move, AtomicMove):
            destination = move.destination(step.node or 0)
            yield [*_without_moves(steps[:at]), *_swapped(steps[at + 1 :], 0, destination)]
    yield _routed(steps)
    yield _swapped(steps, 1, next((step.node for step in steps if step.node), 1))


def _routed(steps: list[Step]) -> list[Step]:
    return [
        step if slot_step(step.command) else step._replace(node=None)
        for step in steps
        if step.command != ASKING
    ]


def _without_moves(steps: list[Step]) -> list[Step]:
    return [step for step in _routed(steps) if not slot_step(step.command)]


def _swapped(steps: list[Step], one: int, other: int) -> list[Step]:
    def swap(node: int) -> int:
        return {one: other, other: one}.get(node, node)

    def renumbered(step: Step) -> Step:
        if move := slot_step(step.command):
            step = step._replace(command=move._replace(peer=swap(move.peer)).command)
        return step if step.node is None else step._replace(node=swap(step.node))

    return list(map(renumbered, steps))


def with_plainest_tag(steps: list[Step]) -> list[Step]:
    tag = first_tag(step.command for step in steps)

    def retagged(command: Words) -> Words:
        if isinstance(move := slot_step(command), SetSlot | AtomicMove):
            return move._replace(slot=key_slot(PLAINEST_TAG)).command
        return tuple(w.replace(tag, PLAINEST_TAG) if OUR_NAME.match(w) else w for w in command)

    return [step._replace(command=retagged(step.command)) for step in steps] if tag else steps
