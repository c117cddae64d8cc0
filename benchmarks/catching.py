"""Times a scenario's search until it catches a planted bug."""

import itertools
import logging
import statistics
import sys
import time

from chaos.tests.planting import Bugs
from redquake_chaos.execute.setup import Setup
from redquake_chaos.explore.batches import batch_stories, run_batch
from redquake_chaos.scenarios.catalogue import scenario_named
from redquake_worlds.sim.world import SIM

BUDGET_S = 60


def _first_catch(setup: Setup, seed: int) -> tuple[float, str] | None:
    """The CPU time to the end of the search's first batch with a finding, and its anomaly."""
    started_s = time.process_time()
    for number in itertools.count():
        failures = run_batch(setup, seed, number, batch_stories(setup)).failures
        spent_s = time.process_time() - started_s
        if spent_s > BUDGET_S:
            break
        if failures:
            return spent_s, failures[0][0]
    return None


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
