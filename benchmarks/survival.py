"""Which recipe survives which fault: every scenario of the catalogue, swept with each fault alone.

python benchmarks/survival.py [--work N] [--seed N] [--jobs N] [NAME...]

It rewrites the last two columns of docs/catalogue.md, a row at a time. A sweep ends after `--work`
commands and events. A fault is survived only if its sweep was complete by then, and a search with
that fault alone finds nothing either. The stories in testkit/known_stories.py count too, and so
does a full search of each scenario known to break.
"""

import argparse
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from redquake_chaos.execute.setup import Run, Setup
from redquake_chaos.explore.sweep.strategy import Sweep
from redquake_chaos.scenarios.catalogue import CATALOGUE, scenario_named
from redquake_chaos.scenarios.scenario import Scenario
from redquake_core.budget import Budget
from redquake_worlds.sim.world import SIM
from testkit.known_stories import KNOWN_STORIES
from testkit.searching import explored, runs_of

_FAULTS = sorted(SIM.faults - {"graceful-stop"})  # the catalogue has no workers
_STORIES_FOR_A_CELL = 150
_STORIES_FOR_A_KNOWN_WEAKNESS = 2000

PAGE = Path(__file__).parents[1] / "docs" / "catalogue.md"
NO_FAULT = "no fault"
THE_REST = "the rest"
UNKNOWN = "?"


@dataclass(frozen=True)
class Cell:
    anomaly: str | None = None
    held: int | None = None  # None if too little was tried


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


def measured(name: str, work: int, seed: int) -> tuple[str, str]:
    """A failure, wherever it was found, decides each cell that allows its faults."""
    scenario = scenario_named(name)
    own, known = scenario.faults, KNOWN_STORIES.get(scenario.name)
    failures = [Setup(scenario, SIM).run(known)] if known else []
    no_fault = searched(under(scenario), _STORIES_FOR_A_CELL, seed, failures)
    alone: dict[str, Cell] = {}
    for fault in _FAULTS:
        if fault != "reshard" or scenario.reshard_policy:
            cell = broken_by(failures, scenario, fault)
            alone[fault] = cell or swept(under(scenario, fault), work, seed, failures)
            if alone[fault].held:  # it may need more load, or the same fault twice
                searched(under(scenario, fault), _STORIES_FOR_A_CELL, seed, failures)
    if scenario.breaks and not broken_by(failures, scenario, *own):
        searched(under(scenario, *own), _STORIES_FOR_A_KNOWN_WEAKNESS, seed, failures)
    return summary(
        scenario,
        broken_by(failures, scenario) or no_fault,
        {fault: broken_by(failures, scenario, fault) or cell for fault, cell in alone.items()},
        broken_by(failures, scenario, *own) or Cell(),
    )


def summary(
    scenario: Scenario, no_fault: Cell, alone: dict[str, Cell], own_together: Cell
) -> tuple[str, str]:
    """What it breaks under, and what it survives."""
    if no_fault.anomaly:
        return NO_FAULT, "-"
    breaks = [fault for fault, cell in alone.items() if cell.anomaly]
    survives = [fault for fault, cell in alone.items() if cell.held]
    if len(breaks) + len(survives) < len(alone):
        survives.append(UNKNOWN)
    elif survives:
        survives = [THE_REST if breaks else "all"]
    if own_together.anomaly and not set(breaks) & set(scenario.faults):
        breaks.append(" with ".join(scenario.faults))
    return ", ".join(breaks) or "-", ", ".join(survives) or "-"


def rewritten(page: str, name: str, columns: tuple[str, str]) -> str:
    [old] = (line for line in page.splitlines() if line.startswith(f"`{name}` |"))
    return page.replace(old, " | ".join([*old.split(" | ")[:3], *columns]))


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
    with ProcessPoolExecutor(arguments.jobs) as pool:
        rows = pool.map(partial(measured, work=work, seed=seed), names)
        for name, columns in zip(names, rows, strict=True):
            PAGE.write_text(rewritten(PAGE.read_text(), name, columns))
            print(f"{name} breaks under: {columns[0]}; survives: {columns[1]}", flush=True)


if __name__ == "__main__":
    main()
