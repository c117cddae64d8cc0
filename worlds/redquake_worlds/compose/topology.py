"""What a survey found, as a `System` that stories can name."""

import re
from collections.abc import Mapping

from redquake_core.text import counted
from redquake_worlds.compose.survey import Survey
from redquake_worlds.systems import SERVICE, ElectedRole, Node, Shard, System
from redquake_worlds.systems.sharded import CLUSTER, PROXY

_RESERVED = re.compile(r"main|nodes|operator|proxy|client-\d+|(shard-\d+-)?(primary|replica-\d+)")
_SETTLE_MS = 500


def node_name(container: str) -> str:
    """The service's name, unless stories mean something else by that."""
    return f"{container}-service" if _RESERVED.fullmatch(container) else container


def system_of(survey: Survey, entry: str) -> System:
    statuses = survey.statuses
    programs = {name: survey.endpoints[name].program for name in statuses}
    watcher = statuses[entry] if programs[entry] == "sentinel" else None
    watcher = watcher or next((statuses[n] for n in statuses if programs[n] == "sentinel"), None)
    primary = watcher and watcher.follows
    # Clients are told of servers in this order.
    order = sorted(statuses, key=lambda n: (n != entry, n != primary, bool(statuses[n].follows), n))
    nodes = tuple(
        Node(
            node_name(name),
            programs[name],
            status.settings,
            status.follows and node_name(status.follows),
        )
        for name in order
        for status in [statuses[name]]
    )

    def group(first: str) -> tuple[str, ...]:
        replicas = (n for n in order if statuses[n].follows == first and programs[n] != "sentinel")
        return tuple(map(node_name, (first, *replicas)))

    owners = {
        each.first_slot: name for name, each in statuses.items() if each.first_slot is not None
    }
    shards = tuple(Shard(f"shard-{n}", group(owners[s])) for n, s in enumerate(sorted(owners), 1))
    roles = [ElectedRole("primary", "replica", each.nodes, each.name) for each in shards]
    roles += [ElectedRole("primary", "replica", group(primary))] if primary else []
    return System(
        _description(nodes, programs, entry),
        nodes,
        tuple(role for role in roles if len(role.candidates) > 1),
        settle_ms=_SETTLE_MS,
        shards=shards,
        entry=node_name(entry) if programs[entry] in ("server", PROXY) else None,
        service=watcher.service if watcher else SERVICE,
    )


def _description(nodes: tuple[Node, ...], programs: Mapping[str, str], entry: str) -> str:
    servers = [node for node in nodes if node.program in ("server", CLUSTER)]
    replicas = sum(node.follows is not None for node in servers)
    kinds = list(programs.values())
    counts = (
        (len(servers) - replicas, "primary", "primaries"),
        (replicas, "replica", None),
        (kinds.count("sentinel"), "sentinel", None),
        (kinds.count(PROXY), "proxy", "proxies"),
    )
    parts = ", ".join(counted(*each) for each in counts if each[0])
    return f"your {'cluster' if CLUSTER in kinds else 'stack'} ({parts}), entered at {entry}"
