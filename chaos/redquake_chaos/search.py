"""Searches a scenario for a story that breaks its claim."""

import time
from collections.abc import Iterable
from dataclasses import replace

from redquake_chaos.batches import Tally
from redquake_chaos.census import census_of_growth
from redquake_chaos.crew import Crew
from redquake_chaos.errors import WorkersLost
from redquake_chaos.hunt import Hunt
from redquake_chaos.outcome import Sighting, new_result
from redquake_chaos.real_time.hunt import RealHunt
from redquake_chaos.stage import Stage
from redquake_chaos.workloads import name_of
from redquake_core.budget import Budget, Progress
from redquake_core.chaos import ChaosResult
from redquake_core.errors import UsageError
from redquake_core.verdict import Outcome
from redquake_worlds.world import WorldError


def search(
    stage: Stage,
    crew: Crew,
    *,
    seed: int,
    seconds: float,
    runs: int | None = None,
    least_runs: int = 0,
    progress: Progress = lambda share_done, note: None,
) -> Outcome[ChaosResult]:
    """Play `runs` stories, or else for `seconds`, and stop early once the claim is broken."""
    if stage.obstacle:
        raise UsageError(stage.obstacle)
    with stage.prepared() as prepared:
        return _search(prepared, crew, seed, Budget(seconds, runs, least_runs), progress)


def _search(
    stage: Stage, crew: Crew, seed: int, budget: Budget, progress: Progress
) -> Outcome[ChaosResult]:
    started_s = time.monotonic()
    hunt = (RealHunt if stage.world.real_time else Hunt)(stage, crew, progress)
    error = None
    try:
        hunt.explore(seed, budget)
    except (WorkersLost, WorldError) as failure:
        error = None if crew.interrupted else str(failure)
    files: dict[str, bytes] = {}
    findings = [
        sighting.finding(stage, files) for sighting in _with_unlisted(stage, hunt.sightings())
    ]
    doubt = None if findings else _doubt(stage, hunt.tally, crew)
    result = new_result(stage, hunt.tally, findings, doubt)
    if hunt.sample and not findings:
        hunt.sample.add_to(result, files)
    if not (crew.interrupted or error):
        result.evidence.resharding = census_of_growth(stage)
    result.seed = seed
    result.error = error
    result.interrupted = crew.interrupted
    if crew.interrupted and findings:
        result.notes.append("It was interrupted, so a story may be longer than it need be.")
    result.seconds = round(time.monotonic() - started_s, 3)
    return Outcome(result, files)


def _with_unlisted(stage: Stage, sightings: Iterable[Sighting]) -> list[Sighting]:
    """A shrunk story may break a second way that no drawn story did, and its replay would fail."""
    by_anomaly = {each.anomaly: each for each in sightings}
    if stage.scenario.breaks is not None:
        for each in list(by_anomaly.values()):
            for anomaly in stage.anomalies(stage.judge(each.recording)):
                by_anomaly.setdefault(anomaly, replace(each, anomaly=anomaly))
    return list(by_anomaly.values())


def _doubt(stage: Stage, tally: Tally, crew: Crew) -> str | None:
    """Why finding nothing would not show that the claim holds."""
    if crew.interrupted:
        return "interrupted before it was done"
    if not tally.stories_judged:
        return tally.unknown_because or "no story was played"
    for operation in stage.scenario.workload.operations:
        is_optional = operation in stage.scenario.optional_operations
        if not (tally.succeeded[name_of(operation)] or is_optional):
            return f"no {name_of(operation)} ever succeeded"
    if stage.faults and not tally.faults:
        return "no fault struck"
    if stage.faults and stage.scenario.system.offices and not tally.elections:
        return "no election took place"
    if "reshard" in stage.faults and not tally.keys_moved:
        return "no key moved to another shard while clients were at work"
    return None
