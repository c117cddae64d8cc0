"""How soon each scenario that is known to break does so, and how short its story gets.

python benchmarks/chaos_finding.py [--seeds N] [NAME | FILE.py]...

It exits 1 unless each is found within 30 s, in at most 12 steps, on 9 seeds in 10.
"""

import argparse
import statistics
import sys
import time

from benchmarks.tables import heading, row
from redquake_chaos.execute.process_pool import ProcessPool
from redquake_chaos.execute.setup import Setup
from redquake_chaos.scenarios.catalogue import CATALOGUE, scenarios_named
from redquake_chaos.search import search
from redquake_core.verdict import EXIT_EXPECTED
from redquake_worlds.sim.world import SIM

BUDGET_S = 30
MAX_STEPS = 12


def measure(setup: Setup, seeds: range) -> bool:
    """Print a row of the table, and say whether it meets the target."""
    times_s, lengths, timing_dependent = [], [], 0
    for seed in seeds:
        started_s = time.process_time()
        result = search(setup, ProcessPool(jobs=1), seed=seed, seconds=BUDGET_S).result
        times_s.append(time.process_time() - started_s)
        if result.exit_code == EXIT_EXPECTED:
            finding = next(each for each in result.findings if result.expects(each.anomaly))
            lengths.append(len(finding.steps))
            timing_dependent += finding.timing_dependent
    steps = " to ".join(map(str, sorted({min(lengths), max(lengths)}))) if lengths else "-"
    found = f"{len(lengths)} of {len(seeds)}"
    took = f"{statistics.median(times_s):.1f} s, {max(times_s):.1f} s"
    print(row(f"`{setup.scenario.name}`", found, steps, timing_dependent, took), flush=True)
    return sum(length <= MAX_STEPS for length in lengths) >= 0.9 * len(seeds)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("scenarios", nargs="*", type=scenarios_named, metavar="NAME")
    arguments = parser.parse_args()
    took = "Found and shrunk in (median, worst)"
    print(heading("Scenario", "Found", "Steps", "Timing-dependent", took))
    named = [scenario for each in arguments.scenarios for scenario in each]
    scenarios = [each for each in named or CATALOGUE if each.breaks]
    met = [measure(Setup(each, SIM), range(arguments.seeds)) for each in scenarios]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
