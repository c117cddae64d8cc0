from redquake_reference.cluster import ClusterNode
from redquake_reference.engine.config import Config, Fsync
from redquake_worlds.sim.programs import Boot, Running


async def start(boot: Boot) -> Running:
    """At first it is alone and has no slots, until the operator forms the cluster."""
    settings = boot.node.settings
    config = Config(
        appendfsync=Fsync(settings["appendfsync"]),
        node_timeout_ms=int(settings["cluster-node-timeout"]),
        allow_replica_migration=settings["cluster-allow-replica-migration"] == "yes",
    )
    node = ClusterNode(boot.host, config, boot.host.disk, on_stop=boot.stopped)
    await node.listen(*boot.address)
    return Running(
        leader=lambda: (node.config_epoch, boot.node.name) if node.table.me.slots else None
    )
