"""Topologies, as data. Each world knows how to start a node of each program."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

SERVICE = "redquake"  # the name by which our sentinels know their primary


@dataclass(frozen=True)
class Node:
    name: str
    program: str
    settings: Mapping[str, str] = field(default_factory=dict)  # as in redis.conf
    follows: str | None = None  # the node that it replicates, or watches, at first


@dataclass(frozen=True)
class ElectedRole:
    """A role that moves from node to node by election."""

    title: str  # such as "primary"
    others: str  # such as "replica": the other candidates are then "replica-1", "replica-2"
    candidates: tuple[str, ...]
    shard: str | None = None  # its roles are then "shard-1-primary", "shard-1-replica-1"

    @cached_property
    def roles(self) -> tuple[str, ...]:
        """The holder's comes first."""
        numbers = range(1, len(self.candidates))
        roles = (self.title, *(f"{self.others}-{number}" for number in numbers))
        return roles if self.shard is None else tuple(f"{self.shard}-{role}" for role in roles)

    def roles_under(self, leader: str) -> dict[str, str]:
        """The role of each candidate, while this one is the elected one."""
        others = [name for name in self.candidates if name != leader]
        return dict(zip([leader, *others], self.roles, strict=True))


@dataclass(frozen=True)
class Shard:
    name: str
    nodes: tuple[str, ...]  # the first is its primary at the start
    spare: bool = False  # it runs from the start, and serves nothing until it is added


@dataclass(frozen=True)
class System:
    description: str
    nodes: tuple[Node, ...]
    elected_roles: tuple[ElectedRole, ...] = ()
    settle_ms: int = 0  # how long after healing its nodes may still disagree
    # Other settings for its nodes, with which it is quicker or slower to react, as real ones are.
    other_paces: tuple[Mapping[str, str], ...] = ()
    shards: tuple[Shard, ...] = ()
    # Settings with which its nodes elect as slowly as real ones do on a busy machine.
    real_pace: Mapping[str, str] = field(default_factory=dict)
    profile: str = ""  # the version that bundled nodes follow; empty is the newest Redis
    entry: str | None = None  # the one node that clients dial, if they look for no other
    service: str = SERVICE  # the name by which its sentinels know their primary

    def with_settings(self, changes: Mapping[str, str]) -> "System":
        """Each node takes the changes to those settings that it has."""

        def changed(node: Node) -> Node:
            settings = {name: changes.get(name, value) for name, value in node.settings.items()}
            return replace(node, settings=settings)

        return replace(self, nodes=tuple(map(changed, self.nodes)))

    def running(self, program: str) -> tuple[str, ...]:
        return tuple(node.name for node in self.nodes if node.program == program)

    def replicas_of(self, primary: str) -> tuple[Node, ...]:
        """At first."""
        servers = (node for node in self.nodes if node.program == "server")
        return tuple(node for node in servers if node.follows == primary)

    def elected_role_of(self, node: str) -> ElectedRole | None:
        return next((role for role in self.elected_roles if node in role.candidates), None)

    @property
    def first_shards(self) -> tuple[Shard, ...]:
        return tuple(shard for shard in self.shards if not shard.spare)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(node.name for node in self.nodes)

    @property
    def roles(self) -> tuple[str, ...]:
        """One for each node. A story may also call a node by its name."""
        elected = (role for elected_role in self.elected_roles for role in elected_role.roles)
        return (*elected, *(name for name in self.names if self.elected_role_of(name) is None))


SINGLE = System("one server", (Node("server", program="server"),))
