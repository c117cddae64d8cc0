"""Who has failed, and whether the cluster as a whole may serve."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from redquake_reference.cluster.member import NEVER_S, Member
from redquake_reference.cluster.messages import Fail
from redquake_reference.slots import SLOTS

if TYPE_CHECKING:
    from redquake_reference.cluster.node import ClusterNode

# In node timeouts.
_REPORT_LIFE = 2
_CHANCE_TO_REPLACE = 2

_SHORTEST_REJOIN_S, _LONGEST_REJOIN_S = 0.5, 5
_START_DELAY_S = 2

_log = logging.getLogger(__name__)


class Health:
    def __init__(self, node: ClusterNode) -> None:
        self._node = node
        self._table = node.table
        self._in_minority_s = NEVER_S  # when it last was
        self._started_s = node.now_s

    def tick(self, now_s: float) -> None:
        timeout_s = self._node.timeout_s
        for member in self._table.others.values():
            was_asked = member.asked_s is not None and now_s - member.asked_s > timeout_s
            if was_asked and not member.is_suspected and now_s - member.heard_s > timeout_s:
                member.is_suspected = self._node.has_news = True
                self._fail_if_agreed(member)

    def hear(self, sender: Member) -> None:
        now_s = sender.heard_s = self._node.now_s
        sender.is_suspected = False
        if sender.failed_s is not None:
            patience_s = _CHANCE_TO_REPLACE * self._node.timeout_s if sender.slots else 0
            if now_s - sender.failed_s >= patience_s:
                sender.failed_s = None
                _log.info("%s:%d is back.", *sender.address)

    def hear_suspects(self, sender: Member, node_ids: list[str]) -> None:
        sender.suspects = node_ids
        for node_id in node_ids:
            if suspect := self._table.others.get(node_id):
                self._fail_if_agreed(suspect)

    def hear_failure(self, node_id: str) -> None:
        member = self._table.others.get(node_id)
        if member is not None and not member.has_failed:
            member.failed_s = self._node.now_s
            _log.info("%s:%d has failed.", *member.address)

    def reports_on(self, member: Member) -> int:
        """How many other primaries have lately said that they cannot reach it."""
        oldest_s = self._node.now_s - _REPORT_LIFE * self._node.timeout_s
        voters = self._table.voters
        return sum(member.id in each.suspects and each.heard_s >= oldest_s for each in voters)

    def is_cluster_up(self) -> bool:
        me, voters = self._table.me, self._table.voters
        served = reached = 0
        for each in voters:
            if each.failed_s is None:
                served += each.slots.size
                reached += not each.is_suspected
        if 2 * reached <= len(voters):
            self._in_minority_s = self._node.now_s
            return False
        if served < SLOTS and self._node.engine.config.require_full_coverage:
            return False
        return self._table.routing.is_up or not me.slots or self._has_rejoined()

    def _fail_if_agreed(self, member: Member) -> None:
        if not member.is_suspected or member.has_failed:
            return
        if self.reports_on(member) + bool(self._table.me.slots) >= self._table.majority:
            self.hear_failure(member.id)
            self._node.post.broadcast(Fail(member.id))

    def _has_rejoined(self) -> bool:
        """A primary that was cut off, or has restarted, waits to hear if it has been replaced."""
        node, table = self._node, self._table
        wait_s = min(max(node.timeout_s, _SHORTEST_REJOIN_S), _LONGEST_REJOIN_S)
        until_s = max(self._in_minority_s + wait_s, self._started_s + _START_DELAY_S)
        return node.now_s >= until_s or not any(
            each.is_suspected or each.heard_s == NEVER_S or table.me.id in each.suspects
            for each in table.others.values()
        )
