"""Who owns a slot. An unclaimed one goes to whoever claims it, and any other to the later epoch."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from redquake_reference.cluster.member import Member
from redquake_reference.cluster.messages import Card, Update
from redquake_reference.cluster.slot_set import NO_SLOTS, SlotSet, Spans
from redquake_reference.cluster.table import NodeTable

if TYPE_CHECKING:
    from redquake_reference.cluster.node import ClusterNode

_log = logging.getLogger(__name__)


def hear_card(node: ClusterNode, sender: Member, card: Card) -> None:
    table = node.table
    if card.primary_id is None:
        _hear_primary(node, sender, card.config_epoch, card.slots)
        _break_tie(node, sender)
    else:
        table.set_role(sender, card.primary_id)
        if table.me.primary_id == sender.id and card.primary_id in table.others:
            table.set_role(table.me, card.primary_id)  # no replica follows a replica
    if card.slots != table.head_of(sender).slots.spans:
        owner = table.newer_owner(SlotSet.of(card.slots), card.config_epoch)
        if owner is not None:
            node.post.send(sender, Update(owner.id, owner.config_epoch, owner.claimed.spans))


def hear_update(node: ClusterNode, update: Update) -> None:
    owner = node.table.others.get(update.owner_id)
    if owner is not None and owner.config_epoch < update.config_epoch:
        _hear_primary(node, owner, update.config_epoch, update.slots)


def _hear_primary(node: ClusterNode, claimant: Member, config_epoch: int, spans: Spans) -> None:
    table = node.table
    head = table.head_of(table.me)
    was_in_my_shard = claimant.primary_id == head.id
    table.set_role(claimant, None)
    if config_epoch > claimant.config_epoch:
        table.set_config_epoch(claimant, config_epoch)
    if spans == claimant.slots.spans:
        claimant.disowned = NO_SLOTS
        return
    claimed = SlotSet.of(spans)
    claimant.disowned = claimant.slots - claimed
    won = _winnings(table, claimed, config_epoch)
    if not won:
        return
    lost = won & head.slots
    table.assign(won, claimant)
    may_follow = was_in_my_shard or node.engine.config.allow_replica_migration
    if lost and not head.slots and may_follow:
        _log.info("Our last slot has gone to %s:%d.", *claimant.address)
        table.set_role(table.me, claimant.id)
    elif lost and head is table.me:
        node.drop_keys(lost)


def _winnings(table: NodeTable, claimed: SlotSet, config_epoch: int) -> SlotSet:
    """A slot that is being imported is left to the operator, who will say when it is ours."""
    won = claimed - SlotSet.of((slot, slot) for slot in table.routing.importing)
    for owner in table.voters:
        if owner.config_epoch >= config_epoch:
            won -= owner.claimed
    return won


def _break_tie(node: ClusterNode, other: Member) -> None:
    """Two primaries with one epoch could never settle a dispute, so the lesser id moves on."""
    table, me = node.table, node.table.me
    if me.is_primary and me.config_epoch == other.config_epoch and me.id < other.id:
        table.set_config_epoch(me, table.current_epoch + 1)
