"""ZooKeeper, beside a store that its locks guard. The simulation has no such node."""

from dataclasses import replace

from redquake_worlds.systems import ElectedRole, Node, System
from redquake_worlds.systems.redis import SINGLE_ALWAYS

ZOOKEEPER = "zookeeper"

_NAMES = ("node-1", "node-2", "node-3")
_SHORT_TIMEOUTS = {"tickTime": "200", "initLimit": "15", "syncLimit": "4"}  # as in zoo.cfg

ENSEMBLE_WITH_STORE = System(
    "ZooKeeper on 3 nodes, and a store with fsync always",
    (
        *(Node(name, ZOOKEEPER, _SHORT_TIMEOUTS) for name in _NAMES),
        replace(SINGLE_ALWAYS.nodes[0], name="store"),
    ),
    (ElectedRole("leader", "follower", _NAMES),),
    settle_ms=1000,
)
