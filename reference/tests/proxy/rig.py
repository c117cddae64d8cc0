"""A proxy and its shards in the simulation. Tests talk to `proxy`, and may look into the shards."""

from itertools import count

from redquake_reference.proxy import Proxy, Settings, ShardSpec
from reference.tests.durability.lab import PORT, address

TIMEOUT_S = 1


async def start(lab, shards="abc", spares="", **settings):
    """Gives a client of the proxy."""
    for name in (*shards, *spares):
        await lab.server(name)
    specs = [ShardSpec(name, address(name)) for name in shards]
    chosen = Settings(timeout_ms=TIMEOUT_S * 1000, **settings)
    lab._makers["proxy"] = lambda host, stop: Proxy(host, specs, chosen, host.disk, stop)
    await lab.start("proxy")
    return await lab.connect("proxy")


def owner(lab, key):
    return lab.nodes["proxy"].router.locate(key.encode()).name


def key_on(lab, shard, stem="k"):
    return next(key for n in count() if owner(lab, key := f"{stem}{n}") == shard)


def keys_in(lab, shard):
    return {key.decode() for _, key in lab.data(shard)}


def add(name):
    return f"PROXY ADD {name} {name} {PORT}"


def delay_next(lab, name, delay_s):
    """The proxy's next command of this name reaches its shard late. Call it before they connect."""
    passing = lab.network.tap

    def tap(connection, command, data):
        nonlocal name
        if connection.hosts[0] == "proxy" and command == name:
            name = None
            connection.requests.delay_next(int(delay_s * 1e9), 0, lambda: None)
        passing(connection, command, data)

    lab.network.tap = tap
