"""Which options of `redquake serve` go with which system."""

from enum import StrEnum
from pathlib import Path

import typer

from redquake_core.errors import UsageError


class System(StrEnum):
    SERVER = "server"
    SENTINEL = "sentinel"
    CLUSTER = "cluster"
    PROXY = "proxy"
    LOCKS = "locks"


_DATA_OPTIONS = (
    *("appendonly", "appendfsync", "min_replicas_to_write", "min_replicas_max_lag"),
    *("maxmemory", "maxmemory_policy", "requirepass", "profile"),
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
        *("timeout_ms", "eject_after", "eject_ms", "profile"),
    ),
    System.LOCKS: ("nodes",),
}


def refuse_idle_options(context: typer.Context, system: System, folder: Path | None) -> None:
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
