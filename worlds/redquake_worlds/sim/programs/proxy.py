from redquake_reference.proxy import Placement, Proxy, Settings, ShardSpec
from redquake_worlds.sim.programs import Boot, Running


async def start(boot: Boot) -> Running:
    given, shards = boot.node.settings, boot.system.first_shards
    ejects = given["auto_eject_hosts"] == "true"
    settings = Settings(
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
