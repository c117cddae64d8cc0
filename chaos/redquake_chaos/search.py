"""Searches a scenario for a story that breaks its claim."""

import time
from collections.abc import Collection

from redquake_chaos.execute.dask_cluster import WorkersLost
from redquake_chaos.execute.opening import executor_for
from redquake_chaos.execute.process_pool import ProcessPool
from redquake_chaos.execute.setup import Setup
from redquake_chaos.explore.search import Search
from redquake_chaos.explore.stack_search import StackSearch
from redquake_chaos.explore.tally import Tally
from redquake_chaos.results.key_movement import measure_growth
from redquake_chaos.results.result import add_sample, new_finding, new_result, worth_telling
from redquake_chaos.scenarios.user.judging import CHECK
from redquake_chaos.scenarios.workloads import name_of
from redquake_core.budget import Budget, Progress
from redquake_core.chaos import ChaosResult
from redquake_core.errors import UsageError
from redquake_core.verdict import Outcome
from redquake_worlds.systems.own import OWN_SERVER
from redquake_worlds.world import WorldError

_FEWEST_STORIES = 10  # for a pass in the simulation, where start-up may use up a short time
_LONGEST_FOR_FEWEST_S = 60.0

# For a search whose time nobody chose.
_SECONDS_FOR_SLOW_STORIES = 120.0  # of programs, or of workers in real time
_LEAST_STORIES_OF_WORKERS = 50  # a framework runs about one a second
_LONGEST_FOR_WORKERS_S = 600.0


def search(
    setup: Setup,
    pool: ProcessPool,
    *,
    seed: int,
    seconds: float,
    runs: int | None = None,
    least_runs: int = 0,
    is_usual: bool = False,
    progress: Progress = lambda share_done, note: None,
) -> Outcome[ChaosResult]:
    """Run `runs` stories, or else for `seconds`, and stop early once the claim is broken.

    `is_usual` says that nobody chose the time, so a scenario whose stories are slow gets more.
    """
    if setup.obstacle:
        raise UsageError(setup.obstacle)
    executor = executor_for(setup, pool)
    kind = StackSearch if setup.world.stack else Search
    scenario, needed = setup.scenario, 0
    if is_usual and (scenario.runs_programs or (scenario.workers and setup.world.real_time)):
        budget = Budget(_SECONDS_FOR_SLOW_STORIES)
    elif is_usual and scenario.workers:
        needed = _LEAST_STORIES_OF_WORKERS
        budget = Budget(seconds, None, needed, _LONGEST_FOR_WORKERS_S)
    elif runs is None and not setup.world.real_time:
        needed = _FEWEST_STORIES
        longest_s = max(seconds, _LONGEST_FOR_FEWEST_S)
        budget = Budget(seconds, None, max(least_runs, needed), longest_s)
    else:
        budget = Budget(seconds, runs)
    return _outcome(kind(executor, seed, progress), budget, needed)


def _outcome(search: Search, budget: Budget, stories_needed: int = 0) -> Outcome[ChaosResult]:
    started_s = time.monotonic()
    setup, pool, tally = search.executor.setup, search.executor.pool, search.tally
    scenario, error = setup.scenario, None

    def would_pass(anomalies: Collection[str]) -> bool:
        """A user's code may have come to break in a second way, so a pass takes all the time."""
        return scenario.is_users_code and all(map(scenario.expects, anomalies))

    try:
        search.explore(budget, goes_on=would_pass)
    except (WorkersLost, WorldError) as failure:
        error = None if pool.interrupted else str(failure)
    files: dict[str, bytes] = {}
    failures = worth_telling(scenario, search.failures())
    if tally.seems_misspelt:
        failures = [each for each in failures if each.anomaly != CHECK]
    findings = [new_finding(setup, each, files) for each in failures]
    doubt = None if findings else error or _doubt(setup, tally, pool, stories_needed)
    result = new_result(setup, tally, findings, doubt)
    notes = dict.fromkeys(each.repeats.note for each in failures)
    if findings and tally.unrecorded:
        result.notes.append(f"Check the spelling: {tally.unrecorded}.")
    if findings and scenario.is_users_code and _never_acquired(setup, tally):
        result.notes.append("No acquire ever said yes. Check that yours returns its result.")
    result.notes += [*search.notes, *filter(None, notes)]
    for strategy in search.strategies:
        strategy.add_to(result)
    if tally.busiest and not findings:
        add_sample(result, setup, tally.busiest, files)
    if not (pool.interrupted or error):
        result.evidence.resharding = measure_growth(setup)
    result.seed = search.seed
    result.error = error
    result.interrupted = pool.interrupted
    if pool.interrupted and findings:
        result.notes.append("It was interrupted, so a story may be longer than it need be.")
    result.seconds = round(time.monotonic() - started_s, 3)
    return Outcome(result, files)


def _never_acquired(setup: Setup, tally: Tally) -> bool:
    names = map(name_of, setup.scenario.workload.operations)
    return "acquire" in names and bool(tally.commands) and not tally.succeeded["acquire"]


def _doubt(setup: Setup, tally: Tally, pool: ProcessPool, stories_needed: int) -> str | None:
    """Why finding nothing would not show that the claim holds."""
    if pool.interrupted:
        return "interrupted before it was done"
    if doubt := tally.unrecorded or tally.open_doubt:
        return doubt
    speaks_resp = any(node.program != OWN_SERVER for node in setup.scenario.system.nodes)
    if setup.scenario.runs_programs and speaks_resp and tally.operations and not tally.commands:
        return "the program sent no command to the system under test; it must dial REDIS_URL"
    if not tally.stories_judged:
        return tally.unknown_because or "no story was run"
    for operation in setup.scenario.workload.operations:
        is_optional = operation in setup.scenario.optional_operations
        if not (tally.succeeded[name_of(operation)] or is_optional):
            return f"no {name_of(operation)} ever succeeded"
    if setup.faults and not tally.faults:
        return "no fault struck"
    if missing := [kind for kind in setup.faults if not tally.faults[kind]]:
        return f"no {' or '.join(missing)} ever struck; search for longer, or allow fewer faults"
    if setup.faults and setup.scenario.system.elected_roles and not tally.elections:
        return "no election took place"
    if "reshard" in setup.faults and not tally.keys_moved:
        return "no key moved to another shard while clients were at work"
    if tally.stories < stories_needed:
        other = "a shorter recovers_within_s" if setup.scenario.workers else "more seconds"
        return (
            f"only {tally.stories} of the usual {stories_needed} stories ran in time; "
            f"choose a number of runs, or {other}"
        )
    return None
