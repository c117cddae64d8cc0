"""What `verify` and `conform` share: their options, and how a result becomes an assertion."""

import io
import math
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, cast

from redquake.cli.options import DEFAULT_OUT, MAX_SEED, seed_or_random
from redquake_chaos.execute.process_pool import ProcessPool
from redquake_chaos.execute.setup import Setup
from redquake_chaos.scenarios.scenario import Scenario
from redquake_chaos.search import search
from redquake_conformance.conform import Plan, conform
from redquake_conformance.setup.opening import TargetSpec
from redquake_core.chaos import ChaosResult
from redquake_core.conformance import ConformanceResult
from redquake_core.errors import UsageError
from redquake_core.text import counted
from redquake_core.verdict import EXIT_EXPECTED, Outcome
from redquake_reports.folder import check_folder, set_aside, write_folder
from redquake_reports.redacting import fit_to_show
from redquake_reports.terminal import print_summary
from redquake_worlds.options import WorldOptions
from redquake_worlds.registry import open_world

R = TypeVar("R", ChaosResult, ConformanceResult)

_LEAST_STORIES = 100


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    seconds: float
    is_usual: bool = False  # nobody chose the time, so it may stretch on a slow machine
    runs: int | None = None  # a count, in place of the time
    seed: int = field(default_factory=lambda: seed_or_random(None))
    out: Path | None = None  # without it, only a failure is written, to `DEFAULT_OUT`
    world: WorldOptions | None = None  # if the test names one

    def __post_init__(self) -> None:
        if not (isinstance(self.seconds, int | float) and 0 < self.seconds < math.inf):
            raise UsageError(f"seconds must be a number above 0, not {self.seconds!r}")
        if self.runs is not None and not (isinstance(self.runs, int) and self.runs > 0):
            raise UsageError(f"runs must be a whole number above 0, not {self.runs!r}")
        if not (isinstance(self.seed, int) and 0 <= self.seed <= MAX_SEED):
            raise UsageError(f"seed must be a whole number from 0 to {MAX_SEED}, not {self.seed!r}")
        if self.out is not None:
            check_folder(self.out)


class Harness:
    """With no test runner. One that has more to offer puts a subclass in place: see `runners`."""

    def options(self, usual_seconds: float, **given: Any) -> SearchOptions:
        """From those of the test, in which None is one that it did not give."""
        given = {name: value for name, value in given.items() if value is not None}
        if "out" in given:
            set_aside(given["out"])
        is_usual = given.keys().isdisjoint({"seconds", "runs"})
        return SearchOptions(**{"seconds": usual_seconds, **given}, is_usual=is_usual)

    def examine(self, scenario: Scenario, options: SearchOptions) -> Outcome[ChaosResult]:
        world = scenario.usual_world(options.world or WorldOptions())
        return self.search(Setup(scenario, open_world(world)), options)

    def search(self, setup: Setup, options: SearchOptions) -> Outcome[ChaosResult]:
        has_floor = options.is_usual and not (setup.world.real_time or setup.scenario.workers)
        with ProcessPool(jobs=1) as pool:
            outcome = search(
                setup,
                pool,
                seed=options.seed,
                seconds=options.seconds,
                runs=options.runs,
                least_runs=_LEAST_STORIES if has_floor else 0,
                is_usual=options.is_usual,
            )
        if outcome.result.interrupted:
            raise KeyboardInterrupt
        result = outcome.result
        if has_floor and result.verdict == "valid" and result.stories < _LEAST_STORIES:
            stories = counted(result.stories, "story", "stories")
            warnings.warn(f"{result.name} passed in only {stories}", stacklevel=1)
        return outcome

    def compare(self, spec: TargetSpec, plan: Plan) -> Outcome[ConformanceResult]:
        return conform(spec, plan)

    def keep(self, outcome: Outcome[R], options: SearchOptions) -> tuple[R, Path | None]:
        """Give the result as it was written, and the folder in which its files are."""
        if options.out is None and not outcome.result.findings:
            return outcome.result, None
        folder = options.out or DEFAULT_OUT
        [written] = write_folder([outcome], folder)
        return cast(R, written), folder

    def conclude(self, outcome: Outcome[R], options: SearchOptions) -> tuple[R, str | None]:
        """Keep it. Give its result, and what a test must fail with unless all is as expected."""
        result, folder = cast(R, fit_to_show(outcome.result)), None
        try:
            result, folder = self.keep(Outcome(result, outcome.files), options)
        except UsageError as error:  # the story is still worth telling
            result.notes.append(f"No report was written: {error}")
        if result.error is not None:
            raise UsageError(f"{result.name}: {result.error}")
        if result.exit_code == EXIT_EXPECTED:
            return result, None
        print_summary([result], folder, told := io.StringIO())
        return result, told.getvalue().rstrip()
