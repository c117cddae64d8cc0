"""Hash tags in stories. A search puts at most one in a run, so that a run has one slot to move."""

from collections.abc import Iterable

from redquake_conformance.story.prefixing import under_prefix
from redquake_conformance.story.slot_steps import AtomicMove, SetSlot, slot_step
from redquake_conformance.story.steps import Words
from redquake_reference.slots import hashed_part, key_slot

PLAINEST_TAG = b"{a}"


def tag_of(key: bytes) -> bytes:
    """With its braces, or empty."""
    return b"" if hashed_part(key) == key else b"{%b}" % hashed_part(key)


def first_tag(commands: Iterable[Words], prefix: bytes = b"") -> bytes:
    """Of a key or a channel."""
    marked = prefix + b"\0"
    words = (word for command in commands for word in under_prefix(command, marked))
    return next(filter(None, (tag_of(word) for word in words if word.startswith(marked))), b"")


def home_slot(commands: list[Words], prefix: bytes) -> int:
    """The slot whose owner a story calls node 0."""
    steps = map(slot_step, commands)
    moved = (step.slot for step in steps if isinstance(step, SetSlot | AtomicMove))
    return next(moved, key_slot(first_tag(commands, prefix)))
