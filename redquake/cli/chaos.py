import json
import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated

import typer

from redquake.cli import options
from redquake.cli.publish import check_folder, progress_bar, publish
from redquake_core.chaos import ChaosResult
from redquake_core.errors import UsageError
from redquake_core.verdict import EXIT_FINDING, NOT_FINISHED, Outcome
from redquake_worlds.options import WorldOptions

if TYPE_CHECKING:
    from redquake_chaos.execute.setup import Setup
    from redquake_chaos.scenarios.scenario import Scenario
    from redquake_worlds.world import WorldKind

DEFAULT_SECONDS = 30.0

Target = Annotated[
    str | None,
    typer.Option(metavar="URL", help="Run against this server of yours, under a key prefix."),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Search on this Dask cluster's workers.")
]


def chaos(
    context: typer.Context,
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME | FILE]...")] = None,
    every: Annotated[bool, typer.Option("--all", help="Run every scenario.")] = False,
    listing: Annotated[bool, typer.Option("--list", help="List the scenarios.")] = False,
    on: options.On = None,
    server: options.Server = None,
    proxy: options.Proxy = None,
    image: options.Image = None,
    target: Target = None,
    toxiproxy: options.Toxiproxy = None,
    compose: options.Compose = None,
    entry: options.Entry = None,
    without: options.Without = None,
    seconds: options.Seconds = DEFAULT_SECONDS,
    runs: options.Runs = None,
    seed: options.Seed = None,
    jobs: options.Jobs = None,
    scheduler: Scheduler = None,
    out: options.Out = options.DEFAULT_OUT,
    as_json: options.Json = False,
    stop_at_first: options.StopAtFirst = False,
) -> None:
    """Search scenarios for the shortest story of faults that breaks their claim.

    A scenario that is known to break is as expected (exit 0) when it does, and a finding (exit 1)
    when it does not.

    Each scenario in FILE.py or FILE.toml is searched; FILE::NAME picks one. With programs as
    clients, a search takes two minutes by default; with workers, at least 50 stories.

    Example: redquake chaos lock-plain-delete lock-token --seconds 10
    """
    from redquake_chaos.scenarios.catalogue import CATALOGUE, scenarios_named
    from redquake_worlds.registry import open_world

    stack = options.stack_options(compose, entry, without)
    where = WorldOptions(
        "sim" if on is None else on, server, proxy, image, target, toxiproxy, *stack
    )
    if every and names:
        raise UsageError("give either the names of scenarios or --all, not both")
    with redirect_stdout(sys.stderr):  # a user's code may print
        chosen = [scenario for name in names or () for scenario in scenarios_named(name)]
    for scenario in chosen if on is None and not listing else ():
        where = scenario.usual_world(where)
    if listing:
        _print_list(chosen or list(CATALOGUE), as_json)
        return
    if not (chosen or every):
        raise UsageError("name a scenario, or give --all; --list shows them")
    check_folder(out)
    source = context.get_parameter_source("seconds")
    world = open_world(where)
    if scheduler and world.real_time:
        raise UsageError(f"--scheduler is for the simulation, and not for the {world.name} world")
    outcomes = run_scenarios(
        _runnable(chosen or list(CATALOGUE), world, may_skip=every),
        seed=options.seed_or_random(seed),
        seconds=seconds,
        runs=runs,
        is_usual=runs is None and source is not None and source.name == "DEFAULT",
        jobs=jobs,
        scheduler=scheduler,
        world=world,
        stop_at_first=stop_at_first,
    )
    publish(outcomes, out, as_json)


