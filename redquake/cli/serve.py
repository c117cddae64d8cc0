"""`redquake serve`: the bundled systems on real sockets."""

import os
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from redquake_core.errors import UsageError

if TYPE_CHECKING:
    from redquake_reference.address import Address
    from redquake_reference.engine.config import Config

Choice = TypeVar("Choice", bound=StrEnum)


class System(StrEnum):
    SERVER = "server"
    SENTINEL = "sentinel"
    CLUSTER = "cluster"
    PROXY = "proxy"
    LOCKS = "locks"


class _Switch(StrEnum):
    YES = "yes"
    NO = "no"


_DATA_OPTIONS = (
    *("appendonly", "appendfsync", "min_replicas_to_write", "min_replicas_max_lag"),
    *("maxmemory", "maxmemory_policy", "requirepass"),
)
_SHARD_OPTIONS = ("shards", "appendonly", "appendfsync", "maxmemory", "maxmemory_policy")
_OPTIONS = {
    System.SERVER: (
        *(*_DATA_OPTIONS, "replicaof", "masterauth", "replica_priority"),
        *("cluster_enabled", "cluster_port", "cluster_node_timeout"),
    ),
    System.CLUSTER: (*_DATA_OPTIONS, "primaries", "replicas", "cluster_node_timeout"),
    System.SENTINEL: _DATA_OPTIONS,
    System.PROXY: (
        *(*_SHARD_OPTIONS, "requirepass", "backends", "placement", "prefixes", "transactions"),
        *("timeout_ms", "eject_after", "eject_ms"),
    ),
    System.LOCKS: ("nodes",),
}


def serve(
    context: typer.Context,
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="The port; 0 takes a free one.")
    ],
    system: Annotated[System, typer.Argument(help="What to start.")] = System.SERVER,
    bind: Annotated[str, typer.Option(metavar="ADDR", help="The address.")] = "127.0.0.1",
    folder: Annotated[
        Path | None,
        typer.Option("--dir", metavar="DIR", help="Where to keep data; without it, in memory."),
    ] = None,
    appendfsync: Annotated[
        str, typer.Option(metavar="WHEN", help="When the log is synced: always, everysec or no.")
    ] = "always",
    appendonly: Annotated[
        str, typer.Option(metavar="yes|no", help="With no, only snapshots are written.")
    ] = "yes",
    replicaof: Annotated[
        str, typer.Option(metavar="HOST:PORT", show_default=False, help="The primary to copy.")
    ] = "",
    replica_priority: Annotated[
        int, typer.Option(metavar="N", min=0, help="Sentinels promote the lowest, but never 0.")
    ] = 100,
    min_replicas_to_write: Annotated[
        int, typer.Option(metavar="N", min=0, help="Refuse writes with fewer good replicas.")
    ] = 0,
    min_replicas_max_lag: Annotated[
        int, typer.Option(metavar="SECONDS", min=0, help="How long a good replica may be silent.")
    ] = 10,
    maxmemory: Annotated[
        str, typer.Option(metavar="SIZE", help="A limit on the data, such as 100mb; 0 is none.")
    ] = "0",
    maxmemory_policy: Annotated[
        str, typer.Option(metavar="NAME", help="What to evict at the limit, such as allkeys-lru.")
    ] = "noeviction",
    requirepass: Annotated[
        str,
        typer.Option(
            metavar="PASSWORD",
            envvar="REDQUAKE_REQUIREPASS",
            show_default=False,
            help="The password that clients must give.",
        ),
    ] = "",
    masterauth: Annotated[
        str,
        typer.Option(
            metavar="PASSWORD",
            envvar="REDQUAKE_MASTERAUTH",
            show_default=False,
            help="The primary's password.",
        ),
    ] = "",
    nodes: Annotated[int, typer.Option(metavar="N", help="The lock service's nodes: 3 or 5.")] = 3,
    primaries: Annotated[int, typer.Option(metavar="N", min=1, help="A cluster's primaries.")] = 3,
    replicas: Annotated[
        int, typer.Option(metavar="N", min=0, help="The replicas of each primary in a cluster.")
    ] = 1,
    cluster_enabled: Annotated[
        str, typer.Option(metavar="yes|no", help="Be one node, ready to join a cluster.")
    ] = "no",
    cluster_port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="Its bus port; 0 is --port + 10000.")
    ] = 0,
    cluster_node_timeout: Annotated[
        int, typer.Option(metavar="MS", min=1, help="How long a cluster's node may be silent.")
    ] = 5000,
    shards: Annotated[
        int, typer.Option(metavar="N", min=1, max=64, help="The shards that a proxy starts.")
    ] = 3,
    backends: Annotated[
        list[str] | None,
        typer.Option(
            "--backend",
            metavar="[NAME=]HOST:PORT",
            help="A server, or its URL, for a proxy to use instead. Repeat it for each.",
        ),
    ] = None,
    placement: Annotated[
        str, typer.Option(metavar="HOW", help="A proxy's: slots, ketama, modulo, prefix or random.")
    ] = "slots",
    prefixes: Annotated[
        list[str] | None,
        typer.Option("--prefix", metavar="PREFIX=SHARD", help="A rule of prefix placement."),
    ] = None,
    transactions: Annotated[
        str, typer.Option(metavar="WHERE", help="A proxy's: shard, one-group or refused.")
    ] = "shard",
    timeout_ms: Annotated[
        int,
        typer.Option(
            metavar="MS", min=1, max=10**9, help="How long a proxy's shard may be silent."
        ),
    ] = 2000,
    eject_after: Annotated[
        int, typer.Option(metavar="N", min=0, help="Eject a shard after N failures; 0 is never.")
    ] = 0,
    eject_ms: Annotated[
        int, typer.Option(metavar="MS", min=1, max=10**9, help="How long it stays ejected.")
    ] = 30_000,
) -> None:
    """Run the bundled server, sentinels with their servers, a cluster, a proxy, or the locks.

    Example: redquake serve --port 7000 --dir data
    """
    from redquake_reference.engine.config import Config, Fsync, Policy

    if not bind:
        raise UsageError("--bind needs an address, such as 127.0.0.1")
    _refuse_idle_options(context, system, folder)
    if system is System.LOCKS:
        from redquake.cli.serve_locks import serve_locks

        serve_locks(port, bind, folder, nodes)
        return
    config = Config(
        maxmemory_bytes=_size_bytes(maxmemory),
        policy=_choice("--maxmemory-policy", maxmemory_policy, Policy),
        password=os.fsencode(requirepass),
        appendonly=_choice("--appendonly", appendonly, _Switch) is _Switch.YES,
        appendfsync=_choice("--appendfsync", appendfsync, Fsync),
        replica_of=_primary(replicaof) if replicaof else None,
        primary_password=os.fsencode(masterauth),
        replica_priority=replica_priority,
        min_replicas_to_write=min_replicas_to_write,
        min_replicas_max_lag_s=min_replicas_max_lag,
        cluster_enabled=_choice("--cluster-enabled", cluster_enabled, _Switch) is _Switch.YES,
        cluster_port=cluster_port,
        node_timeout_ms=cluster_node_timeout,
    )
    if system is System.SENTINEL:
        from redquake_reference.sentinel.system import serve_sentinels

        serve_sentinels(bind, port, folder, config)
    elif system is System.CLUSTER:
        from redquake.cli.serve_cluster import serve_cluster

        serve_cluster(bind, port, folder, config, primaries, replicas)
    elif system is System.PROXY:
        from redquake.cli import serve_proxy
        from redquake_reference.proxy import Placement, Settings, Transactions

        settings = Settings(
            placement=_choice("--placement", placement, Placement),
            prefixes=serve_proxy.parse_prefixes(prefixes or ()),
            transactions=_choice("--transactions", transactions, Transactions),
            timeout_ms=timeout_ms,
            eject_after=eject_after,
            eject_ms=eject_ms,
            password=config.password,
        )
        if backends:
            serve_proxy.serve_over_backends(bind, port, folder, settings, backends)
        else:
            serve_proxy.serve_with_own_shards(bind, port, folder, settings, config, shards)
    else:
        _serve_one(bind, port, folder, config)


