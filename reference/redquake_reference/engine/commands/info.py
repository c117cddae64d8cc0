"""What the server says of its own state."""

from collections.abc import Callable, Sequence

from redquake_core.version import VERSION
from redquake_reference.engine import eviction
from redquake_reference.engine.census import size_bytes
from redquake_reference.engine.context import Context
from redquake_reference.engine.pubsub import Kind
from redquake_reference.engine.surroundings import Fields
from redquake_reference.engine.table import NO_KEYS, Group
from redquake_reference.engine.tracking import Tracker
from redquake_reference.engine.values import estimate_bytes
from redquake_reference.engine.versions import FORK, Release
from redquake_reference.wire import Loose, Plain, Reply, Verbatim

command = Group("server", NO_KEYS)

_EVERY_SECTION = {b"default", b"all", b"everything"}
_DAY_S = 24 * 60 * 60


def _server(ctx: Context) -> Fields:
    uptime_s = (ctx.now_ms - ctx.engine.started_ms) // 1000
    release = ctx.engine.profile.release
    return {
        "redis_version": Release("redis", FORK).number,  # what Valkey says
        f"{release.server}_version": release.number,
        "redquake_version": VERSION,
        "redis_mode": ctx.engine.mode,
        "run_id": ctx.engine.run_id.decode(),
        "arch_bits": 64,
        "tcp_port": ctx.client.local_address.rpartition(":")[2] or 0,
        "server_time_usec": ctx.now_ms * 1000,
        "uptime_in_seconds": uptime_s,
        "uptime_in_days": uptime_s // _DAY_S,
    }


def _clients(ctx: Context) -> Fields:
    clients, databases = ctx.engine.clients.values(), ctx.engine.databases
    queues = [queue for database in databases for queue in database.waiters.values()]
    return {
        "connected_clients": len(clients),
        "blocked_clients": sum(client.wait is not None for client in clients),
        "tracking_clients": sum(client.tracking is not None for client in clients),
        "pubsub_clients": sum(bool(client.subscriptions) for client in clients),
        "watching_clients": sum(bool(client.watched) for client in clients),
        "total_watched_keys": sum(len(database.watchers) for database in databases),
        "total_blocking_keys": len(queues),
        "total_blocking_keys_on_nokey": sum(
            any(client.wait and client.wait.if_key_goes for client in queue) for queue in queues
        ),
    }


def _memory(ctx: Context) -> Fields:
    engine = ctx.engine
    if engine.config.maxmemory_bytes:
        used_bytes = eviction.used_bytes(engine)
    else:  # a census would slow every later write
        used_bytes = sum(
            estimate_bytes(len(each.values), map(size_bytes, each.values, each.values.values()))
            for each in engine.databases
        )
    return {
        "used_memory": used_bytes,
        "used_memory_human": f"{used_bytes / 2**20:.2f}M",
        "maxmemory": engine.config.maxmemory_bytes,
        "maxmemory_policy": engine.config.policy,
        "lazyfree_pending_objects": 0,  # all is freed at once
        "number_of_cached_scripts": len(engine.scripts),
        "number_of_functions": engine.libraries.function_count,
        "number_of_libraries": len(engine.libraries),
    }


def _stats(ctx: Context) -> Fields:
    engine = ctx.engine
    return {
        "total_connections_received": engine.connections_made,
        "total_commands_processed": engine.commands_taken,
        "expired_subkeys": engine.expired_fields,
        "expired_keys": engine.expired_keys,
        "evicted_keys": engine.evicted_keys,
        "pubsub_channels": len(engine.subscribers[Kind.CHANNEL]),
        "pubsub_patterns": len(engine.subscribers[Kind.PATTERN]),
        "pubsubshard_channels": len(engine.subscribers[Kind.SHARD]),
        **(engine.tracker or Tracker(engine)).stats(),
        **({} if engine.replication is None else engine.replication.stats()),
    }


def _keyspace(ctx: Context) -> Fields:
    counts_hashes = ctx.engine.profile.is_among("redis 7.4")
    return {
        f"db{each.number}": f"keys={len(each.values)},expires={len(each.deadlines_ms)},avg_ttl=0"
        + (f",subexpiry={len(each.field_deadlines_ms)}" if counts_hashes else "")
        for each in ctx.engine.databases
        if each.values
    }


def _persistence(ctx: Context) -> Fields:
    storage = ctx.engine.storage
    details = {} if storage is None else storage.info()
    return {"loading": 0, "aof_enabled": int(ctx.engine.config.appendonly), **details}


def _replication(ctx: Context) -> Fields:
    replication = ctx.engine.replication
    return {"role": "master", "connected_slaves": 0} if replication is None else replication.info()


Sections = dict[str, Callable[[Context], Fields]]

SECTIONS: Sections = {
    "Server": _server,
    "Clients": _clients,
    "Memory": _memory,
    "Persistence": _persistence,
    "Stats": _stats,
    "Replication": _replication,
    "Cluster": lambda ctx: {"cluster_enabled": int(ctx.engine.config.cluster_enabled)},
    "Keyspace": _keyspace,
}


@command("INFO", -1, since="1.0.0")
def info(ctx: Context, *names: bytes) -> Reply:
    return render(ctx, SECTIONS, names)


def render(ctx: Context, known: Sections, names: Sequence[bytes]) -> Reply:
    wanted = {name.lower() for name in names} or _EVERY_SECTION
    sections = [
        f"# {title}\r\n" + "".join(f"{name}:{value}\r\n" for name, value in fields(ctx).items())
        for title, fields in known.items()
        if wanted & {title.lower().encode(), *_EVERY_SECTION}
    ]
    return Loose(Verbatim("\r\n".join(sections).encode()), lambda seen: isinstance(seen, bytes))


@command("TIME", 1, since="2.6.0")
def time(ctx: Context) -> Reply:
    def allows(seen: Plain) -> bool:
        seconds, microseconds = seen
        return bool(seconds.isdigit() and microseconds.isdigit() and int(microseconds) < 10**6)

    seconds, milliseconds = divmod(ctx.now_ms, 1000)
    return Loose([b"%d" % seconds, b"%d" % (milliseconds * 1000)], allows)