def run_scenarios(
    names: list[str],
    *,
    seed: int,
    seconds: float,
    runs: int | None = None,
    is_usual: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    world: "WorldKind | None" = None,
    stop_at_first: bool = False,
) -> list[Outcome[ChaosResult]]:
    """Search each scenario with this budget, under a progress bar.

    Ctrl-C does not raise: the results that it cut short or kept from starting say `interrupted`.
    """
    from redquake_chaos.execute.process_pool import ProcessPool

    outcomes: list[Outcome[ChaosResult]] = []
    try:
        with ProcessPool(jobs, scheduler) as pool:
            from redquake_chaos.scenarios.user.trust import remember
            from redquake_chaos.search import search

            for name in names:
                setup = _setup(name, world)
                try:
                    with progress_bar(name) as progress, redirect_stdout(sys.stderr):
                        outcome = search(
                            setup,
                            pool,
                            seed=seed,
                            seconds=seconds,
                            runs=runs,
                            is_usual=is_usual,
                            progress=progress,
                        )
                except UsageError as error:  # of this scenario's code, so the others can go on
                    outcomes.append(not_run(name, seed, world, error=f"{name}: {error}"))
                    continue
                outcomes.append(outcome)
                remember(name)
                result = outcome.result
                is_enough = stop_at_first and result.exit_code == EXIT_FINDING
                if pool.interrupted or result.error is not None or is_enough:
                    break
        if not pool.interrupted:
            return outcomes
    except KeyboardInterrupt:  # a signal that the search does not catch, or a second one
        pass
    if len(outcomes) == len(names) > 0:  # it came at the very end, and must still stop `run`
        outcomes[-1].result.interrupted = True
    return [*outcomes, *(not_run(name, seed, world) for name in names[len(outcomes) :])]


def not_run(
    name: str, seed: int, world: "WorldKind | None" = None, error: str | None = None
) -> Outcome[ChaosResult]:
    """Because of this error, or else because the run was interrupted."""
    from redquake_chaos.explore.tally import Tally
    from redquake_chaos.results.result import new_result

    result = new_result(_setup(name, world), Tally(), [], error or NOT_FINISHED)
    result.seed, result.error, result.interrupted = seed, error, error is None
    return Outcome(result)


def _setup(name: str, world: "WorldKind | None") -> "Setup":
    from redquake_chaos.execute.setup import Setup
    from redquake_chaos.scenarios.catalogue import scenarios_named
    from redquake_worlds.sim.world import SIM

    [scenario] = scenarios_named(name)
    return Setup(scenario, world or SIM)


def _runnable(scenarios: list["Scenario"], world: "WorldKind", *, may_skip: bool) -> list[str]:
    """One that the world cannot test is an error before anything runs, unless it came by --all."""
    from redquake_chaos.execute.setup import Setup
    from redquake_chaos.results.idle_options import refuse_options_idle_in_all

    playable = []
    for scenario in scenarios:
        if (obstacle := Setup(scenario, world).obstacle) is None:
            playable.append(scenario)
        elif may_skip:
            print(f"redquake: skipped: {obstacle}", file=sys.stderr)
        else:
            raise UsageError(obstacle)
    refuse_options_idle_in_all(world.options, [scenario.system for scenario in playable])
    return [scenario.name for scenario in playable]


def _print_list(scenarios: list["Scenario"], as_json: bool) -> None:
    rows = [
        {
            "name": scenario.name,
            "expect": "breaks" if scenario.breaks else "holds",
            "anomaly": scenario.breaks.anomaly if scenario.breaks else None,
            "system": scenario.system.description,
            "workload": scenario.workload.description,
            "faults": scenario.faults,
        }
        for scenario in scenarios
    ]
    if as_json:
        print(json.dumps({"format": 1, "scenarios": rows}, indent=1))
        return
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    width = max(len(scenario.name) for scenario in scenarios)
    for scenario in scenarios:
        expect = f"breaks: {scenario.breaks.anomaly}" if scenario.breaks else "holds"
        faults = ", ".join(scenario.faults) or "no faults"
        what = f"{scenario.workload.description}; on {scenario.system.description}"
        print(f"{scenario.name:{width}}  {expect:24} {what} [{faults}]")