def _serve_one(address: str, port: int, folder: Path | None, config: "Config") -> None:
    from redquake_core.host import RealHost
    from redquake_reference.launch import run_node
    from redquake_reference.server import Server
    from redquake_reference.storage import RealDisk

    if config.cluster_enabled and config.replica_of is not None:
        raise UsageError("--replicaof does not apply to a cluster's node: use CLUSTER REPLICATE")
    disk = None if folder is None else RealDisk(folder)
    if config.cluster_enabled:
        from redquake_reference.cluster import ClusterNode

        run_node(lambda stop: ClusterNode(RealHost(), config, disk, stop), address, port)
    else:
        run_node(lambda stop: Server(RealHost(), config, disk, stop), address, port)


def _refuse_idle_options(context: typer.Context, system: System, folder: Path | None) -> None:
    """An option that did nothing would promise a safety that is not there."""
    specific = {name for names in _OPTIONS.values() for name in names}
    for option in context.command.params:
        if option.name not in specific or context.params[option.name] in (option.default, ()):
            continue
        if option.name not in _OPTIONS[system]:
            raise UsageError(f"{option.opts[0]} does not apply to `serve {system}`")
    for name in _SHARD_OPTIONS:
        if context.params["backends"] and _is_given(context, name):
            raise UsageError(f"--{name.replace('_', '-')} does not apply to given backends")
    if _is_given(context, "eject_ms") and not context.params["eject_after"]:
        raise UsageError("--eject-ms needs --eject-after")
    for name in ("appendonly", "appendfsync"):
        if folder is None and _is_given(context, name) and context.params[name].lower() != "no":
            raise UsageError(f"--{name} needs --dir, the folder to write to")
    is_plain = system is System.SERVER and context.params["cluster_enabled"].lower() == "no"
    for name in ("cluster_port", "cluster_node_timeout"):
        if is_plain and _is_given(context, name):
            raise UsageError(f"--{name.replace('_', '-')} needs --cluster-enabled yes")


def _is_given(context: typer.Context, name: str) -> bool:
    source = context.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"


def _choice(option: str, text: str, choices: type[Choice]) -> Choice:
    try:
        return choices(text.lower())
    except ValueError:
        raise UsageError(f"{option} {text} is not one of {', '.join(choices)}") from None


def _size_bytes(text: str) -> int:
    from redquake_reference.engine.config import parse_memory_bytes

    try:
        return parse_memory_bytes(text)
    except ValueError:
        raise UsageError(f"--maxmemory {text} is not a size such as 100mb") from None


def _primary(text: str) -> "Address":
    """Also as Redis's configuration has it, "HOST PORT", and as `serve` prints it."""
    from redquake_reference.address import parse_address

    host, _, port = ":".join(text.removeprefix("redis://").split()).rpartition(":")
    try:
        return parse_address(host.strip("[]"), port)
    except ValueError:
        raise UsageError("--replicaof needs HOST:PORT, such as 127.0.0.1:7000") from None
