"""Subcommands that give slots out, take them back and move them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING

from redquake_reference.cluster.commands.node_engine import (
    ADMIN_ONLY,
    changes_table,
    command,
    named_member,
)
from redquake_reference.cluster.member import Member
from redquake_reference.cluster.slot_set import SlotSet
from redquake_reference.engine import errors
from redquake_reference.engine.arguments import integer, pairs
from redquake_reference.engine.context import Context
from redquake_reference.slots import SLOTS, key_slot
from redquake_reference.wire import Error, Reply

if TYPE_CHECKING:
    from redquake_reference.cluster.node import ClusterNode

_Spans = Sequence[tuple[int, int]]


@command("CLUSTER KEYSLOT", 3, since="3.0.0")
def keyslot(ctx: Context, key: bytes) -> int:
    return key_slot(key)


@command("CLUSTER COUNTKEYSINSLOT", 3, since="3.0.0")
def countkeysinslot(ctx: Context, word: bytes) -> int:
    if not 0 <= (slot := integer(word)) < SLOTS:
        raise Error("ERR Invalid slot")
    return len(ctx.db.keys_by_slot.get(slot, ()))


@command("CLUSTER GETKEYSINSLOT", 4, since="3.0.0")
def getkeysinslot(ctx: Context, slot_word: bytes, count_word: bytes) -> Reply:
    slot, most = integer(slot_word), integer(count_word)
    if not 0 <= slot < SLOTS or most < 0:
        raise Error("ERR Invalid slot or number of keys")
    return list(islice(ctx.db.keys_by_slot.get(slot, ()), most))


def _slot(word: bytes) -> int:
    return integer(word, 0, SLOTS - 1, "ERR Invalid or out of range slot")


def _singles(words: Sequence[bytes]) -> _Spans:
    return [(slot, slot) for slot in map(_slot, words)]


def _ranges(name: str, words: Sequence[bytes]) -> _Spans:
    if len(words) % 2:
        raise errors.wrong_arity(name)
    spans = [(_slot(first), _slot(last)) for first, last in pairs(words)]
    for first, last in spans:
        if first > last:
            raise Error(f"ERR start slot number {first} is greater than end slot number {last}")
    return spans


def _reassign(node: ClusterNode, spans: _Spans, owner: Member | None) -> None:
    """Only free slots are given, and only owned ones are freed."""
    routing, seen = node.table.routing, set()
    for slot in (slot for first, last in spans for slot in range(first, last + 1)):
        if (routing.owners[slot] is None) == (owner is None):
            raise Error(f"ERR Slot {slot} is already {'busy' if owner else 'unassigned'}")
        if slot in seen:
            raise Error(f"ERR Slot {slot} specified multiple times")
        seen.add(slot)
    if owner is not None and not owner.is_primary:
        raise Error("ERR A replica cannot own slots")
    for slot in seen & routing.importing.keys():
        del routing.importing[slot]
    node.table.assign(SlotSet.of(spans), owner)


@command("CLUSTER ADDSLOTS", -3, ADMIN_ONLY, since="3.0.0")
@changes_table
def addslots(node: ClusterNode, *words: bytes) -> None:
    _reassign(node, _singles(words), node.table.me)


@command("CLUSTER ADDSLOTSRANGE", -4, ADMIN_ONLY, since="7.0.0")
@changes_table
def addslotsrange(node: ClusterNode, *words: bytes) -> None:
    _reassign(node, _ranges("CLUSTER ADDSLOTSRANGE", words), node.table.me)


@command("CLUSTER DELSLOTS", -3, ADMIN_ONLY, since="3.0.0")
@changes_table
def delslots(node: ClusterNode, *words: bytes) -> None:
    _reassign(node, _singles(words), None)


@command("CLUSTER DELSLOTSRANGE", -4, ADMIN_ONLY, since="7.0.0")
@changes_table
def delslotsrange(node: ClusterNode, *words: bytes) -> None:
    _reassign(node, _ranges("CLUSTER DELSLOTSRANGE", words), None)


@command("CLUSTER FLUSHSLOTS", 2, ADMIN_ONLY, since="3.0.0")
@changes_table
def flushslots(node: ClusterNode) -> None:
    if node.engine.databases[0].values:
        raise Error("ERR DB must be empty to perform CLUSTER FLUSHSLOTS.")
    node.table.assign(node.table.me.slots, None)


@command("CLUSTER SETSLOT", -4, ADMIN_ONLY, since="3.0.0")
@changes_table
def setslot(node: ClusterNode, slot_word: bytes, action: bytes, *words: bytes) -> None:
    table, routing = node.table, node.table.routing
    if not table.me.is_primary:
        raise Error("ERR Please use SETSLOT only with masters.")
    slot = _slot(slot_word)
    match action.upper(), words:
        case b"MIGRATING", [node_id]:
            if slot not in table.me.slots:
                raise Error(f"ERR I'm not the owner of hash slot {slot}")
            routing.migrating[slot] = _primary(node, node_id, "I don't know about node")
        case b"IMPORTING", [node_id]:
            if slot in table.me.slots:
                raise Error(f"ERR I'm already the owner of hash slot {slot}")
            routing.importing[slot] = _primary(node, node_id, "I don't know about node")
        case b"STABLE", []:
            routing.migrating.pop(slot, None)
            routing.importing.pop(slot, None)
        case b"NODE", [node_id]:
            _hand_over(node, slot, _primary(node, node_id, "Unknown node"))
        case _:
            raise Error(
                "ERR Invalid CLUSTER SETSLOT action or number of arguments. Try CLUSTER HELP"
            )
    table.is_changed = True


def _primary(node: ClusterNode, node_id: bytes, complaint: str) -> Member:
    member = named_member(node, node_id, complaint)
    if not member.is_primary:
        raise Error("ERR Target node is not a master")
    return member


def _hand_over(node: ClusterNode, slot: int, owner: Member) -> None:
    table, routing, me = node.table, node.table.routing, node.table.me
    is_leaving = slot in me.slots and owner is not me
    if slot not in node.engine.databases[0].keys_by_slot:
        routing.migrating.pop(slot, None)
    elif is_leaving:
        raise Error(
            f"ERR Can't assign hashslot {slot} to a different node "
            "while I still hold keys for this hash slot."
        )
    table.assign(SlotSet.of([(slot, slot)]), owner)
    if is_leaving and not me.slots and node.engine.config.allow_replica_migration:
        table.set_role(me, owner.id)
    elif owner is me and routing.importing.pop(slot, None) is not None:
        table.outrank_all()
