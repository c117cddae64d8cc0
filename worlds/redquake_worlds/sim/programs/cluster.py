from redquake_reference.cluster import ClusterNode, first_tables
from redquake_reference.engine.config import Config, Fsync
from redquake_worlds.sim.programs import Boot, Running
from redquake_worlds.world import NodeState


async def start(boot: Boot) -> Running:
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
