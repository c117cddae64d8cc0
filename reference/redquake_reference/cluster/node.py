"""A cluster's node: a server, the table that it routes by, and the parts that keep that true."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial

from redquake_core.disk import Disk
from redquake_core.errors import UsageError
from redquake_core.host import Host
from redquake_reference.address import EVERY_ADDRESS, Address
from redquake_reference.clock import WallClock
from redquake_reference.cluster import claims, election
from redquake_reference.cluster.commands import NodeEngine
from redquake_reference.cluster.gossip import Gossip
from redquake_reference.cluster.health import Health
from redquake_reference.cluster.member import Member
from redquake_reference.cluster.messages import (
    Card,
    Fail,
    Heartbeat,
    Message,
    Paused,
    PauseRequest,
    Ping,
    Pong,
    Publish,
    Update,
    Vote,
    VoteRequest,
)
from redquake_reference.cluster.post import Post
from redquake_reference.cluster.records import (
    BUS_PORT_OFFSET,
    TABLE_FILE,
    StoredNode,
    StoredTable,
    TableFile,
)
from redquake_reference.cluster.slot_set import SlotSet
from redquake_reference.cluster.table import NodeTable
from redquake_reference.engine.admission import Pause
from redquake_reference.engine.config import Config
from redquake_reference.engine.pubsub import Kind, send_message
from redquake_reference.identity import new_id
from redquake_reference.launch import as_usage_error
from redquake_reference.server import Server

_TICKS_PER_TIMEOUT = 8
_LONGEST_TICK_S = 0.1

_log = logging.getLogger(__name__)


class ClusterNode:
    """`ClusterNode(host, config, disk)`, then `await listen(address, port)`, and at last `close()`.

    It starts with the table on its disk, or else with `table`, or else alone and with no slots.
    `on_stop` is called if it stops by itself, and `on_elected` with each epoch that it wins.
    """

    def __init__(
        self,
        host: Host,
        config: Config | None = None,
        disk: Disk | None = None,
        on_stop: Callable[[UsageError | None], None] = lambda failure: None,
        table: StoredTable | None = None,
        on_elected: Callable[[int], None] = lambda epoch: None,
    ) -> None:
        self.host = host
        self.on_elected = on_elected
        self.has_news = False  # for every member, at the next `settle`
        self._on_stop = on_stop
        self._loop = asyncio.get_running_loop()
        self._clock = WallClock(host)
        self._timer: asyncio.TimerHandle | None = None
        self._handover_pause: Pause | None = None
        self._is_closed = False
        self._file = None if disk is None else TableFile(disk)
        with as_usage_error(f"cannot open {TABLE_FILE}"):
            kept = self._file.read() if self._file else None
        alone = StoredTable(StoredNode(new_id(host).decode(), ("", 0), 0))
        self._stored = kept
        self._acted_on: StoredTable | None = None
        self.table = NodeTable(kept or table or alone)
        if kept is None:
            for member in self.table.others.values():
                member.heard_s = self.now_s

        self._server = Server(host, config, disk, self._stop, partial(NodeEngine, self))
        assert isinstance(self._server.engine, NodeEngine) and self._server.engine.replication
        self.engine: NodeEngine = self._server.engine
        self.replication = self._server.engine.replication
        self.post, self.gossip, self.health = Post(self), Gossip(self), Health(self)
        self.candidacy = election.Candidacy(self)
        self._account_for_keys()

    @property
    def now_s(self) -> float:
        return self._clock.now_s

    @property
    def timeout_s(self) -> float:
        return self.engine.config.node_timeout_ms / 1000

    @property
    def config_epoch(self) -> int:
        return self.table.head_of(self.table.me).config_epoch

    @property
    def _primary_address(self) -> Address | None:
        primary = self.table.routing.primary
        return None if primary is None else primary.address

    async def listen(self, address: str, port: int) -> asyncio.Server:
        self.table.routing.is_up = False
        self.engine.set_primary(self._primary_address)
        listener = await self._server.listen(address, port)
        self._host_name = "" if address in EVERY_ADDRESS else address
        self._bus_port = self.engine.config.cluster_port or self._server.port + BUS_PORT_OFFSET
        if self._bus_port > 65535:
            raise UsageError(f"port {self._server.port} is so high that it needs --cluster-port")
        with as_usage_error(f"cannot listen on {address} port {self._bus_port}, for the bus"):
            await self.post.listen(address, self._bus_port)
        self._tick()
        return listener

    def close(self) -> None:
        self._is_closed = True
        if self._timer is not None:
            self._timer.cancel()
        self.post.close()
        self._server.close()

    def receive(self, card: Card, message: Message) -> Message | None:
        """Gives the answer, if there is one. A stranger is answered, but not believed."""
        sender = self.table.others.get(card.contact.id)
        answer = None
        if sender is not None:
            self._hear_card(sender, card, message)
            answer = self._obey(sender, card, message)
        self.settle()
        return self.gossip.heartbeat(Pong) if isinstance(message, Ping) else answer

    def settle(self) -> None:
        """Act on whatever has changed: store it, take up the role, route by it, and tell."""
        table, routing = self.table, self.table.routing
        if not self.store_table():
            return
        is_changed = self._stored is not self._acted_on
        if is_changed:
            self.has_news |= self._acted_on is not None and self._acted_on.me != table.me.stored()
            self._acted_on = self._stored
            self._take_up_role()
        if (is_up := self.health.is_cluster_up()) != routing.is_up:
            routing.is_up, is_changed = is_up, True
        if is_changed:
            self.engine.routing_changed()
        if self.has_news:
            self.has_news = False
            self.gossip.announce()

    def store_table(self) -> bool:
        """False if the node has stopped. One that could forget its vote must not go on."""
        if self.table.is_changed and not self._is_closed:
            self.table.is_changed, self._stored = False, self.table.stored()
            try:
                if self._file is not None:
                    self._file.write(self._stored)
            except OSError as error:
                self._stop(UsageError(f"cannot write {TABLE_FILE}: {error.strerror}"))
        return not self._is_closed

    def drop_keys(self, slots: SlotSet) -> None:
        database = self.engine.databases[0]
        held = database.keys_by_slot
        keys = [key for slot in held if slot in slots for key in held[slot]]
        if keys and self.store_table():
            _log.warning("Dropped %d keys of slots that another node has taken.", len(keys))
            self.engine.delete_keys(database, keys, self.host.wall_clock_ms())
            self._server.commit()

    def _tick(self) -> None:
        self._clock.catch_up()
        config, me, now_s = self.engine.config, self.table.me, self.now_s
        host = config.cluster_announce_ip or self._host_name or me.address[0]
        address = host, config.cluster_announce_port or self._server.port
        self.table.relocate(me, address, config.cluster_announce_bus_port or self._bus_port)
        self.health.tick(now_s)
        self.candidacy.tick(now_s)
        self.settle()
        self.gossip.tick(now_s)
        if not self._is_closed:
            period_s = min(self.timeout_s / _TICKS_PER_TIMEOUT, _LONGEST_TICK_S)
            self._timer = self._loop.call_later(period_s, self._tick)

    def _hear_card(self, sender: Member, card: Card, message: Message) -> None:
        if card.life != sender.life or card.serial > sender.serial:
            sender.life, sender.serial, sender.offset = card.life, card.serial, card.offset
            self.table.see_epoch(card.current_epoch)
            self.gossip.locate(sender, card.contact)
            if isinstance(message, Heartbeat):
                self.gossip.hear(sender, message)
                self.health.hear_suspects(sender, message.suspects)
            claims.hear_card(self, sender, card)
        self.health.hear(sender)

    def _obey(self, sender: Member, card: Card, message: Message) -> Message | None:
        match message:
            case Fail(node_id):
                self.health.hear_failure(node_id)
            case Update():
                claims.hear_update(self, message)
            case VoteRequest():
                return election.vote(self, card, message)
            case Vote(epoch):
                self.candidacy.hear_vote(sender, epoch)
            case PauseRequest():
                return self._pause_for(sender)
            case Paused():
                self.candidacy.hear_paused(sender, card.offset)
            case Publish(is_sharded, channel, text):
                send_message(self.engine, Kind.SHARD if is_sharded else Kind.CHANNEL, channel, text)
        return None

    def _pause_for(self, replica: Member) -> Paused | None:
        """Writes wait until it has won or given up, so that it misses none."""
        engine, now_ms = self.engine, self.host.wall_clock_ms()
        if replica.primary_id != self.table.me.id or engine.transfer is not None:
            return None
        until_ms = now_ms + 2000 * election.MANUAL_TIMEOUT_S
        earlier = engine.pause if engine.is_paused(now_ms) else None
        writes_only = earlier is None or earlier.writes_only
        until_ms = max(until_ms, earlier.until_ms if earlier else 0)
        engine.pause = self._handover_pause = Pause(until_ms, writes_only)
        self._server.keep_timer()
        return Paused()

    def _take_up_role(self) -> None:
        engine = self.engine
        if self._primary_address != engine.config.replica_of:
            self.replication.follow(self._primary_address)
            self.candidacy.withdraw()
            if engine.pause is self._handover_pause:
                engine.pause = None
            self._server.keep_timer()

    def _account_for_keys(self) -> None:
        """A crash during a move, or a plain server's folder, can leave keys with no slot."""
        table, (database, *other_databases) = self.table, self.engine.databases
        if any(each.values for each in other_databases):
            raise UsageError("the data has keys outside database 0, which a cluster cannot serve")
        if not (table.me.is_primary and database.values):
            return
        owners = table.routing.owners
        for slot in database.keys_by_slot:
            if (owner := owners[slot]) not in (None, table.me):
                table.routing.importing.setdefault(slot, owner)
        unowned = SlotSet.of((slot, slot) for slot in database.keys_by_slot if owners[slot] is None)
        table.assign(unowned, table.me)

    def _stop(self, failure: UsageError | None) -> None:
        self.close()
        self._on_stop(failure)
