"""`verify`: a search, as one assertion in a test."""

import io
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, fields
from os import PathLike
from pathlib import Path
from typing import TypeVar

from redquake.cli.options import DEFAULT_OUT, MAX_SEED, seed_or_random
from redquake_chaos.catalogue import scenario_named
from redquake_chaos.crew import Crew
from redquake_chaos.own.naming import fully_named
from redquake_chaos.own.sources import OwnScenario, is_loading_a_file
from redquake_chaos.own.trust import remember
from redquake_chaos.player import Stage
from redquake_chaos.scenario import Scenario
from redquake_chaos.search import search
from redquake_core.chaos import ChaosResult
from redquake_core.errors import UsageError
from redquake_core.verdict import EXIT_EXPECTED, Outcome
from redquake_reports.folder import check_folder, write_folder
from redquake_reports.terminal import print_summary
from redquake_worlds.options import WorldOptions
from redquake_worlds.registry import open_world

T = TypeVar("T")


@dataclass(frozen=True)
class SearchOptions:
    world: WorldOptions = field(default_factory=WorldOptions)
    seed: int | None = None  # a new one each time
    seconds: float = 5
    runs: int | None = None  # a count of stories, in place of the time
    out: Path | None = None  # only a failure is written, to `DEFAULT_OUT`

    def __post_init__(self) -> None:
        if not (isinstance(self.seconds, int | float) and 0 < self.seconds < math.inf):
            raise UsageError(f"seconds must be a number above 0, not {self.seconds!r}")
        if self.runs is not None and not (isinstance(self.runs, int) and self.runs > 0):
            raise UsageError(f"runs must be a whole number above 0, not {self.runs!r}")
        if self.seed is not None and not (
            isinstance(self.seed, int) and 0 <= self.seed <= MAX_SEED
        ):
            raise UsageError(f"seed must be a whole number from 0 to {MAX_SEED}, not {self.seed!r}")


class Harness:
    """What `verify` leaves to a test runner, which may put a subclass in place with `using`."""

    def options(self, given: dict[str, object]) -> SearchOptions:
        """From those that the test gave."""
        return SearchOptions(**given)  # type: ignore[arg-type]

    def examine(self, scenario: Scenario, options: SearchOptions) -> Outcome[ChaosResult]:
        stage = Stage(scenario, open_world(options.world))
        seed = seed_or_random(options.seed)
        with Crew(jobs=1) as crew:
            return search(stage, crew, seed=seed, seconds=options.seconds, runs=options.runs)

    def keep(
        self, outcome: Outcome[ChaosResult], options: SearchOptions
    ) -> tuple[ChaosResult, Path | None]:
        """Give the result as it was written, and the folder in which its files are."""
        if options.out is None and not outcome.result.findings:
            return outcome.result, None
        folder = options.out or DEFAULT_OUT
        [written] = write_folder([outcome], folder)
        assert isinstance(written, ChaosResult)
        return written, folder


_harnesses = [Harness()]
# While there is one of these, it gets each scenario, and nothing is searched.
_interceptors: list[Callable[[Scenario], None]] = []


def using(harness: Harness) -> AbstractContextManager[None]:
    return _pushed(_harnesses, harness)


def intercepting(interceptor: Callable[[Scenario], None]) -> AbstractContextManager[None]:
    return _pushed(_interceptors, interceptor)


def verify(
    scenario: Scenario | str,
    *,
    seed: int | None = None,
    seconds: float | None = None,
    runs: int | None = None,
    out: str | PathLike[str] | None = None,
    **world: str,
) -> ChaosResult:
    """Search for a story that breaks a scenario's claim, for 5 seconds by default.

    An `AssertionError` tells the story and the command that replays it. A search that tested
    nothing raises one too. A scenario with `breaks=` passes only if it does break so.
    `on`, `server`, `proxy`, `image` and `target` choose the world, as on the command line.
    """
    __tracebackhide__ = True
    scenario = _named(scenario)
    if _interceptors or is_loading_a_file():
        for interceptor in _interceptors[-1:]:
            interceptor(scenario)
        return ChaosResult(name=scenario.name, verdict="unknown", operations=0, reason="skipped")
    harness = _harnesses[-1]
    given = {
        "world": _world_options(world) if world else None,
        "seed": seed,
        "seconds": seconds,
        "runs": runs,
        "out": None if out is None else Path(out),
    }
    options = harness.options({name: value for name, value in given.items() if value is not None})
    if options.out is not None:
        check_folder(options.out)
    outcome = harness.examine(scenario, options)
    if outcome.result.interrupted:
        raise KeyboardInterrupt
    if outcome.result.findings:
        remember(scenario.name)
    result, folder = _kept(harness, outcome, options)
    if result.error is not None:
        raise UsageError(f"{result.name}: {result.error}")
    if result.exit_code != EXIT_EXPECTED:
        print_summary([result], folder, told := io.StringIO())
        raise AssertionError(told.getvalue().rstrip())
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


def _kept(
    harness: Harness, outcome: Outcome[ChaosResult], options: SearchOptions
) -> tuple[ChaosResult, Path | None]:
    try:
        return harness.keep(outcome, options)
    except UsageError as error:  # the story is still worth telling
        outcome.result.notes.append(f"No report was written: {error}")
        return outcome.result, None


@contextmanager
def _pushed(stack: list[T], item: T) -> Iterator[None]:
    stack.append(item)
    try:
        yield
    finally:
        stack.remove(item)
