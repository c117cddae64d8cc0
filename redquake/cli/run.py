from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from redquake.cli import options
from redquake.cli.chaos import not_run, run_scenarios
from redquake.cli.publish import check_folder, progress_bar, publish
from redquake_core.chaos import ChaosResult
from redquake_core.conformance import ConformanceResult
from redquake_core.results import Result
from redquake_core.verdict import EXIT_FINDING, NOT_FINISHED, Outcome

if TYPE_CHECKING:
    from redquake_conformance.conform import Plan

DEFAULT_SECONDS = 3.0

SYSTEMS = ["server", "proxy", "cluster"]

# As much of the catalogue as fits in a minute.
BREAKING = [
    "lock-setnx-expire",
    "lock-plain-delete",
    "lock-get-then-delete",
    "lock-token-restart",
    "reshard-proxy-modulo",
]
HOLDING = ["lock-token", "txn-single", "txn-proxy", "reshard-cluster", "lock-service"]

# A scenario ends as soon as it has broken, and on a busy machine it needs longer for that.
_PATIENCE_WITH_BREAKING = 5


def run(
    seconds: options.Seconds = DEFAULT_SECONDS,
    runs: options.Runs = None,
    seed: options.Seed = None,
    jobs: options.Jobs = None,
    out: options.Out = options.DEFAULT_OUT,
    as_json: options.Json = False,
    stop_at_first: options.StopAtFirst = False,
) -> None:
    """Test the bundled server, proxy, cluster and lock service, in under a minute.

    Example: redquake run --seed 1
    """
    check_folder(out)
    seed = options.seed_or_random(seed)
    chaos = partial(run_scenarios, seed=seed, runs=runs, jobs=jobs, stop_at_first=stop_at_first)
    outcomes: list[Outcome[Result]] = []
    try:
        from redquake_conformance.conform import Plan

        plan = Plan(seed, seconds, runs, stop_at_first=stop_at_first)
        parts: list[Callable[[], Sequence[Outcome[Result]]]] = [
            *(partial(_conformance, system, plan) for system in SYSTEMS),
            partial(chaos, BREAKING, seconds=_PATIENCE_WITH_BREAKING * seconds),
            partial(chaos, HOLDING, seconds=seconds),
        ]
        for part in parts:
            outcomes += part()
            last = outcomes[-1].result
            if _was_interrupted(last):
                raise KeyboardInterrupt
            if stop_at_first and last.exit_code == EXIT_FINDING:
                break
    except KeyboardInterrupt:  # the results so far are worth having
        done = {outcome.result.name for outcome in outcomes}
        unjudged = [
            *map(_not_compared, SYSTEMS),
            *(not_run(n, seed) for n in BREAKING + HOLDING),
        ]
        outcomes += [each for each in unjudged if each.result.name not in done]
    publish(outcomes, out, as_json)


def _conformance(system: str, plan: "Plan") -> list[Outcome[ConformanceResult]]:
    from redquake_conformance.conform import conform
    from redquake_conformance.setup.opening import TargetSpec
    from redquake_conformance.target.bundled import serve_command

    name = f"bundled {system}"
    spec = (
        TargetSpec(bundled=True) if system == "server" else TargetSpec(start=serve_command(system))
    )
    with progress_bar(name) as progress:
        outcome = conform(spec, plan, progress)
    outcome.result.name = name
    return [outcome]


def _not_compared(system: str) -> Outcome[Result]:
    name = f"bundled {system}"
    return Outcome(
        ConformanceResult(name=name, verdict="unknown", operations=0, reason=NOT_FINISHED)
    )


def _was_interrupted(result: Result) -> bool:
    from redquake_conformance.conform import INTERRUPTED

    return result.interrupted if isinstance(result, ChaosResult) else result.reason == INTERRUPTED
