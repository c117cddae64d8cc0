"""Subcommands that change who is in the cluster, in which role, and with which epoch."""

from __future__ import annotations

from typing import TYPE_CHECKING

from redquake_reference.address import parse_address
from redquake_reference.cluster.commands.node_engine import (
    ADMIN_ONLY,
    changes_table,
    command,
    named_member,
    too_many_words,
)
from redquake_reference.cluster.records import BUS_PORT_OFFSET
from redquake_reference.engine import errors
from redquake_reference.engine.arguments import integer, one_of
from redquake_reference.engine.table import ADMIN
from redquake_reference.identity import new_id
from redquake_reference.wire import Error, Status

if TYPE_CHECKING:
    from redquake_reference.cluster.node import ClusterNode


@command("CLUSTER MEET", -4, ADMIN_ONLY, since="3.0.0")
@changes_table
def meet(node: ClusterNode, host: bytes, *words: bytes) -> None:
    if len(words) > 2:
        raise too_many_words(b"meet")
    port, *bus_ports = (
        integer(word, error=f"ERR Invalid TCP {kind} port specified: {errors.text(word)}")
        for kind, word in zip(("base", "bus"), words, strict=False)
    )
    bus_port = bus_ports[0] if bus_ports else port + BUS_PORT_OFFSET
    invalid = Error(f"ERR Invalid node address specified: {errors.text(host)}:{port}")
    try:
        address = parse_address(host.decode("latin-1"), str(port))
    except ValueError:
        raise invalid from None
    if not (port and 0 < bus_port <= 65535):
        raise invalid
    node.gossip.meet(address, bus_port)


@command("CLUSTER FORGET", 3, ADMIN_ONLY, since="3.0.0")
@changes_table
def forget(node: ClusterNode, node_id: bytes) -> None:
    member = named_member(node, node_id)
    if member is node.table.me:
        raise Error("ERR I tried hard but I can't forget myself...")
    if member.id == node.table.me.primary_id:
        raise Error("ERR Can't forget my master!")
    node.gossip.ban(member)


@command("CLUSTER REPLICATE", 3, ADMIN_ONLY, since="3.0.0")
@changes_table
def replicate(node: ClusterNode, node_id: bytes) -> None:
    me, primary = node.table.me, named_member(node, node_id)
    if primary is me:
        raise Error("ERR Can't replicate myself")
    if not primary.is_primary:
        raise Error("ERR I can only replicate a master, not a replica.")
    if me.is_primary and (me.slots or node.engine.databases[0].values):
        raise Error("ERR To set a master the node must be empty and without assigned slots.")
    node.table.set_role(me, primary.id)


@command("CLUSTER FAILOVER", -2, ADMIN_ONLY, since="3.0.0")
@changes_table
def failover(node: ClusterNode, *words: bytes) -> None:
    if len(words) > 1:
        raise too_many_words(b"failover")
    manner = one_of(words[0], b"FORCE", b"TAKEOVER") if words else None
    primary = node.table.routing.primary
    if primary is None:
        raise Error("ERR You should send CLUSTER FAILOVER to a replica")
    if manner is None and (primary.has_failed or not node.post.is_linked(primary)):
        raise Error("ERR Master is down or failed, please use CLUSTER FAILOVER FORCE")
    if manner == b"TAKEOVER":
        node.candidacy.take_over(node.table.current_epoch + 1)
    else:
        node.candidacy.order(waits_for_primary=manner is None)


@command("CLUSTER RESET", -2, ADMIN, since="3.0.0")
@changes_table
def reset(node: ClusterNode, *words: bytes) -> None:
    if len(words) > 1:
        raise too_many_words(b"reset")
    is_hard = bool(words) and one_of(words[0], b"HARD", b"SOFT") == b"HARD"
    table, database = node.table, node.engine.databases[0]
    if table.me.is_primary and database.values:
        raise Error("ERR CLUSTER RESET can't be called with master nodes containing keys")
    table.set_role(table.me, None)
    table.assign(table.me.slots, None)
    table.end_moves()
    for member in list(table.others.values()):
        node.gossip.forget(member)
    if is_hard:
        table.me.id = new_id(node.host).decode()
        table.me.config_epoch = table.current_epoch = table.voted_epoch = 0
    node.settle()  # only a primary may delete
    node.engine.delete_keys(database, list(database.values), node.engine.now_ms)


@command("CLUSTER SET-CONFIG-EPOCH", 3, ADMIN_ONLY, since="3.0.0")
@changes_table
def set_config_epoch(node: ClusterNode, word: bytes) -> None:
    table = node.table
    if (epoch := integer(word)) < 0:
        raise Error(f"ERR Invalid config epoch specified: {epoch}")
    if table.others or node.gossip.strangers:
        raise Error(
            "ERR The user can assign a config epoch only when the node does not know any other "
            "node."
        )
    if table.me.config_epoch:
        raise Error("ERR Node config epoch is already non-zero")
    table.set_config_epoch(table.me, epoch)


@command("CLUSTER BUMPEPOCH", 2, ADMIN_ONLY, since="3.0.0")
@changes_table
def bumpepoch(node: ClusterNode) -> Status:
    outcome = b"BUMPED" if node.table.outrank_all() else b"STILL"
    return Status(b"%b %d" % (outcome, node.table.me.config_epoch))


@command("CLUSTER SAVECONFIG", 2, ADMIN_ONLY, since="3.0.0")
@changes_table
def saveconfig(node: ClusterNode) -> None:
    node.table.is_changed = True
