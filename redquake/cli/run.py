import shlex
import sys

import msgspec

from redquake.cli import options
from redquake.cli.chaos import run_scenarios
from redquake.cli.publish import check_folder, progress_bar, publish
from redquake_core.results import Result
from redquake_core.verdict import EXIT_FINDING, Outcome

DEFAULT_SECONDS = 8.0

_SERVE = "redquake serve --port {port}"


def run(
    seconds: options.Seconds = DEFAULT_SECONDS,
    runs: options.Runs = None,
    seed: options.Seed = None,
    jobs: int | None = None,
    out: options.Out = options.DEFAULT_OUT,
    as_json: options.Json = False,
    stop_at_first: options.StopAtFirst = False,
) -> None:
    """Test the bundled server for conformance, and then run the chaos scenarios on it.

    Example: redquake run --seed 1
    """
    from redquake_chaos.catalogue import CATALOGUE
    from redquake_conformance.conform import Plan, conform
    from redquake_conformance.target.opening import Aim

    check_folder(out)
    seed = options.seed_or_random(seed)
    aim = Aim(start=f"{shlex.quote(sys.executable)} -m {_SERVE}")
    with progress_bar("bundled server") as progress:
        tested = conform(aim, Plan(seed, seconds, runs, stop_at_first=stop_at_first), progress)
    result = msgspec.structs.replace(
        tested.result, name="bundled server", replay_options=["--start", _SERVE]
    )
    outcomes: list[Outcome[Result]] = [Outcome(result, tested.files)]
    if result.reason != "interrupted" and not (stop_at_first and result.exit_code == EXIT_FINDING):
        outcomes += run_scenarios(
            [scenario.name for scenario in CATALOGUE],
            seed=seed,
            seconds=seconds,
            runs=runs,
            jobs=jobs,
            stop_at_first=stop_at_first,
        )
    publish(outcomes, out, as_json)
