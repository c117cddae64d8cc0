"""How each kind of bundled node starts, in the simulation or in a process of its own."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from redquake_core.disk import Disk
from redquake_core.host import Host
from redquake_reference.cluster import ClusterNode, first_tables
from redquake_reference.engine.config import Config, Fsync
from redquake_reference.engine.profiles import NEWEST, Profile, profile_named
from redquake_reference.locks.config import NodeConfig
from redquake_reference.locks.node import LockNode
from redquake_reference.locks.raft.records import Tuning
from redquake_reference.proxy import Placement, Proxy, ShardSpec
from redquake_reference.proxy import Settings as ProxySettings
from redquake_reference.sentinel import Sentinel, Service
from redquake_reference.sentinel import Settings as SentinelSettings
from redquake_reference.server import Server
from redquake_worlds.systems import SERVICE, Node, System
from redquake_worlds.world import Address, NodeState

# So small that a story's few entries need several messages, and its snapshots several pieces.
_TUNING = Tuning(entries_per_message=4, snapshot_chunk_bytes=256)

_REWRITE_MIN_BYTES = 1024  # so small that a story's few writes have the log rewritten


class NodeHost(Host, Protocol):
    @property
    def disk(self) -> Disk:
        """It has what the node's last life left."""


@dataclass(frozen=True)
class Boot:
    host: NodeHost
    node: Node
    system: System
    addresses: Mapping[str, Address]  # of every node; in `sim` an address's host is a node's name
    die: Callable[[BaseException], None]
    bus_ports: Mapping[Address, int] = field(default_factory=dict)  # where not the usual ones

    @property
    def address(self) -> Address:
        return self.addresses[self.node.name]

    @property
    def profile(self) -> Profile:
        return profile_named(self.system.profile) if self.system.profile else NEWEST

    def stopped(self, failure: Exception | None) -> None:
        """For a node that stops by itself, which no story asks it to do."""
        self.die(failure or RuntimeError("it shut down"))


@dataclass(frozen=True)
class Running:
    """What the world may ask of a node."""

    # A term or epoch, and the node that is known to have won it. Asked as the node sends commands.
    leader: Callable[[], tuple[int, str] | None] = lambda: None
    # A story begins once every node is ready, and each elected role is filled.
    ready: Callable[[], bool] = lambda: True
    # Asked at each command that it sends or is sent, so it must be cheap.
    state: Callable[[], NodeState] = lambda: ((), 0, 0)


async def start_cluster(boot: Boot) -> Running:
    """A member starts out knowing the cluster: to form it anew would double a story's cost."""
    settings, system, addresses = boot.node.settings, boot.system, boot.addresses
    tables = first_tables(
        [addresses[shard.nodes[0]] for shard in system.first_shards],
        {addresses[node.name]: addresses[node.follows] for node in system.nodes if node.follows},
        bus_ports=boot.bus_ports,
    )
    config = Config(
        profile=boot.profile,
        appendfsync=Fsync(settings["appendfsync"]),
        cluster_port=boot.bus_ports.get(boot.address, 0),
        node_timeout_ms=int(settings["cluster-node-timeout"]),
        allow_replica_migration=settings["cluster-allow-replica-migration"] == "yes",
        replica_validity_factor=int(settings["cluster-replica-validity-factor"]),
    )
    node = ClusterNode(boot.host, config, boot.host.disk, boot.stopped, tables.get(boot.address))
    await node.listen(*boot.address)

    def state() -> NodeState:
        table, engine = node.table, node.engine
        role = "replica" if table.me.primary_id else "primary" if table.me.slots else "empty"
        moves = bool(table.routing.migrating), bool(table.routing.importing)
        has_voted = 0 < table.voted_epoch == table.current_epoch
        return (role, *moves, has_voted), table.current_epoch, engine.offset

    return Running(
        state=state,
        leader=lambda: (node.config_epoch, boot.node.name) if node.table.me.slots else None,
    )


