"""Membership: heartbeats, meeting strangers, and hearing of members from other members."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

from redquake_reference.address import Address
from redquake_reference.cluster.bus import Caller
from redquake_reference.cluster.member import Member
from redquake_reference.cluster.messages import Card, Contact, Heartbeat, Meet, Message, Ping
from redquake_reference.cluster.post import contact_of
from redquake_reference.identity import new_id

if TYPE_CHECKING:
    from redquake_reference.cluster.node import ClusterNode

Beat = TypeVar("Beat", bound=Heartbeat)

_BAN_S = 60  # time enough to tell every node to forget one
_LONGEST_PING_PERIOD_S = 1
_SHORTEST_MEETING_S = 1
_TURN_TAKING = 0.7  # a node that was pinged pings next, sooner than the other would


class Gossip:
    def __init__(self, node: ClusterNode) -> None:
        self._node = node
        self._table = node.table
        self._banned_until_s: dict[str, float] = {}
        self.strangers: dict[Member, float] = {}  # those that we try to meet, and until when

    @property
    def _period_s(self) -> float:
        return min(self._node.timeout_s / 2, _LONGEST_PING_PERIOD_S)

    def tick(self, now_s: float) -> None:
        for member in self._table.others.values():
            if now_s >= member.next_ping_s:
                self._ping(member, Ping)
        for stranger, until_s in list(self.strangers.items()):
            if now_s > until_s:
                self._dismiss(stranger)
            elif now_s >= stranger.next_ping_s:
                self._ping(stranger, Meet)

    def announce(self) -> None:
        """News does not wait for the next heartbeat."""
        for member in self._table.others.values():
            self._ping(member, Ping)

    def heartbeat(self, kind: type[Beat]) -> Beat:
        others = self._table.others.values()
        return kind(
            [contact_of(each) for each in others if not each.is_displaced],
            [each.id for each in others if each.is_suspected or each.has_failed],
        )

    def meet(self, address: Address, bus_port: int) -> None:
        if any(each.bus_address == (address[0], bus_port) for each in self.strangers):
            return
        node = self._node
        stranger = Member(address, new_id(node.host).decode(), bus_port)
        self.strangers[stranger] = node.now_s + max(node.timeout_s, _SHORTEST_MEETING_S)
        self._ping(stranger, Meet)

    def forget(self, member: Member) -> None:
        self._node.post.hang_up(member)
        self._table.remove(member)

    def ban(self, member: Member) -> None:
        self.forget(member)
        self._banned_until_s[member.id] = self._node.now_s + _BAN_S

    def notice_caller(self, card: Card, message: Message, caller: Caller) -> None:
        """A node that listens on every address learns from its links which one it has."""
        table, me = self._table, self._table.me
        if not me.address[0]:
            table.relocate(me, (caller.local_host, me.address[1]), me.bus_port)
        card.contact.host = card.contact.host or caller.remote_host
        if isinstance(message, Meet):
            self._admit(card.contact)

    def notice_answer(self, card: Card, asked: Member) -> None:
        card.contact.host = card.contact.host or asked.address[0]
        if asked in self.strangers:
            self._dismiss(asked)
            self._admit(card.contact)
        elif card.contact.id == asked.id:
            asked.asked_s = None
        else:
            asked.is_displaced = True
            self._node.post.hang_up(asked)

    def hear(self, sender: Member, heartbeat: Heartbeat) -> None:
        now_s = self._node.now_s
        has_crossed_ours = sender.asked_s is not None
        if isinstance(heartbeat, Ping) and (not has_crossed_ours or self._table.me.id < sender.id):
            sender.next_ping_s = now_s + self._period_s * _TURN_TAKING
        for contact in heartbeat.contacts:
            known = self._table.others.get(contact.id)
            if known is None:
                if self._banned_until_s.get(contact.id, now_s) <= now_s:
                    self._admit(contact)
            elif known.is_suspected and contact.id not in heartbeat.suspects:
                self.locate(known, contact)  # the sender reaches it, so it may have moved

    def locate(self, member: Member, contact: Contact) -> None:
        member.is_displaced = False
        self._table.relocate(member, (contact.host, contact.port), contact.bus_port)

    def _admit(self, contact: Contact) -> None:
        if self._table.find(contact.id) is None:
            self._table.add(contact.id, (contact.host, contact.port), contact.bus_port)
            self._node.has_news = True

    def _dismiss(self, stranger: Member) -> None:
        del self.strangers[stranger]
        self._node.post.hang_up(stranger)

    def _ping(self, member: Member, kind: type[Ping]) -> None:
        now_s = self._node.now_s
        member.next_ping_s = now_s + self._period_s
        if member.asked_s is None:
            member.asked_s = now_s
        self._node.post.send(member, self.heartbeat(kind))
