"""Finds the user's own scenario that a story names, and replays the story on it."""

import runpy
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from importlib.util import find_spec
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING

from redquake.verifying import intercepting
from redquake_chaos.actors.python.errors import summary_of
from redquake_chaos.scenarios.scenario import Scenario
from redquake_chaos.scenarios.user.naming import SCRIPT
from redquake_chaos.scenarios.user.sources import SEPARATOR, scenario_at
from redquake_chaos.scenarios.user.trust import file_to_run
from redquake_core.chaos import ChaosResult, ChaosStory
from redquake_core.errors import UsageError
from redquake_core.verdict import Outcome

if TYPE_CHECKING:
    import pytest

Replay = Callable[[Scenario], Outcome[ChaosResult]]


class _Replayed(SystemExit):
    """Ends the test or the script, which has nothing more to give."""


class _WithoutReport:
    """A pytest plugin. The run that a replay makes must leave the story's report where it is."""

    def pytest_sessionstart(self, session: "pytest.Session") -> None:
        from redquake.plugin.reporting import NAME

        if session.config.pluginmanager.has_plugin(NAME):
            session.config.pluginmanager.unregister(name=NAME)


def replay_own(
    story: ChaosStory, story_path: Path, code: Path | None, replay: Replay
) -> Outcome[ChaosResult]:
    """`code` is the user's word for where the file is, and that it may be run."""
    file, _, label = story.scenario.partition(SEPARATOR)
    path = code or file_to_run(file, story_path)
    if not path.is_file():
        raise UsageError(f"{path}: no such file")
    test = label.rpartition(SEPARATOR)[0]
    with redirect_stdout(sys.stderr):  # the user's code may print
        if not test:
            return replay(scenario_at(f"{path}{SEPARATOR}{label}"))
        return _replay_inside(path, test, label, replay)


def _replay_inside(path: Path, test: str, label: str, replay: Replay) -> Outcome[ChaosResult]:
    """The scenario exists only while its test runs, and may depend on that test's fixtures."""
    endings: list[Outcome[ChaosResult] | UsageError] = []

    def intercept(scenario: Scenario) -> None:
        if scenario.name.partition(SEPARATOR)[2] == label:
            try:
                endings.append(replay(scenario))
            except UsageError as error:
                endings.append(error)
            raise _Replayed

    with intercepting(intercept):
        said = _run_script(path) if test == SCRIPT else _run_test(path, test)
    if not endings:
        raise UsageError(f"running {path} did not verify a scenario {label!r}{said}")
    if isinstance(endings[0], UsageError):
        raise endings[0]
    return endings[0]


def _run_script(path: Path) -> str:
    """Give what went wrong, to end a sentence with."""
    sys.path.insert(0, str(path.resolve().parent))
    sys.argv[1:] = []
    try:
        with suppress(SystemExit):
            runpy.run_path(str(path), run_name=SCRIPT)
    except Exception as error:
        return f": it raised {summary_of(error)}"
    return ""


def _run_test(path: Path, test: str) -> str:
    try:
        import pytest
    except ImportError:
        return ": that needs pytest"
    sys.path.append(str(Path.cwd()))
    node_id = f"{path.resolve()}{SEPARATOR}{test}"
    in_this_process = ["-n", "0"] if find_spec("xdist") else []
    # Our own packages are already imported, and the user may have made warnings errors.
    quietly = ["-W", "ignore::pytest.PytestAssertRewriteWarning"]
    with redirect_stdout(StringIO()):
        pytest.main(
            [node_id, "-p", "no:cacheprovider", *quietly, *in_this_process], [_WithoutReport()]
        )
    return f"; see what `pytest {node_id}` says"
