"""The steps of a slot move, as a story writes them.

A story numbers the nodes, as their ids and addresses differ from one cluster to the next.
"""

import re
from enum import StrEnum
from typing import NamedTuple

from redquake_conformance.story.steps import Words
from redquake_reference.slots import SLOTS
from redquake_worlds.resharding.migrations import REDIS, VALKEY, Dialect

_MIGRATE_TIMEOUT_MS = b"5000"
_NUMBER = re.compile(rb"\d{1,5}")


class SlotState(StrEnum):
    IMPORTING = "IMPORTING"
    MIGRATING = "MIGRATING"
    NODE = "NODE"
    STABLE = "STABLE"


class SetSlot(NamedTuple):
    slot: int
    state: SlotState
    peer: int = 0  # the source, the destination or the new owner

    @property
    def command(self) -> Words:
        peer = () if self.state is SlotState.STABLE else (b"<id of node %d>" % self.peer,)
        return (b"CLUSTER", b"SETSLOT", b"%d" % self.slot, self.state.encode(), *peer)

    @property
    def kind(self) -> str:
        return self.state.value


class Migrate(NamedTuple):
    key: bytes
    peer: int  # the destination

    @property
    def command(self) -> Words:
        host, port = (b"<%b of node %d>" % (part, self.peer) for part in (b"host", b"port"))
        return (b"MIGRATE", host, port, self.key, b"0", _MIGRATE_TIMEOUT_MS)

    @property
    def kind(self) -> str:
        return "MIGRATE"


class AtomicMove(NamedTuple):
    """A whole atomic migration: the step is over when the nodes are done with it."""

    slot: int
    dialect: Dialect
    peer: int = 0  # the destination, unless the step is sent there

    @property
    def command(self) -> Words:
        return self.dialect.start([b"%d" % self.slot] * 2, b"<id of node %d>" % self.peer)

    @property
    def kind(self) -> str:
        return self.dialect.name.removeprefix("CLUSTER ")

    def destination(self, node: int) -> int:
        """When the step is sent to `node`."""
        return node if self.dialect.starts_at_target else self.peer


SlotStep = SetSlot | Migrate | AtomicMove


def slot_step(command: Words) -> SlotStep | None:
    """What `command` means, if it is written exactly as one of these writes itself."""
    step: SlotStep | None = None
    match command:
        case (b"MIGRATE", host, _, key, _, _):
            step = Migrate(key, _number_in(host))
        case (b"CLUSTER", b"SETSLOT", slot, word, *peer):
            if state := SlotState.__members__.get(word.decode("latin-1")):
                step = SetSlot(_number_in(slot) % SLOTS, state, _number_in(b"".join(peer)))
        case (b"CLUSTER", b"MIGRATION", b"IMPORT", slot, _):
            step = AtomicMove(_number_in(slot) % SLOTS, REDIS)
        case (b"CLUSTER", b"MIGRATESLOTS", b"SLOTSRANGE", slot, _, b"NODE", target):
            step = AtomicMove(_number_in(slot) % SLOTS, VALKEY, _number_in(target))
    return step if step and step.command == command else None


def _number_in(word: bytes) -> int:
    digits = _NUMBER.search(word)
    return int(digits[0]) if digits else 0