async def start_locks(boot: Boot) -> Running:
    name, members = boot.node.name, boot.system.running(boot.node.program)
    config = NodeConfig(
        node=members.index(name),
        addresses=tuple(boot.addresses[member] for member in members),
        secret=b"sim",
        snapshot_entries=int(boot.node.settings["snapshot-entries"]),
        tuning=_TUNING,
    )
    node = LockNode(boot.host, config, boot.host.disk)
    await node.listen(*boot.address)
    raft = node.service.replica.raft

    def state() -> NodeState:
        label = raft.role.value, raft.has_voted, raft.leader is not None
        return label, raft.term, raft.log.last_index

    return Running(
        leader=lambda: (term, name) if (term := node.leading_term) else None, state=state
    )


async def start_proxy(boot: Boot) -> Running:
    given, shards = boot.node.settings, boot.system.first_shards
    ejects = given["auto_eject_hosts"] == "true"
    settings = ProxySettings(
        profile=boot.profile,
        placement=Placement(given["placement"].replace("ring", "ketama")),
        timeout_ms=int(given["timeout"]),
        eject_after=int(given["server_failure_limit"]) if ejects else 0,
        eject_ms=int(given["server_retry_timeout"]),
    )
    backends = [ShardSpec(shard.name, boot.addresses[shard.nodes[0]]) for shard in shards]
    proxy = Proxy(boot.host, backends, settings, boot.host.disk, on_stop=boot.stopped)
    await proxy.listen(*boot.address)
    return Running()


async def start_sentinel(boot: Boot) -> Running:
    node, system, addresses = boot.node, boot.system, boot.addresses
    assert node.follows is not None
    service = Service(
        SERVICE,
        addresses[node.follows],
        replicas=tuple(addresses[each.name] for each in system.replicas_of(node.follows)),
        sentinels=tuple(
            addresses[name] for name in system.running("sentinel") if name != node.name
        ),
    )
    settings = SentinelSettings(
        profile=boot.profile,
        quorum=int(node.settings["quorum"]),
        down_after_ms=int(node.settings["down-after-milliseconds"]),
        failover_timeout_ms=int(node.settings["failover-timeout"]),
        info_period_ms=int(node.settings["info-period"]),
        hello_period_ms=int(node.settings["publish-period"]),
        alert_period_ms=int(node.settings["ask-period"]),
        tilt_period_ms=int(node.settings["tilt-period"]),
    )
    sentinel = Sentinel(boot.host, [service], settings, boot.host.disk, on_stop=boot.stopped)
    await sentinel.listen(*boot.address)
    watch = sentinel.watches[SERVICE]

    def state() -> NodeState:
        has_voted = watch.vote[1] > watch.epoch
        label = "sentinel", watch.is_objectively_down, watch.failover is not None, has_voted
        return label, watch.epoch, 0

    return Running(
        state=state,
        leader=lambda: (watch.epoch, watch.primary.address[0]),
        ready=lambda: all(replica.report for replica in watch.replicas.values()),
    )


async def start_server(boot: Boot) -> Running:
    settings, follows = boot.node.settings, boot.node.follows
    config = Config(
        profile=boot.profile,
        appendfsync=Fsync(settings.get("appendfsync", "everysec")),
        rewrite_min_bytes=_REWRITE_MIN_BYTES,
        replica_of=boot.addresses[follows] if follows else None,
    )
    disk = boot.host.disk if settings.get("appendonly") == "yes" else None
    server = Server(boot.host, config, disk, on_stop=boot.stopped)
    await server.listen(*boot.address)
    replication = server.engine.replication
    assert replication is not None
    engine = server.engine

    def state() -> NodeState:
        has_lease = bool(engine.databases[0].deadlines_ms)
        return ("replica" if engine.is_replica else "primary", has_lease), 0, engine.offset

    return Running(
        state=state,
        ready=lambda: follows is None or replication.info()["master_link_status"] == "up",
    )


# Each returns once its node is listening.
PROGRAMS: dict[str, Callable[[Boot], Awaitable[Running]]] = {
    "cluster": start_cluster,
    "locks": start_locks,
    "proxy": start_proxy,
    "sentinel": start_sentinel,
    "server": start_server,
}
