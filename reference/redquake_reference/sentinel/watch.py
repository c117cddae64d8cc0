"""One service, as one sentinel sees it: who is down, and who should follow whom.

The rules:
- A node that owes an answer for `down_after_ms` is subjectively down.
- A primary that `quorum` sentinels see down is objectively down, and a failover may start.
- A sentinel has one vote in each epoch, and it is on disk before anyone hears of it.
- The primary of the highest epoch wins, wherever it is heard of.
- A node in the wrong role is set right only after a newer epoch has had time to arrive.
- After a stall or a jump of its clock (TILT), a sentinel listens and votes, but decides nothing.
"""

from __future__ import annotations

import asyncio
import math
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from redquake_reference.address import Address, format_address
from redquake_reference.sentinel.failover import URGENT_INFO_PERIOD_MS, Failover
from redquake_reference.sentinel.instance import DataNode, Instance, Peer
from redquake_reference.sentinel.messages import HELLO_CHANNEL, Hello
from redquake_reference.sentinel.settings import Service
from redquake_reference.wire import Plain

if TYPE_CHECKING:
    from redquake_reference.sentinel.sentinel import Sentinel

_OPINION_LASTS_PERIODS = 5
_HELLOS_TO_WAIT = 2
_EARLY_S = 0.002  # a timer may ring this much before its time


