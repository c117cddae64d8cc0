"""How soon each scenario that is known to break does so, and how short its story gets.

python benchmarks/chaos_finding.py [SEEDS]
"""

import statistics
import sys
import time
from collections import Counter

from redquake_chaos.catalogue import CATALOGUE
from redquake_chaos.crew import Crew
from redquake_chaos.player import Stage
from redquake_chaos.search import search
from redquake_worlds.sim.world import SIM

BUDGET_S = 30


def measure(stage: Stage, seeds: range) -> str:
    times_s = []
    steps: Counter[int] = Counter()
    timing_dependent = 0
    for seed in seeds:
        started_s = time.process_time()
        result = search(stage, Crew(jobs=1), seed=seed, seconds=BUDGET_S).result
        times_s.append(time.process_time() - started_s)
        for finding in result.findings:
            if result.expects(finding.anomaly):
                steps[len(finding.steps)] += 1
                timing_dependent += finding.timing_dependent
    lengths = ", ".join(f"{length} steps on {count}" for length, count in sorted(steps.items()))
    return (
        f"found on {steps.total()} of {len(seeds)} seeds; {lengths}; "
        f"{timing_dependent} timing-dependent; found and shrunk in "
        f"{statistics.median(times_s):.1f} CPU-seconds (median), {max(times_s):.1f} at worst"
    )


def main() -> None:
    seeds = range(int(sys.argv[1]) if len(sys.argv) > 1 else 30)
    for scenario in CATALOGUE:
        if scenario.breaks:
            print(f"{scenario.name}: {measure(Stage(scenario, SIM), seeds)}", flush=True)


if __name__ == "__main__":
    main()
