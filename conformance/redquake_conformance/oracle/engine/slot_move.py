"""The move of one slot in the model: which steps have one outcome, and what that is.

The cluster's own gossip is not modelled. A run waits until it has spread each change of owner.
"""

from dataclasses import dataclass

from redquake_conformance.oracle.engine.cluster_model import ClusterModel
from redquake_conformance.story.slot_steps import AtomicMove, Migrate, SetSlot, SlotState, SlotStep
from redquake_reference.engine import Client, Wait
from redquake_reference.engine.arguments import INT64_MAX
from redquake_reference.engine.pubsub import Kind
from redquake_reference.engine.quirks.bugs import BugQuirk
from redquake_reference.engine.routing import Owner, Routing
from redquake_reference.engine.stream import Stream
from redquake_reference.slots import key_slot
from redquake_reference.wire import OK, Error, Reply

# A key arrives with a later deadline than it left with, and past 64 bits it is dropped.
_LAST_SAFE_DEADLINE_MS = INT64_MAX - 3_600_000


@dataclass(frozen=True)
class SlotMove:
    model: ClusterModel
    slot: int

    @classmethod
    def of(cls, model: ClusterModel, step: SlotStep) -> "SlotMove":
        return cls(model, key_slot(step.key) if isinstance(step, Migrate) else step.slot)

    def _view(self, node: int) -> Routing[Owner]:
        return self.model.nodes[node].routing

    @property
    def _nodes(self) -> range:
        return range(len(self.model.nodes))

    @property
    def owner(self) -> int | None:
        """None once the source has let go, and until the destination takes over."""
        return next((node for node in self._nodes if self._sees_as_owner(node, node)), None)

    @property
    def importer(self) -> int | None:
        return next((node for node in self._nodes if self.slot in self._view(node).importing), None)

    @property
    def migration(self) -> tuple[int, int] | None:
        """The node that is set to MIGRATING, and its destination."""
        for node in self._nodes:
            if destination := self._view(node).migrating.get(self.slot):
                return node, self.model.owners.index(destination)
        return None

    def keys_at(self, node: int) -> list[bytes]:
        database, now_ms = self.model.nodes[node].databases[0], self.model.engine.now_ms
        return [
            key
            for key in database.values
            if key_slot(key) == self.slot and database.deadlines_ms.get(key, now_ms) >= now_ms
        ]

    def _sees_as_owner(self, node: int, owner: int) -> bool:
        return self._view(node).owners[self.slot] is self.model.owners[owner]

    def has_one_outcome(self, node: int, step: SlotStep, *, is_redis_7_0: bool) -> bool:
        """Others lose keys, turn on gossip, or leave nodes at odds over the owner."""
        owner, importer, migration = self.owner, self.importer, self.migration
        layout = self.model.numbering.layout
        # A primary that gives away its last slot becomes a replica.
        if step.peer not in self._nodes or layout.slot_count(layout.owner(self.slot)) < 2:
            return False
        match step:
            case AtomicMove():
                destination = step.destination(node)
                is_led = step.dialect.starts_at_target or node == owner
                return is_led and destination != owner and self.may_move_atomically
            case SetSlot(state=SlotState.NODE) if node == step.peer:
                loses_keys = owner is not None and self.keys_at(owner)
                return node == importer and not (loses_keys or self._has_listeners(node))
            case _ if owner is None:
                return False
            case Migrate():
                deadlines_ms = self.model.nodes[node].databases[0].deadlines_ms
                may_overflow = deadlines_ms.get(step.key, 0) > _LAST_SAFE_DEADLINE_MS
                return node in (owner, importer) and step.peer != node and not may_overflow
            case SetSlot(state=SlotState.IMPORTING):
                is_free = importer is None and migration in (None, (owner, node))
                return is_free and step.peer == owner != node
            case SetSlot(state=SlotState.MIGRATING):
                is_free = migration is None and importer in (None, step.peer)
                return is_free and node == owner != step.peer
            case SetSlot(state=SlotState.STABLE):
                return node == owner or not self._has_listeners(node)
            case _ if node != owner:
                return step.peer == owner and node != importer
        # Later versions let the importer take over by itself, when it hears that the owner let go.
        may_let_go = is_redis_7_0 and step.peer == importer and not self._may_hold_expired(node)
        return may_let_go or bool(self.keys_at(node))

    @property
    def may_move_atomically(self) -> bool:
        """No other move has left anything behind, and nobody is told of keys that come and go."""
        owner, nodes = self.owner, self.model.nodes
        if owner is None or self.importer is not None or self.migration is not None:
            return False
        strays = (
            key for node in self._nodes if node != owner for key in nodes[node].databases[0].values
        )
        clients = [client for engine in nodes for client in engine.clients.values()]
        return self.slot not in map(key_slot, strays) and not any(map(_hears_of_deletions, clients))

    def _has_listeners(self, node: int) -> bool:
        """Versions differ on what becomes of those who subscribed after ASKING."""
        return self.slot in map(key_slot, self.model.nodes[node].subscribers[Kind.SHARD])

    def _may_hold_expired(self, node: int) -> bool:
        """A key that has expired keeps its slot from leaving, until the server sweeps it away."""
        engine = self.model.nodes[node]
        return bool(engine.expired_keys or engine.databases[0].deadlines_ms)

    def take(self, number: int, step: SlotStep, now_ms: int) -> Reply:
        """The reply to client `number`, for a step that has one outcome."""
        node = self.model.node_of(number)
        if isinstance(step, Migrate):
            return self._migrate(number, step, now_ms)
        if isinstance(step, AtomicMove):
            self._move_atomically(step.destination(node), now_ms)
            return OK
        view, peer = self._view(node), self.model.owners[step.peer]
        match step.state:
            case SlotState.IMPORTING:
                view.importing[self.slot] = peer
                return OK
            case SlotState.MIGRATING:
                view.migrating[self.slot] = peer
                return OK
            case SlotState.NODE if node == self.owner and self.keys_at(node):
                return Error(
                    f"ERR Can't assign hashslot {self.slot} to a different node "
                    "while I still hold keys for this hash slot."
                )
        view.migrating.pop(self.slot, None)
        view.importing.pop(self.slot, None)
        takes_over = step.state is SlotState.NODE and node == step.peer
        for each in self._nodes if takes_over else [node]:
            if step.state is SlotState.NODE:
                self._view(each).owners[self.slot] = peer
            self.model.nodes[each].routing_changed()
        return OK

    def _move_atomically(self, destination: int, now_ms: int) -> None:
        """Keys keep their very deadlines. For a WATCH at the source they are deleted."""
        assert self.owner is not None
        source, arrivals = self.model.nodes[self.owner], self.model.nodes[destination].databases[0]
        database, quirks = source.databases[0], source.quirks
        keys = [key for key in database.values if key_slot(key) == self.slot]
        for key in keys:
            value = database.values[key]
            if isinstance(value, Stream) and BugQuirk.ATOMIC_MOVE_DROPS_DELETED_PENDING in quirks:
                _release_deleted(value)
            arrivals.put(key, value, database.deadlines_ms.get(key))
        for node in self._nodes:
            self._view(node).owners[self.slot] = self.model.owners[destination]
            self.model.nodes[node].routing_changed()
        source.delete_keys(database, keys, now_ms)

    def _migrate(self, number: int, step: Migrate, now_ms: int) -> Reply:
        command = (b"MIGRATE", b"node", b"%d" % step.peer, *step.command[3:])
        reply = self.model.predict(number, command, now_ms).reply
        if not isinstance(reply, Wait):
            return reply
        source, destination = self.model.engine_of(number), self.model.nodes[step.peer]
        assert source.transfer is not None
        sender = destination.connect(lambda reply: None)
        replies = [destination.execute(sender, each, now_ms) for each in source.transfer.commands]
        destination.disconnect(sender)
        source.end_transfer(replies, now_ms)
        return self.model.deliveries[number].pop()


def _release_deleted(stream: Stream) -> None:
    for group in stream.groups.values():
        for entry_id in group.pending.keys() - stream.entries.keys():
            group.release(entry_id)


def _hears_of_deletions(client: Client) -> bool:
    """The source drops its keys in its own time, so what these hear, and when, is open."""
    names = (name for names in client.subscriptions.values() for name in names)
    reads_group = bool(client.wait) and client.waiting_command[0].upper() == b"XREADGROUP"
    return bool(client.tracking) or reads_group or any(name.startswith(b"__key") for name in names)
