"""`verify`: a search, as one assertion in a test."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from os import PathLike
from pathlib import Path

from redquake.runners import current_harness
from redquake_chaos.actors.python.imports import IMPORTS, EndOfDefinitions
from redquake_chaos.scenarios.catalogue import scenario_named
from redquake_chaos.scenarios.scenario import Scenario
from redquake_chaos.scenarios.user.naming import fully_named
from redquake_chaos.scenarios.user.sources import OwnScenario, is_loading_a_file
from redquake_chaos.scenarios.user.trust import remember
from redquake_core.chaos import ChaosResult
from redquake_core.errors import UsageError
from redquake_worlds.options import WorldOptions

USUAL_SECONDS = 5

# While there is one of these, it gets each scenario, and nothing is searched.
_interceptors: list[Callable[[Scenario], None]] = []


@contextmanager
def intercepting(interceptor: Callable[[Scenario], None]) -> Iterator[None]:
    _interceptors.append(interceptor)
    try:
        yield
    finally:
        _interceptors.remove(interceptor)


def verify(
    scenario: Scenario | str,
    *,
    seed: int | None = None,
    seconds: float | None = None,
    runs: int | None = None,
    out: str | PathLike[str] | None = None,
    **world: str,
) -> ChaosResult:
    """Search for a story that breaks a scenario's claim, by default for 5 to 60 seconds.

    Workers and programs get longer, as their stories are slow.
    An `AssertionError` tells the story and the command that replays it. A search that tested
    nothing raises one too. A scenario with `breaks=` passes only if it does break so.
    `on`, `server`, `proxy`, `image` and `target` choose the world, as on the command line.
    """
    __tracebackhide__ = True
    if IMPORTS.is_client:
        raise EndOfDefinitions
    scenario = _named(scenario)
    if _interceptors or is_loading_a_file():
        for interceptor in _interceptors[-1:]:
            interceptor(scenario)
        return ChaosResult(name=scenario.name, verdict="unknown", operations=0, reason="skipped")
    harness = current_harness()
    options = harness.options(
        USUAL_SECONDS,
        world=_world_options(world) if world else None,
        seed=seed,
        seconds=seconds,
        runs=runs,
        out=None if out is None else Path(out),
    )
    outcome = harness.examine(scenario, options)
    if outcome.result.findings:
        remember(scenario.name)
    result, complaint = harness.conclude(outcome, options)
    if complaint is not None:
        raise AssertionError(complaint)
    return result


def _named(scenario: object) -> Scenario:
    if isinstance(scenario, str):
        return scenario_named(scenario)
    if not isinstance(scenario, Scenario):
        raise UsageError(f"verify takes a scenario, such as lock_scenario gives, not {scenario!r}")
    return fully_named(scenario) if isinstance(scenario, OwnScenario) else scenario


def _world_options(given: dict[str, str]) -> WorldOptions:
    if unknown := sorted(given.keys() - {each.name for each in fields(WorldOptions)}):
        raise UsageError(f"verify has no option {unknown[0]}=")
    return WorldOptions(**given)
