"""Subcommands that describe the cluster as this node sees it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from redquake_reference.cluster.commands.node_engine import (
    ADMIN_ONLY,
    command,
    named_member,
    node_of,
)
from redquake_reference.cluster.member import NEVER_S, Member
from redquake_reference.engine.context import Context
from redquake_reference.wire import Error, Map, Reply, Verbatim

if TYPE_CHECKING:
    from redquake_reference.cluster.node import ClusterNode


@command("CLUSTER MYID", 2, since="3.0.0")
def myid(ctx: Context) -> bytes:
    return node_of(ctx).table.me.id.encode()


@command("CLUSTER INFO", 2, since="3.0.0")
def info(ctx: Context) -> Reply:
    node = node_of(ctx)
    table, voters = node.table, node.table.voters
    assigned = sum(each.slots.size for each in voters)
    failed = sum(each.slots.size for each in voters if each.has_failed)
    suspected = sum(each.slots.size for each in voters if each.is_suspected and not each.has_failed)
    fields = {
        "state": "ok" if table.routing.is_up else "fail",
        "slots_assigned": assigned,
        "slots_ok": assigned - suspected - failed,
        "slots_pfail": suspected,
        "slots_fail": failed,
        "known_nodes": len(table.members) + len(node.gossip.strangers),
        "size": len(voters),
        "current_epoch": table.current_epoch,
        "my_epoch": node.config_epoch,
    }
    for way, counts in (("sent", node.post.sent), ("received", node.post.received)):
        for kind, count in counts.items():
            fields[f"stats_messages_{kind.__name__.lower()}_{way}"] = count
        fields[f"stats_messages_{way}"] = counts.total()
    return Verbatim("".join(f"cluster_{name}:{n}\r\n" for name, n in fields.items()).encode())


@command("CLUSTER NODES", 2, since="3.0.0")
def nodes(ctx: Context) -> Reply:
    node = node_of(ctx)
    members = [*node.table.members, *node.gossip.strangers]
    return Verbatim(b"".join(_line(node, each) + b"\n" for each in members))


@command("CLUSTER REPLICAS", 3, ADMIN_ONLY, since="5.0.0")
@command("CLUSTER SLAVES", 3, ADMIN_ONLY, since="3.0.0")
def replicas(ctx: Context, node_id: bytes) -> Reply:
    node = node_of(ctx)
    primary = named_member(node, node_id)
    if not primary.is_primary:
        raise Error("ERR The specified node is not a master")
    return [_line(node, each) for each in node.table.replicas_of(primary)]


@command("CLUSTER COUNT-FAILURE-REPORTS", 3, ADMIN_ONLY, since="3.0.0")
def count_failure_reports(ctx: Context, node_id: bytes) -> int:
    node = node_of(ctx)
    return node.health.reports_on(named_member(node, node_id))


@command("CLUSTER SLOTS", 2, since="3.0.0")
def slots(ctx: Context) -> Reply:
    table = node_of(ctx).table

    def servers(primary: Member) -> Iterator[Reply]:
        working = (each for each in table.replicas_of(primary) if not each.has_failed)
        for each in (primary, *working):
            yield [each.address[0].encode(), each.address[1], each.id.encode(), Map()]

    owners = {span: owner for owner in table.voters for span in owner.slots.spans}
    return [[*span, *servers(owners[span])] for span in sorted(owners)]


@command("CLUSTER SHARDS", 2, since="7.0.0")
def shards(ctx: Context) -> Reply:
    node = node_of(ctx)
    return [
        Map.of(
            {
                b"slots": [edge for span in primary.slots.spans for edge in span],
                b"nodes": [
                    _details(node, each) for each in (primary, *node.table.replicas_of(primary))
                ],
            }
        )
        for primary in node.table.members
        if primary.is_primary
    ]


def _details(node: ClusterNode, member: Member) -> Map:
    host, port = member.address
    return Map.of(
        {
            b"id": member.id.encode(),
            b"port": port,
            b"ip": host.encode(),
            b"endpoint": host.encode(),
            b"role": b"master" if member.is_primary else b"replica",
            b"replication-offset": node.engine.offset if member is node.table.me else member.offset,
            b"health": b"fail" if member.has_failed else b"online",
        }
    )


def _line(node: ClusterNode, member: Member) -> bytes:
    def wall_clock_ms(loop_s: float | None) -> int:
        if loop_s is None or loop_s == NEVER_S:
            return 0
        return node.host.wall_clock_ms() - round(1000 * (node.now_s - loop_s))

    is_me, routing = member is node.table.me, node.table.routing
    words = [
        member.id,
        "{}:{}@{}".format(*member.address, member.bus_port),
        ",".join(_flags(node, member)),
        member.primary_id or "-",
        wall_clock_ms(member.asked_s),
        wall_clock_ms(member.heard_s),
        node.table.head_of(member).config_epoch,
        "connected" if is_me or node.post.is_linked(member) else "disconnected",
        *(first if first == last else f"{first}-{last}" for first, last in member.slots.spans),
    ]
    if is_me:
        moves = {slot: f"-<-{source.id}" for slot, source in routing.importing.items()}
        moves |= {slot: f"->-{target.id}" for slot, target in routing.migrating.items()}
        words += [f"[{slot}{moves[slot]}]" for slot in sorted(moves)]
    return " ".join(map(str, words)).encode()


def _flags(node: ClusterNode, member: Member) -> list[str]:
    if member in node.gossip.strangers:
        return ["handshake"]
    flags = {
        "myself": member is node.table.me,
        "master": member.is_primary,
        "slave": not member.is_primary,
        "fail?": member.is_suspected and not member.has_failed,
        "fail": member.has_failed,
        "noaddr": member.is_displaced,
    }
    return [name for name, is_set in flags.items() if is_set]
