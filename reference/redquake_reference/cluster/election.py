"""How a replica takes its primary's place: by the votes of a majority of the primaries.

A primary votes once in an epoch, so no two replicas win the same one. The winner's epoch becomes
that of its slots, and outranks every earlier claim to them.
"""

from __future__ import annotations

import logging
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from redquake_reference.cluster.member import Member
from redquake_reference.cluster.messages import Card, PauseRequest, Vote, VoteRequest
from redquake_reference.cluster.slot_set import SlotSet

if TYPE_CHECKING:
    from redquake_reference.cluster.node import ClusterNode

MANUAL_TIMEOUT_S = 5

# In node timeouts.
_VOTING_TIME = 2
_RETRY_TIME = 4

_LONGEST_STAGGER_S = 0.5
_PRIMARY_PING_PERIOD_S = 10  # an idle primary may be silent to its replicas for so long

_log = logging.getLogger(__name__)


def vote(node: ClusterNode, card: Card, request: VoteRequest) -> Vote | None:
    table = node.table
    primary = table.find(card.primary_id)
    if (
        not table.me.slots
        or primary is None
        or not (primary.has_failed or request.is_manual)
        or request.epoch < table.current_epoch
        or request.epoch <= table.voted_epoch
        or node.now_s - primary.replaced_s < _VOTING_TIME * node.timeout_s
        or table.newer_owner(SlotSet.of(card.slots), card.config_epoch) is not None
    ):
        return None
    table.voted_epoch, table.is_changed = request.epoch, True
    primary.replaced_s = node.now_s
    return Vote(request.epoch)


@dataclass
class _Bid:
    starts_s: float  # if no other replica is ahead of this one
    asked_s: float | None = None
    epoch: int = 0
    voters: set[str] = field(default_factory=set)


@dataclass
class _Order:
    """From CLUSTER FAILOVER."""

    until_s: float
    waits_for_primary: bool
    last_offset: int | None = None  # once the primary has paused


class Candidacy:
    """A replica's side of it."""

    def __init__(self, node: ClusterNode) -> None:
        self._node = node
        self._table = node.table
        self._bid: _Bid | None = None
        self._order: _Order | None = None

    def withdraw(self) -> None:
        self._bid = self._order = None

    def order(self, *, waits_for_primary: bool) -> None:
        until_s = self._node.now_s + MANUAL_TIMEOUT_S
        self._bid, self._order = None, _Order(until_s, waits_for_primary)

    def take_over(self, epoch: int) -> None:
        table = self._table
        slots = table.head_of(table.me).slots
        table.set_role(table.me, None)
        table.assign(slots, table.me)
        table.set_config_epoch(table.me, epoch)
        self.withdraw()
        _log.info("Now a primary, in epoch %d.", epoch)
        self._node.on_elected(epoch)

    def tick(self, now_s: float) -> None:
        primary = self._table.routing.primary
        if primary is None:
            return
        if self._order is not None and now_s > self._order.until_s:
            self.withdraw()
            _log.info("The manual failover has timed out.")
        if self._order and self._order.waits_for_primary and self._order.last_offset is None:
            self._node.post.send(primary, PauseRequest())
        bid = self._bid
        asked_s = None if bid is None else bid.asked_s
        if asked_s is not None and now_s - asked_s < _RETRY_TIME * self._node.timeout_s:
            return
        if not self._may_stand(primary):
            self._bid = None
            return
        if bid is None or asked_s is not None:
            bid = self._bid = self._plan(now_s)
        if self._order is not None or now_s >= bid.starts_s + 2 * self._stagger_s * self._rank():
            self._ask(bid, now_s)

    def hear_paused(self, sender: Member, offset: int) -> None:
        if self._order is not None and sender is self._table.routing.primary:
            self._order.last_offset = offset

    def hear_vote(self, voter: Member, epoch: int) -> None:
        node, bid, primary = self._node, self._bid, self._table.routing.primary
        if bid is None or bid.asked_s is None or epoch != bid.epoch or not voter.slots:
            return
        bid.voters.add(voter.id)
        is_in_time = node.now_s - bid.asked_s <= _VOTING_TIME * node.timeout_s
        has_majority = len(bid.voters) >= self._table.majority
        if is_in_time and has_majority and primary is not None and self._may_stand(primary):
            self.take_over(epoch)

    @property
    def _stagger_s(self) -> float:
        return min(self._node.timeout_s / 2, _LONGEST_STAGGER_S)

    def _may_stand(self, primary: Member) -> bool:
        config, order = self._node.engine.config, self._order
        if not primary.slots:
            return False
        if order is not None:
            return not order.waits_for_primary or self._has_caught_up(order)
        if not primary.has_failed or config.replica_no_failover:
            return False
        factor = config.replica_validity_factor
        allowed_s = (1 + factor) * self._node.timeout_s + _PRIMARY_PING_PERIOD_S
        return not factor or self._node.replication.data_age_s() <= allowed_s

    def _has_caught_up(self, order: _Order) -> bool:
        """Until it has synced, its offset may be one of another history."""
        if order.last_offset is None or not self._node.replication.is_linked:
            return False
        return self._node.engine.offset >= order.last_offset

    def _plan(self, now_s: float) -> _Bid:
        """The wait lets the failure reach every voter, and the replicas compare their offsets."""
        self._node.has_news = True
        return _Bid(now_s + self._stagger_s * (1 + self._node.host.random.random()))

    def _rank(self) -> int:
        table = self._table
        rivals = table.replicas_of(table.head_of(table.me))
        return sum(each.offset > self._node.engine.offset for each in rivals)

    def _ask(self, bid: _Bid, now_s: float) -> None:
        table = self._table
        table.see_epoch(table.current_epoch + 1)
        bid.asked_s, bid.epoch = now_s, table.current_epoch
        self._node.post.broadcast(VoteRequest(bid.epoch, self._order is not None), table.voters)
