from redquake.cli import options
from redquake.cli.chaos import run_scenarios
from redquake.cli.publish import check_folder, progress_bar, publish
from redquake_core.results import Result
from redquake_core.verdict import EXIT_FINDING, Outcome

DEFAULT_SECONDS = 7.0

# As much of the catalogue as fits in a minute. Those that break end as soon as they have.
SCENARIOS = [
    "lock-setnx-expire",
    "lock-plain-delete",
    "lock-get-then-delete",
    "lock-token",
    "lock-token-restart",
    "txn-single",
    "lock-service",
]


def run(
    seconds: options.Seconds = DEFAULT_SECONDS,
    runs: options.Runs = None,
    seed: options.Seed = None,
    jobs: options.Jobs = None,
    out: options.Out = options.DEFAULT_OUT,
    as_json: options.Json = False,
    stop_at_first: options.StopAtFirst = False,
) -> None:
    """Test the bundled server and lock service: conformance, then chaos, in under a minute.

    Example: redquake run --seed 1
    """
    from redquake_conformance.conform import INTERRUPTED, Plan, conform
    from redquake_conformance.target.opening import Aim

    check_folder(out)
    seed = options.seed_or_random(seed)
    plan = Plan(seed, seconds, runs, stop_at_first=stop_at_first)
    with progress_bar("bundled server") as progress:
        outcomes: list[Outcome[Result]] = [conform(Aim(bundled=True), plan, progress)]
    first = outcomes[0].result
    if first.reason != INTERRUPTED and not (stop_at_first and first.exit_code == EXIT_FINDING):
        outcomes += run_scenarios(
            SCENARIOS, seed=seed, seconds=seconds, runs=runs, jobs=jobs, stop_at_first=stop_at_first
        )
    publish(outcomes, out, as_json)
