from redquake_reference.engine.config import Config, Fsync
from redquake_reference.server import Server
from redquake_worlds.sim.programs import Boot, Running
from redquake_worlds.world import NodeState

_REWRITE_MIN_BYTES = 1024  # so small that a story's few writes have the log rewritten


async def start(boot: Boot) -> Running:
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
