"""How fast the lock service simulates, idle and under load.

python benchmarks/locks_speed.py
"""

import time

from redquake_chaos.execute.setup import Setup
from redquake_chaos.scenarios.catalogue import scenario_named
from redquake_core.chaos import ChaosStory, Settings
from redquake_core.steps import Burst, Operation, Step
from redquake_worlds.sim.world import SIM

IDLE = Operation(client=0, do="read", gap_ms=600_000)
LOAD = Burst(seed=0, count=4000, spacing_ms=5)


def run(nodes: int | None, step: Step) -> tuple[float, float]:
    """Simulated seconds, and operations, for each CPU-second."""
    story = ChaosStory(
        scenario="lock-service", seed=0, settings=Settings(nodes=nodes), steps=(step,)
    )
    started_s = time.process_time()
    history = Setup(scenario_named(story.scenario), SIM).record(story).history
    spent_s = time.process_time() - started_s
    operations = sum(event.type == "invoke" for event in history)
    return history[-1].time / 1e9 / spent_s, operations / spent_s


def main() -> None:
    for nodes in (None, 5):
        print(
            f"{nodes or 3} nodes: {run(nodes, IDLE)[0]:,.0f} times real time when idle; "
            f"{run(nodes, LOAD)[1]:,.0f} operations a CPU-second under load"
        )


if __name__ == "__main__":
    main()
