"""Searches a scenario for a story that breaks its claim."""

import time
from collections.abc import Iterable
from dataclasses import replace

from redquake_chaos.execute.errors import WorkersLost
from redquake_chaos.execute.process_pool import ProcessPool
from redquake_chaos.execute.setup import Setup
from redquake_chaos.explore.batches import Tally
from redquake_chaos.explore.real_search import RealSearch
from redquake_chaos.explore.search import Search
from redquake_chaos.results.census import census_of_growth
from redquake_chaos.results.result import Failure, new_result
from redquake_chaos.scenarios.workloads import name_of
from redquake_core.budget import Budget, Progress
from redquake_core.chaos import ChaosResult
from redquake_core.errors import UsageError
from redquake_core.verdict import Outcome
from redquake_worlds.world import WorldError


def search(
    setup: Setup,
    pool: ProcessPool,
    *,
    seed: int,
    seconds: float,
    runs: int | None = None,
    least_runs: int = 0,
    progress: Progress = lambda share_done, note: None,
) -> Outcome[ChaosResult]:
    """Play `runs` stories, or else for `seconds`, and stop early once the claim is broken."""
    if setup.obstacle:
        raise UsageError(setup.obstacle)
    with setup.prepared() as prepared:
        return _search(prepared, pool, seed, Budget(seconds, runs, least_runs), progress)


def _search(
    setup: Setup, pool: ProcessPool, seed: int, budget: Budget, progress: Progress
) -> Outcome[ChaosResult]:
    started_s = time.monotonic()
    hunt = (RealSearch if setup.world.real_time else Search)(setup, pool, progress)
    error = None
    try:
        hunt.explore(seed, budget)
    except (WorkersLost, WorldError) as failure:
        error = None if pool.interrupted else str(failure)
    files: dict[str, bytes] = {}
    findings = [failure.finding(setup, files) for failure in _with_unlisted(setup, hunt.failures())]
    doubt = None if findings else _doubt(setup, hunt.tally, pool)
    result = new_result(setup, hunt.tally, findings, doubt)
    if hunt.sample and not findings:
        hunt.sample.add_to(result, files)
    if not (pool.interrupted or error):
        result.evidence.resharding = census_of_growth(setup)
    result.seed = seed
    result.error = error
    result.interrupted = pool.interrupted
    if pool.interrupted and findings:
        result.notes.append("It was interrupted, so a story may be longer than it need be.")
    result.seconds = round(time.monotonic() - started_s, 3)
    return Outcome(result, files)


def _with_unlisted(setup: Setup, failures: Iterable[Failure]) -> list[Failure]:
    """A shrunk story may break a second way that no drawn story did, and its replay would fail."""
    by_anomaly = {each.anomaly: each for each in failures}
    if setup.scenario.breaks is not None:
        for each in list(by_anomaly.values()):
            for anomaly in setup.anomalies(setup.judge(each.recording)):
                by_anomaly.setdefault(anomaly, replace(each, anomaly=anomaly))
    return list(by_anomaly.values())


def _doubt(setup: Setup, tally: Tally, pool: ProcessPool) -> str | None:
    """Why finding nothing would not show that the claim holds."""
    if pool.interrupted:
        return "interrupted before it was done"
    if not tally.stories_judged:
        return tally.unknown_because or "no story was played"
    for operation in setup.scenario.workload.operations:
        is_optional = operation in setup.scenario.optional_operations
        if not (tally.succeeded[name_of(operation)] or is_optional):
            return f"no {name_of(operation)} ever succeeded"
    if setup.faults and not tally.faults:
        return "no fault struck"
    if setup.faults and setup.scenario.system.elected_roles and not tally.elections:
        return "no election took place"
    if "reshard" in setup.faults and not tally.keys_moved:
        return "no key moved to another shard while clients were at work"
    return None
