"""The engine inside a node, by which commands reach the table and the bus."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING

from redquake_reference.cluster.member import Member
from redquake_reference.cluster.messages import Publish
from redquake_reference.engine import Chooser, ClusterEngine, Flag, errors
from redquake_reference.engine.config import Config
from redquake_reference.engine.context import Context
from redquake_reference.engine.database import Database
from redquake_reference.engine.help import add_help
from redquake_reference.engine.pubsub import Kind
from redquake_reference.engine.table import NO_KEYS, Group, table_of
from redquake_reference.wire import OK, Error, Reply

if TYPE_CHECKING:
    from redquake_reference.cluster.node import ClusterNode

command = Group("cluster", NO_KEYS, {})
add_help(command, "CLUSTER", since="5.0.0")

ADMIN_ONLY = frozenset({Flag.ADMIN})


class NodeEngine(ClusterEngine):
    def __init__(self, node: ClusterNode, chooser: Chooser, config: Config) -> None:
        super().__init__(node.table.routing, chooser, config=config)
        self.commands = self.commands | table_of(self.profile.release, command.table)
        self.node = node

    def pass_on(self, database: Database, kind: Kind, channel: bytes, text: bytes) -> None:
        table = self.node.table
        head = table.head_of(table.me)
        hearers = [
            each
            for each in table.others.values()
            if kind is Kind.CHANNEL or table.head_of(each) is head
        ]
        self.node.post.broadcast(Publish(kind is Kind.SHARD, channel, text), hearers)


def node_of(ctx: Context) -> ClusterNode:
    assert isinstance(ctx.engine, NodeEngine)
    return ctx.engine.node


def changes_table(change: Callable[..., Reply]) -> Callable[..., Reply]:
    """The function takes the node in place of the context. If it gives nothing, the reply is OK."""

    @wraps(change)
    def run(ctx: Context, *words: bytes) -> Reply:
        node = node_of(ctx)
        reply = change(node, *words)
        node.settle()
        return reply or OK

    return run


def named_member(node: ClusterNode, word: bytes, complaint: str = "Unknown node") -> Member:
    member = node.table.find(word.decode("latin-1"))
    if member is None:
        raise Error(f"ERR {complaint} {errors.text(word)}")
    return member


def too_many_words(subcommand: bytes) -> Error:
    return errors.wrong_subcommand_arity([b"CLUSTER", subcommand])
