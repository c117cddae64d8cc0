"""How hard each scenario that holds is tried in five minutes. It exits 1 if one breaks.

python benchmarks/chaos_holding.py [--seconds N] [--seed N] [--jobs N] [NAME...]
"""

import argparse
import sys

from benchmarks.tables import heading, row
from redquake_chaos.execute.process_pool import ProcessPool
from redquake_chaos.execute.setup import Setup
from redquake_chaos.scenarios.catalogue import CATALOGUE, scenario_named
from redquake_chaos.search import search
from redquake_core.chaos import ChaosResult
from redquake_worlds.sim.world import SIM


def row_of(result: ChaosResult) -> str:
    verdict = ", ".join(each.anomaly for each in result.findings) or result.verdict
    elections = "-" if result.elections is None else f"{result.elections:,}"
    counts = (result.stories, result.operations_ok, sum(result.faults.values()))
    return row(f"`{result.name}`", verdict, *(f"{count:,}" for count in counts), elections)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("scenarios", nargs="*", type=scenario_named, metavar="NAME")
    arguments = parser.parse_args()
    counts = ("Stories", "Operations that succeeded", "Faults", "Elections")
    print(heading("Scenario", "Verdict", *counts))
    all_held = True
    with ProcessPool(arguments.jobs) as pool:
        for scenario in arguments.scenarios or CATALOGUE:
            setup = Setup(scenario, SIM)
            if not (scenario.breaks or setup.obstacle):
                result = search(setup, pool, seed=arguments.seed, seconds=arguments.seconds).result
                print(row_of(result), flush=True)
                all_held = all_held and result.verdict == "valid"
    sys.exit(not all_held)


if __name__ == "__main__":
    main()
