"""The lock service, alone or beside a store that its locks guard."""

from dataclasses import replace

from redquake_worlds.systems import ElectedRole, Node, System
from redquake_worlds.systems.redis import SINGLE_ALWAYS

PROGRAM = "locks"

_OFTEN = {"snapshot-entries": "12"}  # so that even a short story compacts and transfers the log


def _lock_service(size: int) -> System:
    names = tuple(f"node-{number}" for number in range(1, size + 1))
    nodes = tuple(Node(name, PROGRAM, _OFTEN) for name in names)
    return System("the lock service", nodes, (ElectedRole("leader", "follower", names),))


THREE_NODES = _lock_service(3)
FIVE_NODES = _lock_service(5)

WITH_STORE = replace(
    THREE_NODES,
    description="the lock service, and a store with fsync always",
    nodes=(*THREE_NODES.nodes, replace(SINGLE_ALWAYS.nodes[0], name="store")),
)
