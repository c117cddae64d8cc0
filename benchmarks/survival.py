"""Which recipe survives which fault: every scenario of the catalogue, swept with each fault alone.

python benchmarks/survival.py [--work N] [--seed N] [--jobs N] [NAME...] > docs/survival.md
"""

import argparse
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

from benchmarks.tables import heading, row
from redquake_chaos.execute.setup import Run, Setup
from redquake_chaos.explore.sweep.strategy import Sweep
from redquake_chaos.scenarios.catalogue import CATALOGUE, scenario_named
from redquake_chaos.scenarios.scenario import Scenario
from redquake_core.budget import Budget
from redquake_worlds.sim.world import SIM
from testkit.known_stories import KNOWN_STORIES
from testkit.searching import explored, runs_of

_FAULTS = sorted(SIM.faults - {"graceful-stop"})  # the catalogue has no workers
_WORK_A_STORY = 250  # with no fault
_STORIES_FOR_A_KNOWN_WEAKNESS = 2000

_PAGE = """\
# Which recipe survives which fault

Each row is a [scenario](scenarios.md): a recipe on a system, with its claim. Each column is a \
[sweep](chaos.md#how-it-searches) in the simulation, with one kind of \
[fault](chaos.md#faults) alone.

| Cell | Meaning |
|---|---|
| A number | The claim held under each of so many single faults. Several together, or other \
timings, may still break it. Under "No fault", it is a count of random stories. |
| **A name** | A story with no other kind of fault broke the claim with this anomaly |
| ? | Nothing broke, but too little was tried to say that it holds |
| - | There is nothing for such a fault to strike |

A scenario promises nothing under a fault that is not its own: a queue on a server without \
persistence does lose messages in a crash. The last column is for its own faults, in any mix.
"""

_METHOD = """
`python benchmarks/survival.py --work {work} --seed {seed} > docs/survival.md` wrote this page. \
A sweep ends after {work:,} commands and events, and more work leaves fewer `?`. The stories in \
`testkit/known_stories.py` count too, and so does a full search of each scenario that is known \
to break.\
"""


@dataclass(frozen=True)
class Cell:
    anomaly: str | None = None
    held: int | None = None  # None if too little was tried

    def __str__(self) -> str:
        if self.anomaly:
            return f"**{self.anomaly}**"
        return "?" if self.held is None else f"{self.held:,}" if self.held else "-"


def under(scenario: Scenario, *faults: str) -> Setup:
    return Setup(replace(scenario, faults=faults, breaks=None), SIM)


def broken_by(runs: Iterable[Run], scenario: Scenario, *faults: str) -> Cell | None:
    """If one of those runs failed with no other kinds of fault."""
    fitting = (run for run in runs if set(run.recording.faults) <= set(faults))
    anomalies = [anomaly for run in fitting for anomaly in run.anomalies]
    return Cell(max(anomalies, key=scenario.expects)) if anomalies else None


def swept(setup: Setup, work: int, seed: int, failures: list[Run]) -> Cell:
    """It adds a run that fails to `failures`."""
    sweep = Sweep(setup, str(seed), with_pairs=False)
    for run in runs_of(sweep, setup):
        if run.anomalies:
            failures.append(run)
            return Cell(run.anomalies[0])
        if (work := work - run.work) <= 0:
            break
    coverage = sweep.coverage
    return Cell(held=coverage.singles_tried if coverage.is_complete else None)


def searched(setup: Setup, stories: int, seed: int, failures: list[Run]) -> Cell:
    search = explored(setup, Budget(1, stories), seed)
    failures += (runs[0] for runs in search.candidates.values())
    return Cell(held=search.tally.stories_judged or None)


def cells(scenario: Scenario, work: int, seed: int) -> Iterator[Cell]:
    """A failure, wherever it was found, decides each cell that allows its faults."""
    own, known = scenario.faults, KNOWN_STORIES.get(scenario.name)
    failures = [Setup(scenario, SIM).run(known)] if known else []
    no_fault = searched(under(scenario), work // _WORK_A_STORY, seed, failures)
    alone: dict[str, Cell] = {}
    for fault in _FAULTS:
        if fault != "reshard" or scenario.reshard_policy:
            cell = broken_by(failures, scenario, fault)
            alone[fault] = cell or swept(under(scenario, fault), work, seed, failures)
    counts = [alone[fault].held for fault in own]
    together = Cell(held=None if None in counts else sum(filter(None, counts)))
    if scenario.breaks:
        together = Cell()
        if not broken_by(failures, scenario, *own):
            searched(under(scenario, *own), _STORIES_FOR_A_KNOWN_WEAKNESS, seed, failures)
    yield broken_by(failures, scenario) or no_fault
    for fault in _FAULTS:
        yield (
            broken_by(failures, scenario, fault) or alone[fault] if fault in alone else Cell(held=0)
        )
    yield broken_by(failures, scenario, *own) or together


def row_of(name: str, work: int, seed: int) -> str:
    return row(f"`{name}`", *cells(scenario_named(name), work, seed))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--work", type=int, default=200_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("scenarios", nargs="*", type=scenario_named, metavar="NAME")
    arguments = parser.parse_args()
    work, seed = arguments.work, arguments.seed
    scenarios = arguments.scenarios or CATALOGUE
    names = [each.name for each in scenarios if not Setup(each, SIM).obstacle]
    print(_PAGE)
    print(heading("Scenario", "No fault", *_FAULTS, "Its own together"))
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for each in pool.map(partial(row_of, work=work, seed=seed), names):
            print(each, flush=True)
    print(_METHOD.format(work=work, seed=seed))


if __name__ == "__main__":
    main()
