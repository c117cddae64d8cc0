"""How soon each scenario that is known to break does so, and how short its story gets.

python benchmarks/chaos_finding.py [--seeds N] [NAME | FILE.py]...

Times are CPU-seconds. Finding includes the second or so for which a search goes on after a failure.
It exits 1 unless, on every seed, each is found within 15 s and shrunk to 12 steps within 10 more.
"""

import argparse
import statistics
import sys
import time
from typing import NamedTuple

from benchmarks.tables import heading, row
from redquake_chaos.execute.process_pool import ProcessPool
from redquake_chaos.execute.setup import Setup
from redquake_chaos.scenarios.catalogue import CATALOGUE, scenarios_named
from redquake_chaos.search import search
from redquake_core.verdict import EXIT_EXPECTED
from redquake_worlds.sim.world import SIM

BUDGET_S = 30
MAX_FINDING_S = 15
MAX_SHRINKING_S = 10
MAX_STEPS = 12


class Trial(NamedTuple):
    finding_s: float
    shrinking_s: float
    steps: int
    timing_dependent: bool


def trial(setup: Setup, seed: int) -> Trial | None:
    """None unless the scenario broke as it is known to."""
    started_s = found_s = time.process_time()

    def progress(share_done: float, note: str) -> None:
        nonlocal found_s
        if note == "shrinking":
            found_s = time.process_time()

    pool = ProcessPool(jobs=1)
    result = search(setup, pool, seed=seed, seconds=BUDGET_S, progress=progress).result
    shrinking_s = time.process_time() - found_s
    if result.exit_code != EXIT_EXPECTED:
        return None
    finding = next(each for each in result.findings if result.expects(each.anomaly))
    return Trial(found_s - started_s, shrinking_s, len(finding.steps), finding.timing_dependent)


def measure(setup: Setup, seeds: range) -> bool:
    """Print a row of the table, and say whether it meets the target."""
    trials = [each for seed in seeds if (each := trial(setup, seed))]
    cells = [f"`{setup.scenario.name}`", f"{len(trials)} of {len(seeds)}"]
    if not trials:
        print(row(*cells, *"----"), flush=True)
        return False
    finding_s, shrinking_s, lengths, timing_dependent = zip(*trials, strict=True)
    steps = " to ".join(map(str, sorted({min(lengths), max(lengths)})))
    took = (
        f"{statistics.median(each):.1f} s, {max(each):.1f} s" for each in (finding_s, shrinking_s)
    )
    print(row(*cells, steps, sum(timing_dependent), *took), flush=True)
    is_quick = max(finding_s) <= MAX_FINDING_S and max(shrinking_s) <= MAX_SHRINKING_S
    return bool(len(trials) == len(seeds) and is_quick and max(lengths) <= MAX_STEPS)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("scenarios", nargs="*", type=scenarios_named, metavar="NAME")
    arguments = parser.parse_args()
    took = "Found in (median, worst)", "Shrunk in (median, worst)"
    print(heading("Scenario", "Found", "Steps", "Timing-dependent", *took))
    named = [scenario for each in arguments.scenarios for scenario in each]
    scenarios = [each for each in named or CATALOGUE if each.breaks]
    met = [measure(Setup(each, SIM), range(arguments.seeds)) for each in scenarios]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