class Watch:
    def __init__(self, sentinel: Sentinel, service: Service) -> None:
        self.sentinel = sentinel
        self.name = service.name
        self.epoch = service.epoch
        self.vote = (service.voted_for, service.vote_epoch)
        self.tuning: dict[str, int] = {}
        self.tune(service.tuning)
        self.loop, self.clock = asyncio.get_running_loop(), sentinel.clock
        self.primary = self._data_node(service.primary)
        self.replicas = {address: self._data_node(address) for address in service.replicas}
        self.peers = {address: self._peer(address) for address in service.sentinels}
        for address, peer in self.peers.items():
            peer.id = service.sentinel_ids.get(address, b"")
        self.is_objectively_down = False
        self.failover: Failover | None = None
        self.next_attempt_s = -math.inf
        self._due_s = self.loop.time()  # of the timer, which no jump of the clock moves
        self._timer: asyncio.Handle = self.loop.call_soon(self._tick)

    def close(self) -> None:
        self._timer.cancel()
        self._end_failover()
        for instance in self._instances():
            instance.close()

    def remembered(self) -> Service:
        return Service(
            self.name,
            self.primary.address,
            tuple(self.replicas),
            tuple(self.peers),
            sentinel_ids={address: peer.id for address, peer in self.peers.items()},
            epoch=self.epoch,
            voted_for=self.vote[0],
            vote_epoch=self.vote[1],
            tuning=self.tuning,
        )

    def tune(self, changes: dict[str, int]) -> None:
        self.tuning |= changes
        self.settings = replace(self.sentinel.settings, **self.tuning)  # type: ignore[arg-type]

    @property
    def votes_needed(self) -> int:
        return max(self.settings.quorum, (len(self.peers) + 1) // 2 + 1)

    def is_tilted(self) -> bool:
        return self.sentinel.check_tilt(late_s=max(0, self.loop.time() - self._due_s))

    def _has_lost_primary(self) -> bool:
        """It is silent, or has long been saying that it is a replica."""
        now_s, down_after_s = self.clock.now_s, self.settings.down_after_ms / 1000
        astray_since_s = self.primary.astray_since_s
        astray_s = 0 if astray_since_s is None else now_s - astray_since_s - self._news_takes_s
        return max(self.primary.owed_s(now_s), astray_s) > down_after_s

    def tell(self, event: str, instance: Instance, detail: str = "") -> None:
        primary = "{} {} {}".format(self.name, *self.primary.address)
        if instance is self.primary:
            subject = f"master {primary}"
        else:
            kind = "sentinel" if isinstance(instance, Peer) else "slave"
            host, port = instance.address
            subject = f"{kind} {format_address(instance.address)} {host} {port} @ {primary}"
        self.sentinel.tell(event, f"{subject} {detail}".rstrip())

    def give_vote(self, candidate: bytes, epoch: int) -> None:
        self.sentinel.see_epoch(epoch)
        if self.vote[1] < epoch == self.sentinel.epoch:
            self.vote = (candidate, epoch)
            self.next_attempt_s = self.clock.now_s + 2 * self.settings.failover_timeout_ms / 1000
            self.sentinel.remember()
            self.sentinel.tell("+vote-for-leader", f"{candidate.decode('latin-1')} {epoch}")

    def ask_peers(self, candidate: bytes, epoch: int) -> None:
        """Whether they see the primary down; and for their votes, unless the candidate is `*`."""
        host, port = self.primary.address
        question = (b"IS-MASTER-DOWN-BY-ADDR", host.encode(), b"%d" % port, b"%d" % epoch)
        for peer in self.peers.values():
            take = partial(self._take_opinion, peer, self.primary)
            peer.ask(b"SENTINEL", *question, candidate, then=take)

    def hear(self, hello: Hello) -> None:
        self._meet(hello)
        self.sentinel.see_epoch(hello.epoch)
        if hello.service_epoch > self.epoch:
            self._end_failover()
            self.switch(hello.primary, hello.service_epoch)

    def switch(self, address: Address, epoch: int) -> None:
        old, self.epoch = self.primary, epoch
        if address != old.address:
            promoted = self.replicas.pop(address, None)
            self.primary = promoted or self._data_node(address)
            self.replicas[old.address] = old
            self.is_objectively_down, self.next_attempt_s = False, -math.inf
            for node in (self.primary, *self.replicas.values()):
                node.astray_since_s, node.polled_s, node.offset = None, -math.inf, 0
            for peer in self.peers.values():
                peer.sees_down_s = -math.inf
        self.sentinel.remember()
        if old is not self.primary:
            change = "{} {} {} {} {}".format(self.name, *old.address, *address)
            self.sentinel.tell("+switch-master", change)
        for instance in self._instances():
            instance.greeted_s = -math.inf
        self.wake()

    def wake(self) -> None:
        if self._due_s > self.loop.time() and not self._timer.cancelled():
            self._timer.cancel()
            self._due_s, self._timer = self.loop.time(), self.loop.call_soon(self._tick)

    def take_report(self, node: DataNode) -> None:
        assert node.report is not None
        proper = None if node is self.primary else self.primary.address
        if node.report.follows == proper:
            node.astray_since_s = None
        elif node.astray_since_s is None:
            node.astray_since_s = self.clock.now_s
        if node is self.primary:
            self._discover(node.report.replicas)
        elif self._may_set_right(node):
            self.tell("+fix-slave-config" if node.report.follows else "+convert-to-slave", node)
            node.reconfigure(self.primary.address)
        if self.failover is not None:
            self.failover.news.set()

    def _data_node(self, address: Address) -> DataNode:
        hear = self.sentinel.hear
        return DataNode(address, self.settings.data_password, self.clock, self.wake, hear)

    def _peer(self, address: Address) -> Peer:
        return Peer(address, self.settings.password, self.clock, self.wake)

    def _instances(self) -> list[Instance]:
        return [self.primary, *self.replicas.values(), *self.peers.values()]

    def _tick(self) -> None:
        is_tilted = self.is_tilted()
        now_s, settings = self.clock.now_s, self.settings
        down_after_s = settings.down_after_ms / 1000
        is_alert = self.primary.owed_since_s is not None or self.primary.down_since_s is not None
        period_s = min(settings.ping_period_ms / 1000, down_after_s / 2)
        delay_s = min(period_s, settings.alert_period_ms / 1000) if is_alert else period_s
        self._due_s = self.loop.time() + delay_s
        self._timer = self.loop.call_later(delay_s, self._tick)
        for instance in self._instances():
            instance.keep_connected(now_s, down_after_s)
            if not is_tilted:
                self._judge(instance, now_s)
            if instance.is_connected:
                self._question(instance, now_s + _EARLY_S, period_s)
        if self.primary.down_since_s is not None and self.failover is None and not is_tilted:
            self.ask_peers(b"*", self.sentinel.epoch)
        self._judge_together()

    def _question(self, instance: Instance, now_s: float, ping_period_s: float) -> None:
        settings = self.settings
        if isinstance(instance, DataNode) and now_s >= self._next_poll_s(instance):
            instance.poll(self.take_report)
        if now_s - instance.greeted_s >= settings.hello_period_ms / 1000:
            self._greet(instance)
        if isinstance(instance, DataNode) and now_s - instance.asked_s >= ping_period_s:
            instance.ask(b"PING")

    def _next_poll_s(self, node: DataNode) -> float:
        period_ms = self.settings.info_period_ms
        if not node.is_in_place:
            period_ms = self.settings.alert_period_ms
        elif self.primary.down_since_s is not None:
            period_ms = min(period_ms, URGENT_INFO_PERIOD_MS)
        return node.polled_s + period_ms / 1000

    def _greet(self, instance: Instance) -> None:
        instance.greeted_s = self.clock.now_s
        replica = self.replicas.get(instance.address)
        if replica is not None and replica.is_in_place and self.primary.is_up:
            return  # its primary passes the hello on
        sentinel = self.sentinel
        sender = sentinel.address_seen_by(instance), sentinel.id, sentinel.epoch
        hello = Hello(*sender, self.name, self.primary.address, self.epoch)
        instance.ask(b"PUBLISH", HELLO_CHANNEL, bytes(hello))

    def _judge(self, instance: Instance, now_s: float) -> None:
        if instance is self.primary:
            is_down = self._has_lost_primary()
        else:
            is_down = instance.owed_s(now_s) > self.settings.down_after_ms / 1000
        if is_down != (instance.down_since_s is not None):
            instance.down_since_s = now_s if is_down else None
            if is_down and isinstance(instance, DataNode) and instance is not self.primary:
                instance.astray_since_s = None  # it must be seen for a while without a break
            self.tell("+sdown" if is_down else "-sdown", instance)

    @property
    def _news_takes_s(self) -> float:
        return _HELLOS_TO_WAIT * self.settings.hello_period_ms / 1000

    def _judge_together(self) -> None:
        if self.sentinel.tilted_s is not None:
            return
        now_s, settings = self.clock.now_s, self.settings
        agreeing = 0
        if self.primary.down_since_s is not None:
            since_s = now_s - _OPINION_LASTS_PERIODS * settings.alert_period_ms / 1000
            agreeing = 1 + sum(peer.sees_down_s > since_s for peer in self.peers.values())
        if (agreeing >= settings.quorum) != self.is_objectively_down:
            self.is_objectively_down = not self.is_objectively_down
            if self.is_objectively_down:
                self.tell("+odown", self.primary, f"#quorum {agreeing}/{settings.quorum}")
            else:
                self.tell("-odown", self.primary)
        if self.is_objectively_down and self.failover is None and now_s >= self.next_attempt_s:
            self.failover = Failover(self)

    def _take_opinion(self, peer: Peer, primary: DataNode, reply: Plain) -> None:
        match reply:
            case [int(sees_down), bytes(leader), int(epoch)] if primary is self.primary:
                peer.sees_down_s = self.clock.now_s if sees_down else -math.inf
                if leader != b"*":
                    peer.vote = (leader, epoch)
                self._judge_together()
                if self.failover is not None:
                    self.failover.news.set()

    def _may_set_right(self, node: DataNode) -> bool:
        primary, since_s = self.primary, node.astray_since_s
        if since_s is None or self.clock.now_s - since_s < self._news_takes_s:
            return False
        if primary.report_asked_s < since_s + self._news_takes_s:
            primary.polled_s = -math.inf  # an older word that it is a primary will not do
            return False
        is_sound = primary.down_since_s is None and primary.astray_since_s is None
        return is_sound and self.failover is None and not self.is_tilted()

    def _discover(self, addresses: list[Address]) -> None:
        for address in addresses:
            if address not in self.replicas and address != self.primary.address:
                self.replicas[address] = self._data_node(address)
                self.sentinel.remember()
                self.tell("+slave", self.replicas[address])
                self.wake()

    def _meet(self, hello: Hello) -> None:
        """A sentinel that has moved must not count twice."""
        known = self.peers.get(hello.address)
        if known is not None and known.id == hello.sentinel_id:
            return
        for moved in [peer for peer in self.peers.values() if peer.id == hello.sentinel_id]:
            self.peers.pop(moved.address).close()
        peer = self.peers[hello.address] = known or self._peer(hello.address)
        peer.id = hello.sentinel_id
        self.sentinel.remember()
        if known is None:
            self.tell("+sentinel", peer)
            self.wake()

    def _end_failover(self) -> None:
        if self.failover is not None:
            self.failover.cancel()
            self.failover = None
