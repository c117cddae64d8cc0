"""How fast the simulation runs, in CPU time.

python benchmarks/chaos_speed.py
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from redquake_chaos.batches import batch_stories, run_batch
from redquake_chaos.catalogue import scenario_named
from redquake_chaos.player import Stage
from redquake_chaos.recipes.lock_token import Token
from redquake_chaos.workloads.locks import LockWorkload
from redquake_core.chaos import ChaosStory, Settings
from redquake_core.steps import Burst
from redquake_worlds.sim.world import SIM

T = TypeVar("T")

YARDSTICK_SWITCHES = 200_000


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


def main() -> None:
    _, yardstick_s = best_of_three(lambda: asyncio.run(switch_tasks()))
    switch_s = yardstick_s / YARDSTICK_SWITCHES
    print(f"yardstick: one turn of asyncio's own loop takes {switch_s * 1e6:.1f} µs")

    token = Stage(scenario_named("lock-token"), SIM)
    # Under the shortest lease nobody believes it still holds, so every step is one SET.
    sets = LockWorkload(Token, "SET NX PX", operations=("acquire",))
    for label, stage, settings in [
        ("SET", Stage(replace(token.scenario, workload=sets), SIM), Settings(lease_ms=1)),
        ("lock-token", token, Settings()),
    ]:
        burst = Burst(seed=1, count=50_000, spacing_ms=5)
        load = ChaosStory(scenario="lock-token", seed=1, settings=settings, steps=(burst,))
        recording, seconds = best_of_three(partial(stage.play, load))
        operations = sum(event.type == "invoke" for event in recording.history)
        print(
            f"{label}: {operations / seconds:,.0f} operations a CPU-second "
            f"({seconds / operations / switch_s:.1f} turns each), "
            f"{recording.history[-1].time / 1e9 / seconds:,.0f} times real time"
        )

    batches = range(10)
    _, seconds = best_of_three(
        lambda: [run_batch(token, 1, n, batch_stories(token)) for n in batches]
    )
    stories = len(batches) * batch_stories(token)
    print(
        f"lock-token: {60 * stories / seconds:,.0f} stories drawn, played and checked a CPU-minute"
    )


if __name__ == "__main__":
    main()
