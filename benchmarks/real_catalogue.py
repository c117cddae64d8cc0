"""Whether each scenario that real Redis must agree with does so. It exits 1 if one does not.

One that breaks has two minutes, and one that holds must do so for five. Several run at once.

python benchmarks/real_catalogue.py [--at-once N] [--server PROGRAM] [--seed N] [NAME...]
"""

import argparse
import csv
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.tables import heading, row
from redquake_chaos.execute.process_pool import ProcessPool
from redquake_chaos.execute.setup import Setup
from redquake_chaos.scenarios.catalogue import scenario_named
from redquake_chaos.search import search
from redquake_core.chaos import ChaosResult
from redquake_core.errors import UsageError
from redquake_core.verdict import EXIT_EXPECTED
from redquake_worlds.options import WorldOptions
from redquake_worlds.registry import open_world

TABLE = Path(__file__).resolve().parents[2] / "shared" / "scenarios.tsv"


def names_for_real_redis() -> list[str]:
    with TABLE.open() as table:
        rows = csv.DictReader(table, delimiter="\t")
        return [row["name"] for row in rows if row["real"] == "yes"]


def run(arguments: argparse.Namespace, name: str) -> ChaosResult:
    try:
        scenario = scenario_named(name)
        world = open_world(WorldOptions("local", arguments.server, arguments.proxy))
        seconds = arguments.breaking_seconds if scenario.breaks else arguments.holding_seconds
        with ProcessPool(jobs=1) as pool:
            return search(Setup(scenario, world), pool, seed=arguments.seed, seconds=seconds).result
    except UsageError as error:
        return ChaosResult(name=name, verdict="unknown", operations=0, error=str(error))


def row_of(result: ChaosResult) -> str:
    found = ", ".join(f"{each.anomaly} in {len(each.steps)} steps" for each in result.findings)
    outcome = result.error or found or result.reason or "holds"
    elections = "-" if result.elections is None else result.elections
    counts = (result.stories, result.operations_ok, sum(result.faults.values()))
    return row(
        f"`{result.name}`",
        result.target,
        outcome,
        "yes" if result.exit_code == EXIT_EXPECTED else "NO",
        f"{result.seconds:.0f} s",
        *(f"{count:,}" for count in counts),
        elections,
        " ".join(result.notes),
    )


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--server", default="redis-server")
    parser.add_argument("--proxy", help="nutcracker; the bundled proxy by default")
    parser.add_argument("--at-once", type=int, default=3)
    parser.add_argument("--breaking-seconds", type=float, default=120)
    parser.add_argument("--holding-seconds", type=float, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("names", nargs="*", metavar="NAME")
    arguments = parser.parse_args()
    counts = ("Stories", "Succeeded", "Faults", "Elections")
    print(heading("Scenario", "On", "Outcome", "As listed", "Time", *counts, "Notes"))
    all_agree = True
    with ProcessPoolExecutor(arguments.at_once) as pool:
        for result in pool.map(partial(run, arguments), arguments.names or names_for_real_redis()):
            print(row_of(result), flush=True)
            all_agree = all_agree and result.exit_code == EXIT_EXPECTED
    sys.exit(not all_agree)


if __name__ == "__main__":
    main()
