"""ZooKeeper, which only the `local` world runs."""

from redquake_chaos.scenarios.claims import NO_LOST_UPDATE
from redquake_chaos.scenarios.recipes.zookeeper_counter import ZooKeeperCounter
from redquake_chaos.scenarios.scenario import Scenario
from redquake_chaos.scenarios.workloads.counter import CounterWorkload
from redquake_worlds.systems.zookeeper import ENSEMBLE_WITH_STORE

SCENARIOS = (
    Scenario(
        "lock-zookeeper",
        ENSEMBLE_WITH_STORE,
        CounterWorkload(ZooKeeperCounter, "kazoo's lock, fenced by its node's sequence number"),
        faults=("partition", "crash", "pause"),
        claim=NO_LOST_UPDATE,
    ),
)
