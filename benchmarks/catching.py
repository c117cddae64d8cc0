"""Times a scenario's search until it catches a planted bug."""

import logging
import statistics
import sys
import time
from collections.abc import Callable

from redquake_chaos.execute.setup import Setup
from redquake_chaos.scenarios.catalogue import scenario_named
from redquake_core.budget import Budget
from redquake_worlds.sim.world import SIM
from testkit.planted.patching import Bugs
from testkit.searching import explored

BUDGET_S = 60


class CpuBudget(Budget):
    """Counts CPU-seconds, so that a busy machine gets as far as an idle one."""

    def __init__(self, seconds: float, cpu_s: Callable[[], float] = time.process_time) -> None:
        super().__init__(seconds)
        self._cpu_s = cpu_s
        self._began_s = cpu_s()

    @property
    def used_s(self) -> float:
        return self._cpu_s() - self._began_s

    @property
    def share_used(self) -> float:
        return min(1.0, self.used_s / self.seconds)


def _first_catch(setup: Setup, seed: int) -> tuple[float, str] | None:
    """The CPU time to the search's first failure, and its anomaly."""
    budget = CpuBudget(BUDGET_S)
    candidates = explored(setup, budget, seed).candidates
    return (budget.used_s, next(iter(candidates))) if candidates else None


def _measure(setup: Setup, seeds: range) -> str:
    catches = [catch for seed in seeds if (catch := _first_catch(setup, seed))]
    summary = f"caught on {len(catches)} of {len(seeds)} seeds"
    if not catches:
        return summary
    times_s, anomalies = zip(*catches, strict=True)
    return (
        f"{summary}, in {statistics.median(times_s):.1f} CPU-seconds (median), "
        f"{max(times_s):.1f} at worst, as {' or '.join(sorted(set(anomalies)))}"
    )


def time_catches(scenario: str, bugs: Bugs) -> None:
    """Print a line for each bug. The command line may give `[SEEDS] [BUG..]`."""
    logging.disable()
    seeds = range(int(sys.argv[1]) if len(sys.argv) > 1 else 5)
    setup = Setup(scenario_named(scenario), SIM)
    for name in [each for each in sys.argv[2:] or bugs if each in bugs]:
        with bugs[name]():
            print(f"{name}: {_measure(setup, seeds)}", flush=True)
