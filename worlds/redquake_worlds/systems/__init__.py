"""Topologies, as data. Each world knows how to start a node of each program."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Node:
    name: str
    program: str


@dataclass(frozen=True)
class System:
    description: str
    nodes: tuple[Node, ...]

    @property
    def roles(self) -> tuple[str, ...]:
        """The names by which a story's steps may speak of nodes."""
        return tuple(node.name for node in self.nodes)


SINGLE = System("one server", (Node("server", program="server"),))
