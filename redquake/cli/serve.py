"""`redquake serve`: its options, and the system that they are handed to."""

import os
from pathlib import Path
from typing import Annotated

import typer

from redquake.cli.serve_vetting import System, refuse_idle_options
from redquake_core.errors import UsageError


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
    profile: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            show_default=False,
            help="The version to imitate, such as redis-7.0 or valkey-9; else the newest Redis.",
        ),
    ] = "",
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
    from redquake.cli import serve_values as values
    from redquake.cli.serve_folder import warn_of_other_systems
    from redquake_reference.engine.config import Config, Fsync, Policy
    from redquake_reference.engine.profiles import NEWEST, profile_named

    if not bind:
        raise UsageError("--bind needs an address, such as 127.0.0.1")
    refuse_idle_options(context, system, folder)
    if folder is not None:
        warn_of_other_systems(folder, system)
    if system is System.LOCKS:
        from redquake.cli.serve_locks import serve_locks

        serve_locks(bind, port, folder, nodes)
        return
    config = Config(
        profile=profile_named(profile) if profile else NEWEST,
        maxmemory_bytes=values.parse_size_bytes(maxmemory),
        policy=values.parse_choice("--maxmemory-policy", maxmemory_policy, Policy),
        password=os.fsencode(requirepass),
        appendonly=values.parse_switch("--appendonly", appendonly),
        appendfsync=values.parse_choice("--appendfsync", appendfsync, Fsync),
        replica_of=values.parse_primary(replicaof) if replicaof else None,
        primary_password=os.fsencode(masterauth),
        replica_priority=replica_priority,
        min_replicas_to_write=min_replicas_to_write,
        min_replicas_max_lag_s=min_replicas_max_lag,
        cluster_enabled=values.parse_switch("--cluster-enabled", cluster_enabled),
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
            placement=values.parse_choice("--placement", placement, Placement),
            prefixes=values.parse_prefixes(prefixes or ()),
            transactions=values.parse_choice("--transactions", transactions, Transactions),
            timeout_ms=timeout_ms,
            eject_after=eject_after,
            eject_ms=eject_ms,
            password=config.password,
            profile=config.profile,
        )
        if backends:
            specs = values.parse_backends(backends)
            serve_proxy.serve_over_backends(bind, port, folder, settings, specs)
        else:
            serve_proxy.serve_with_own_shards(bind, port, folder, settings, config, shards)
    else:
        from redquake.cli.serve_server import serve_server

        serve_server(bind, port, folder, config)
