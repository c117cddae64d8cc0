"""What `verify` and `conform` do differently under pytest."""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, cast

import pytest

from redquake.harness import Harness, R, SearchOptions
from redquake.plugin.options import from_command_line, from_ini, setting
from redquake.plugin.reporting import Reporter
from redquake.plugin.retrying import SavedStories, failing_again, failures_in
from redquake_chaos.execute.setup import Setup
from redquake_chaos.scenarios.scenario import Scenario
from redquake_conformance.conform import Plan
from redquake_conformance.setup.opening import TargetSpec
from redquake_conformance.triage.known import read_known
from redquake_core.chaos import ChaosResult
from redquake_core.conformance import ConformanceResult, ConformanceStory
from redquake_core.verdict import Outcome
from redquake_reports.folder import check_folder, write_files
from redquake_reports.merging.parcels import pack
from redquake_worlds.external.address import parse_address
from redquake_worlds.options import WorldOptions
from redquake_worlds.registry import open_world

_WORLD = [each.name for each in fields(WorldOptions)]


class PytestHarness(Harness):
    def __init__(self, config: pytest.Config, reporter: Reporter) -> None:
        self._config = config
        self._reporter = reporter

    def options(self, usual_seconds: float, **given: Any) -> SearchOptions:
        """The command line outranks the test, which outranks the ini file."""
        self._reporter.expect_result()
        if setting(self._config, "out"):
            check_folder(self._reporter.folder)
        chosen = dict(given, seed=None, seconds=None, runs=None)
        for source in (from_ini(self._config), given, from_command_line(self._config)):
            if source.get("seed") is not None:
                chosen["seed"] = source["seed"]
            if (source.get("seconds"), source.get("runs")) != (None, None):
                chosen.update(seconds=source.get("seconds"), runs=source.get("runs"))
        return super().options(usual_seconds, **chosen)

    def examine(self, scenario: Scenario, options: SearchOptions) -> Outcome[ChaosResult]:
        world = options.world or self._world_of_the_run()
        setup = Setup(scenario, open_world(scenario.usual_world(world)))
        if world.given and options.world is None and setup.obstacle:
            pytest.skip(setup.obstacle)
        saved = self._saved(scenario.name, setup.world.name)
        with self._turn_at(world.target, alone=False):
            outcome = failing_again(setup, saved) or self.search(setup, options)
        if outcome.result.verdict != "unknown":
            saved.replace_with(outcome.files[each.story] for each in failures_in(outcome.result))
        return outcome

    def compare(self, spec: TargetSpec, plan: Plan) -> Outcome[ConformanceResult]:
        is_the_target = spec.url is not None and spec.url == setting(self._config, "target")
        if is_the_target and self._config.getoption("redquake_disposable"):
            spec = replace(spec, disposable=True)
        if is_the_target and spec.replica is None:
            spec = replace(spec, replica=setting(self._config, "replica"))
        if spec.against is None:
            spec = replace(spec, against=setting(self._config, "against"))
        known = None if plan.known else setting(self._config, "known")
        saved = self._saved(*plan.groups)
        plan = replace(
            plan,
            known=read_known(known) if known else plan.known,
            first=[s.steps for s in saved if isinstance(s, ConformanceStory) and not s.check],
        )
        with self._turn_at(spec.url, alone=spec.disposable):
            outcome = super().compare(spec, plan)
        outcome.result.search_options += ["--known", str(known)] if known else []
        if outcome.result.verdict != "unknown":
            saved.replace_with(outcome.files[each.story] for each in outcome.result.findings)
        return outcome

    def keep(self, outcome: Outcome[R], options: SearchOptions) -> tuple[R, Path | None]:
        """A failure's files are written at once, as its message names them."""
        folder = self._reporter.folder
        try:
            if options.out is not None:
                return super().keep(outcome, options)
            if outcome.result.findings:
                outcome = cast(Outcome[R], write_files(outcome, folder))
        finally:
            self._reporter.send(pack(outcome))
        here = self._config.invocation_params.dir
        is_near = folder.is_relative_to(here) and Path.cwd() == here
        return outcome.result, folder.relative_to(here) if is_near else folder

    def _world_of_the_run(self) -> WorldOptions:
        chosen = from_command_line(self._config)
        if not chosen.keys() & {"on", "target", "compose"}:
            chosen = from_ini(self._config) | chosen
        if chosen.keys() & {"on", "compose"}:  # then a target is for conformance alone
            chosen.pop("target", None)
        return WorldOptions(**{name: chosen[name] for name in _WORLD if name in chosen})

    def _saved(self, *subject: str) -> SavedStories:
        test = os.environ.get("PYTEST_CURRENT_TEST", "")
        folder = None
        if cache := getattr(self._config, "cache", None):  # none under -p no:cacheprovider
            with suppress(OSError):
                folder = cache.mkdir("redquake")
        return SavedStories(folder, test, *subject)

    @contextmanager
    def _turn_at(self, url: str | None, *, alone: bool) -> Iterator[None]:
        """A worker of pytest-xdist must not flush a server that another is testing."""
        own_folder = self._config.getoption("basetemp", None)
        if url is None or own_folder is None or not hasattr(self._config, "workerinput"):
            yield
            return
        endpoint = parse_address(url).endpoint
        place = endpoint if isinstance(endpoint, str) else endpoint[1]  # a host has many names
        name = f"redquake-{hashlib.sha256(repr(place).encode()).hexdigest()[:16]}.lock"
        with Path(own_folder).with_name(name).open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
            yield
