"""How often a story shrunk in the simulation breaks real Redis, and how soon that is ready.

It exits 1 if a story breaks it on fewer than 4 of 5 replays, or a system takes over 5 s.

python benchmarks/real_replays.py [--seeds N] [--server PROGRAM] [NAME...]
"""

import argparse
import statistics
import sys
import time

from benchmarks.tables import heading, row
from redquake_chaos.execute.setup import Setup
from redquake_chaos.scenarios.catalogue import scenario_named
from redquake_chaos.scenarios.scenario import Scenario
from redquake_core.budget import Budget
from redquake_core.chaos import ChaosStory
from redquake_worlds.options import WorldOptions
from redquake_worlds.registry import open_world
from redquake_worlds.sim.world import SIM
from redquake_worlds.world import WorldKind
from testkit.searching import explored

NAMES = ("lock-token-restart", "lock-token-failover", "redlock-restart", "reshard-cluster-failover")
REPLAYS, ENOUGH = 5, 4
READY_LIMIT_S = 5.0
SEARCH_S = 60.0


def replays_that_break(scenario: Scenario, world: WorldKind, seed: int) -> int:
    search = explored(Setup(scenario, SIM), Budget(SEARCH_S), seed)
    failure = search.failures()[0]
    story, anomaly = failure.run.story, failure.anomaly
    return sum(Setup(scenario, world).shows(story, anomaly) for _ in range(REPLAYS))


def seconds_until_ready(scenario: Scenario, world: WorldKind) -> float:
    """With clearing away, since it times a whole run that has no steps."""
    began_s = time.monotonic()
    Setup(scenario, world, to_the_end=False).record(
        ChaosStory(scenario=scenario.name, seed=0, steps=())
    )
    return time.monotonic() - began_s


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--server", default="redis-server")
    parser.add_argument("names", nargs="*", metavar="NAME")
    arguments = parser.parse_args()
    world = open_world(WorldOptions("local", arguments.server))
    replays = f"Replays of {REPLAYS} that break, by seed"
    print(heading("Scenario", replays, "Ready in (median, worst)"))
    met = True
    for scenario in map(scenario_named, arguments.names or NAMES):
        ready_s = [seconds_until_ready(scenario, world) for _ in range(REPLAYS)]
        breaks = [replays_that_break(scenario, world, seed) for seed in range(arguments.seeds)]
        ready = f"{statistics.median(ready_s):.2f} s, {max(ready_s):.2f} s"
        print(row(f"`{scenario.name}`", ", ".join(map(str, breaks)), ready), flush=True)
        met = met and all(count >= ENOUGH for count in breaks) and max(ready_s) <= READY_LIMIT_S
    sys.exit(not met)


if __name__ == "__main__":
    main()
