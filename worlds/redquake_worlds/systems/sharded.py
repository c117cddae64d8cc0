"""Proxies and clusters, with settings that twemproxy and real Redis take too."""

from collections.abc import Mapping
from typing import Literal

from redquake_reference.slots import even_shares
from redquake_worlds.systems import ElectedRole, Node, Shard, System

PROXY = "proxy"
CLUSTER = "cluster"

Placement = Literal["modulo", "random", "ring", "slots"]

_PLACED_BY: dict[Placement, str] = {
    "modulo": "hash modulo",
    "random": "random choice",
    "ring": "consistent hashing",
    "slots": "slots that move with their keys",
}
_PROXY_SETTINGS = {
    "timeout": "400",
    "auto_eject_hosts": "false",
    "server_failure_limit": "1",
    "server_retry_timeout": "2000",
}

_MEMBER = {
    "appendonly": "yes",
    "appendfsync": "everysec",
    "cluster-node-timeout": "500",
    "cluster-allow-replica-migration": "no",  # or a primary that is emptied becomes a replica
    "cluster-replica-validity-factor": "0",  # or after a long outage no replica would stand
}
# Every write is synced, so that what these lose is lost by failover and not by a restart.
_DURABLE_MEMBER = {**_MEMBER, "appendfsync": "always"}


def first_slots(system: System) -> dict[Shard, range]:
    shards = system.first_shards
    return dict(zip(shards, even_shares(len(shards)), strict=True))


def proxy(
    placement: Placement, *, shards: int = 3, spares: int = 0, settings: Mapping[str, str] = {}
) -> System:
    """`settings` have twemproxy's names. Each shard is one server, which bears its name."""
    names = [f"shard-{number}" for number in range(1, shards + spares + 1)]
    front = Node(PROXY, PROXY, {"placement": placement, **_PROXY_SETTINGS, **settings})
    ejects = front.settings["auto_eject_hosts"] == "true"
    return System(
        f"a proxy over {shards} shards, by {_PLACED_BY[placement]}"
        + (", that ejects failed shards" if ejects else ""),
        (front, *(Node(name, "server") for name in names)),
        shards=tuple(Shard(name, (name,), spare=name in names[shards:]) for name in names),
    )


def cluster(
    primaries: int, *, replicated: bool = False, spares: int = 0, settings: Mapping[str, str] = {}
) -> System:
    """The primaries come first, then their replicas. A spare is a primary with no replica."""
    members = primaries * (2 if replicated else 1)
    names = tuple(f"node-{number}" for number in range(1, members + spares + 1))
    groups = [names[first:members:primaries] for first in range(primaries)]
    groups += [(name,) for name in names[members:]]
    shards = tuple(
        Shard(f"shard-{number}", group, spare=number > primaries)
        for number, group in enumerate(groups, 1)
    )
    follows = {replica: group[0] for group in groups for replica in group[1:]}
    settings = {**(_DURABLE_MEMBER if replicated else _MEMBER), **settings}
    nodes = tuple(Node(name, CLUSTER, settings, follows.get(name)) for name in names)
    description = f"a cluster of {primaries} primaries"
    if not replicated:
        return System(
            description + ", fsync always" * (settings["appendfsync"] == "always"),
            nodes,
            shards=shards,
        )
    return System(
        f"{description} and {primaries} replicas, fsync always",
        nodes,
        tuple(
            ElectedRole("primary", "replica", each.nodes, each.name) for each in shards[:primaries]
        ),
        settle_ms=1500,
        other_paces=({"cluster-node-timeout": "900"}, {"cluster-node-timeout": "300"}),
        real_pace={"cluster-node-timeout": "1400"},
        shards=shards,
    )


PROXY_RANDOM = proxy("random", settings={"timeout": "5000"})
PROXY_MODULO = proxy("modulo", spares=1)
PROXY_RING = proxy("ring", spares=1)
PROXY_SLOTS = proxy("slots", spares=1)
PROXY_FIXED = proxy("slots")
PROXY_EJECTING = proxy("ring", settings={"auto_eject_hosts": "true"})

CLUSTER_OF_TWO = cluster(2)
CLUSTER_OF_THREE = cluster(3, spares=1)
CLUSTER_WITH_REPLICAS = cluster(3, replicated=True, spares=1)

# For real nodes alone, which a busy machine would keep from answering within a shorter timeout.
_REAL_MEMBER = {"appendfsync": "always", "cluster-node-timeout": "1400"}
REAL_CLUSTER = cluster(3, spares=1, settings=_REAL_MEMBER)
REAL_CLUSTER_WITH_REPLICAS = cluster(3, replicated=True, spares=1, settings=_REAL_MEMBER)
