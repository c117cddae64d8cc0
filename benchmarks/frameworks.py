"""Which job framework keeps which promise under which fault, for docs/frameworks.md.

python -m benchmarks.frameworks FRAMEWORK.. [--stories N] [--save]

Each cell is a sweep of the framework's example with one kind of fault. `--save` shrinks the first
story that breaks a cell, and writes it to examples/stories/frameworks.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from benchmarks.tables import heading, row
from redquake_chaos.execute.opening import executor_for
from redquake_chaos.execute.process_pool import ProcessPool
from redquake_chaos.execute.setup import Run, Setup
from redquake_chaos.explore.shrink.shrinker import Shrinker
from redquake_chaos.explore.sweep.strategy import Sweep
from redquake_chaos.scenarios.user.sources import scenario_at
from redquake_core.story import encode_story
from redquake_worlds.sim.world import SIM
from testkit.searching import runs_of

FAULTS = ("client-crash", "graceful-stop", "drop-reply", "pause", "partition")
ANOMALIES = {"jobs": "lost", "once": "duplicate"}  # by the scenario's name in an example
EXAMPLES = Path(__file__).resolve().parent.parent / "examples"

_SHRINK_S = 10


def cell(framework: str, name: str, fault: str, stories: int, saves: bool) -> str:
    scenario = scenario_at(f"{EXAMPLES}/test_{framework}.py::{name}")
    setup, anomaly = Setup(replace(scenario, faults=(fault,)), SIM), ANOMALIES[name]
    struck = 0
    for run in runs_of(Sweep(setup, "1", with_pairs=False), setup):
        if run.shows(anomaly):
            if saves:
                save(setup, run, anomaly, f"{framework}-{fault}-{anomaly}")
            return anomaly
        struck += bool(run.recording.faults) and run.judgement.verdict == "valid"
        if struck == stories:
            break
    return f"none in {struck}"


def save(setup: Setup, run: Run, anomaly: str, name: str) -> None:
    shrinker = Shrinker(executor_for(setup, ProcessPool(jobs=1)), _SHRINK_S)
    shrunk = shrinker.shrink([run], anomaly)
    (EXAMPLES / f"stories/frameworks/{name}.json").write_bytes(encode_story(shrunk.story))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("frameworks", nargs="+")
    parser.add_argument("--stories", type=int, default=100, help="in which the fault strikes")
    parser.add_argument("--faults", nargs="+", default=FAULTS)
    parser.add_argument("--scenarios", nargs="+", default=list(ANOMALIES), choices=ANOMALIES)
    parser.add_argument("--save", action="store_true")
    options = parser.parse_args()
    print(heading("Framework", "Scenario", *options.faults))
    for framework in options.frameworks:
        for name in options.scenarios:
            cells = (
                cell(framework, name, fault, options.stories, options.save)
                for fault in options.faults
            )
            print(row(framework, name, *cells), flush=True)


if __name__ == "__main__":
    main()
