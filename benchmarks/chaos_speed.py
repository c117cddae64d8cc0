"""How fast the simulation runs, in CPU time. It exits 1 if it misses a target.

python benchmarks/chaos_speed.py
"""

import asyncio
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from redquake_chaos.execute.setup import Setup
from redquake_chaos.scenarios.catalogue import scenario_named
from redquake_chaos.scenarios.recipes.lock_token import Token
from redquake_chaos.scenarios.recipes.registers import PrimaryReads
from redquake_chaos.scenarios.workloads import Workload
from redquake_chaos.scenarios.workloads.locks import LockWorkload
from redquake_chaos.scenarios.workloads.registers import RegisterWorkload
from redquake_core.budget import Budget
from redquake_core.chaos import ChaosStory, Settings
from redquake_core.steps import Burst
from redquake_worlds.sim.world import SIM
from testkit.searching import explored, random_stories

T = TypeVar("T")

YARDSTICK_SWITCHES = 200_000
TARGET_OPERATIONS_PER_S = 25_000
TARGET_TIMES_REAL_TIME = 100

TOKEN = Setup(scenario_named("lock-token"), SIM)


def best_of_three(work: Callable[[], T]) -> tuple[T, float]:
    times_s = []
    for _ in range(3):
        started_s = time.process_time()
        result = work()
        times_s.append(time.process_time() - started_s)
    return result, min(times_s)


async def switch_tasks() -> None:
    for _ in range(YARDSTICK_SWITCHES):
        await asyncio.sleep(0)


def operations_per_s(workload: Workload, settings: Settings, switch_s: float) -> float:
    setup = Setup(replace(TOKEN.scenario, workload=workload), SIM)
    burst = Burst(seed=1, count=30_000, spacing_ms=5)
    load = ChaosStory(scenario="lock-token", seed=1, settings=settings, steps=(burst,))
    recording, seconds = best_of_three(partial(setup.record, load))
    rate = sum(event.type == "invoke" for event in recording.history) / seconds
    turns = 1 / rate / switch_s
    print(f"{workload.description}: {rate:,.0f} operations a CPU-second ({turns:.1f} turns each)")
    return rate


def times_real_time(setup: Setup) -> float:
    """Over the stories that a search draws, with their faults and elections."""
    stories = random_stories(setup, "speed", 30)
    recordings, seconds = best_of_three(lambda: [setup.record(story) for story in stories])
    pace = sum(recording.history[-1].time for recording in recordings) / 1e9 / seconds
    print(f"{setup.scenario.name}: {pace:,.0f} times real time")
    return pace


def main() -> None:
    _, yardstick_s = best_of_three(lambda: asyncio.run(switch_tasks()))
    switch_s = yardstick_s / YARDSTICK_SWITCHES
    print(f"yardstick: one turn of asyncio's own loop takes {switch_s * 1e6:.1f} µs")

    rate = operations_per_s(RegisterWorkload(PrimaryReads, "GET and SET"), Settings(), switch_s)
    # Under the shortest lease nobody believes it still holds, so every step is one SET.
    acquires = LockWorkload(Token, "SET NX PX", operations=("acquire",))
    operations_per_s(acquires, Settings(lease_ms=1), switch_s)
    operations_per_s(TOKEN.scenario.workload, Settings(), switch_s)
    pace = times_real_time(Setup(scenario_named("lock-token-failover"), SIM))

    stories = 500
    _, seconds = best_of_three(lambda: explored(TOKEN, Budget(1, stories)))
    print(f"lock-token: {60 * stories / seconds:,.0f} stories drawn, run and checked a minute")
    sys.exit(rate < TARGET_OPERATIONS_PER_S or pace < TARGET_TIMES_REAL_TIME)


if __name__ == "__main__":
    main()
