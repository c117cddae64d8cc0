"""Which recipe survives which fault: every scenario of the catalogue, under each fault alone.

python benchmarks/survival.py [--seconds N] [--seed N] [--jobs N] [NAME...] > docs/survival.md
"""

import argparse
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial

from benchmarks.tables import heading, row
from redquake_chaos.execute.setup import Setup
from redquake_chaos.explore.random_faults import FAULTS
from redquake_chaos.explore.tally import Tally
from redquake_chaos.scenarios.catalogue import CATALOGUE, scenario_named
from redquake_chaos.scenarios.scenario import Scenario
from redquake_core.budget import Budget
from redquake_core.chaos import is_of_kind
from redquake_worlds.sim.world import SIM
from testkit.searching import explored

# A weakness that needs several faults at once is rarer than one that needs one.
_PATIENCE_FOR_A_KNOWN_WEAKNESS = 30

_PAGE = """\
# Which recipe survives which fault

Each row is a [scenario](scenarios.md): a recipe on a system, with its claim. Each column is a \
search in the simulation, under no fault, under one kind of [fault](chaos.md#faults) alone, or \
under the scenario's own faults together.

| Cell | Meaning |
|---|---|
| A number | The claim held in so many stories that put it to the test: evidence, not proof |
| **A name** | A story broke the claim with this anomaly |
| ? | No story put the claim to the test, or the fault never struck |
| - | The system has nothing to reshard, or the scenario has no faults |

A scenario promises nothing under a fault that is not its own: a queue on a server without \
persistence does lose messages in a crash.

{table}

`python benchmarks/survival.py --seconds {seconds:g} --seed {seed} > docs/survival.md` wrote this \
page. Each cell had {seconds:g} s of CPU. A scenario that is known to break had up to \
{patience} times that under its own faults.\
"""


@dataclass(frozen=True)
class Trial:
    anomaly: str | None
    tally: Tally


def attempt(scenario: Scenario, faults: tuple[str, ...], seconds: float, seed: int) -> Trial:
    """Play stories until one breaks the claim. Nothing is shrunk."""
    setup = Setup(replace(scenario, faults=faults, breaks=None), SIM)
    search = explored(setup, Budget(seconds), seed)
    tally, anomalies = search.tally, list(search.candidates)
    listed = scenario.breaks.anomaly if scenario.breaks else ""
    anomalies.sort(key=lambda anomaly: not is_of_kind(anomaly, listed))
    return Trial(next(iter(anomalies), None), tally)


def cell(scenario: Scenario, faults: tuple[str, ...], seconds: float, seed: int) -> str:
    if scenario.breaks and faults == scenario.faults:
        seconds *= _PATIENCE_FOR_A_KNOWN_WEAKNESS
    trial = attempt(scenario, faults, seconds, seed)
    if trial.anomaly:
        return f"**{trial.anomaly}**"
    tested = trial.tally.stories_judged and (trial.tally.faults or not faults)
    return f"{trial.tally.stories_judged:,}" if tested else "?"


def cells(scenario: Scenario, seconds: float, seed: int) -> Iterator[str]:
    under = cache(partial(cell, scenario, seconds=seconds, seed=seed))  # its own may be one alone
    yield f"`{scenario.name}`"
    yield under(())
    for fault in sorted(FAULTS):
        applies = fault != "reshard" or scenario.reshard_policy is not None
        yield under((fault,)) if applies else "-"
    yield under(scenario.faults) if scenario.faults else "-"


def row_of(name: str, seconds: float, seed: int) -> str:
    return row(*cells(scenario_named(name), seconds, seed))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("scenarios", nargs="*", type=scenario_named, metavar="NAME")
    arguments = parser.parse_args()
    seconds, seed = arguments.seconds, arguments.seed
    scenarios = arguments.scenarios or CATALOGUE
    names = [each.name for each in scenarios if not Setup(each, SIM).obstacle]
    columns = ["Scenario", "No fault", *sorted(FAULTS), "Its own together"]
    with ProcessPoolExecutor(arguments.jobs) as pool:
        rows = list(pool.map(partial(row_of, seconds=seconds, seed=seed), names))
    table = "\n".join([heading(*columns), *rows])
    patience = _PATIENCE_FOR_A_KNOWN_WEAKNESS
    print(_PAGE.format(table=table, seconds=seconds, seed=seed, patience=patience))


if __name__ == "__main__":
    main()
