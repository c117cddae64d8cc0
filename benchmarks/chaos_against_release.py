"""Today's search against the released one, at equal CPU time and with no hint to either.

python benchmarks/chaos_against_release.py [--seeds N] [--seconds N] [--no-release] [ROW...]

A row is a scenario that is known to break, a planted bug, or a group: `catalogue`,
`planted`, or `blind-N` with N from 1 to 3. The default is the catalogue and the last blind set.

Times are CPU-seconds to the first failure, and a miss counts as longer than the budget. It exits 1
unless each row of the catalogue is found on every seed, in a median of 2 and at worst 15.
"""

import argparse
import logging
import math
import statistics
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial

from benchmarks.catching import CpuBudget
from benchmarks.released_search import Release, ReleasedStories, released
from benchmarks.tables import heading, row
from redquake_chaos.execute.setup import Setup
from redquake_chaos.explore.strategy import Strategy
from redquake_chaos.scenarios.catalogue import CATALOGUE, scenario_named
from redquake_chaos.scenarios.scenario import Scenario
from redquake_worlds.sim.world import SIM
from testkit.planted import (
    blind_chaos_bugs,
    blind_chaos_bugs_2,
    blind_chaos_bugs_3,
    lock_bugs,
    resharding_bugs,
    storage_bugs,
)
from testkit.planted.patching import Bugs
from testkit.searching import explored

MEDIAN_S = 2
WORST_S = 15


@dataclass(frozen=True)
class Row:
    name: str
    scenario: Scenario
    plant: Callable[[], AbstractContextManager[object]] = nullcontext


def _catalogue() -> list[Row]:
    broken = [each for each in CATALOGUE if each.breaks]
    return [Row(each.name, each) for each in broken if not Setup(each, SIM).obstacle]


def _rows_of(bugs_by_scenario: Mapping[str, Bugs]) -> list[Row]:
    return [
        Row(name, scenario_named(scenario), plant)
        for scenario, bugs in bugs_by_scenario.items()
        for name, plant in bugs.items()
    ]


def _planted() -> list[Row]:
    bugs = {"lock-service": lock_bugs.BUGS, "txn-single": storage_bugs.BUGS}
    return _rows_of(bugs) + _rows_of(resharding_bugs.BUGS_BY_SCENARIO)


_GROUPS: dict[str, Callable[[], list[Row]]] = {
    "catalogue": _catalogue,
    "planted": _planted,
    "blind-1": partial(_rows_of, blind_chaos_bugs.BUGS_BY_SCENARIO),
    "blind-2": partial(_rows_of, blind_chaos_bugs_2.BUGS_BY_SCENARIO),
    "blind-3": partial(_rows_of, blind_chaos_bugs_3.BUGS_BY_SCENARIO),
}


def rows_named(name: str) -> list[Row]:
    if name in _GROUPS:
        return _GROUPS[name]()
    for group in _GROUPS.values():
        if rows := [each for each in group() if each.name == name]:
            return rows
    raise argparse.ArgumentTypeError(f"there is no row or group named {name}")


def time_to_find(each: Row, seed: int, seconds: float, release: Release | None) -> float:
    """Infinite for a miss. So is a failure of the catalogue in a way that is not listed."""
    scenario = each.scenario
    strategies: list[Strategy] = [ReleasedStories(release, scenario.name, seed)] if release else []
    with each.plant():
        budget = CpuBudget(seconds, release.cpu_s) if release else CpuBudget(seconds)
        search = explored(Setup(replace(scenario, breaks=None), SIM), budget, seed, strategies)
        used_s = budget.used_s
    is_found = any(not scenario.breaks or scenario.expects(found) for found in search.anomalies)
    return used_s if is_found and used_s <= seconds else math.inf


def _cells(times_s: list[float], seconds: float) -> tuple[str, str]:
    if not times_s:
        return "-", "-"
    figures_s = statistics.median(times_s), max(times_s)
    took = ", ".join(f"{each:.1f}" if each < math.inf else f">{seconds:g}" for each in figures_s)
    return f"{sum(map(math.isfinite, times_s))} of {len(times_s)}", took


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=30, help="of CPU time, for each search")
    parser.add_argument("--no-release", action="store_true", help="time only today's search")
    parser.add_argument("rows", nargs="*", type=rows_named, metavar="ROW")
    arguments = parser.parse_args()
    rows = [
        each for group in arguments.rows or [_catalogue(), rows_named("blind-3")] for each in group
    ]
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    seconds = arguments.seconds
    logging.disable()
    print(heading("Row", "Found", "Median, worst (s)", "The release found", "Median, worst (s)"))
    all_ours_s, all_theirs_s, is_met = [], [], True
    with nullcontext() if arguments.no_release else released() as release:
        for each in rows:
            ours_s = [time_to_find(each, seed, seconds, None) for seed in seeds]
            theirs_s = []
            if release and each.scenario.name in release.scenarios:
                theirs_s = [time_to_find(each, seed, seconds, release) for seed in seeds]
            cells = *_cells(ours_s, seconds), *_cells(theirs_s, seconds)
            print(row(f"`{each.name}`", *cells), flush=True)
            all_ours_s += ours_s
            all_theirs_s += theirs_s
            if each.scenario.breaks:
                is_met &= statistics.median(ours_s) <= MEDIAN_S and max(ours_s) <= WORST_S
    print(row("All", *_cells(all_ours_s, seconds), *_cells(all_theirs_s, seconds)))
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
