"""One report for the whole run. Results ride on test reports, which pytest-xdist carries home."""

from __future__ import annotations  # an older pytest lacks some of these names

import re
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import pytest

from redquake.plugin.options import folder_asked_for, setting

NAME = "redquake-reporter"

_PARCELS = "redquake_parcels"  # not among `user_properties`, which --junitxml would write out
_ENTRANCES = ("redquake.verifying", "redquake.conforming")
_SEARCHES = {"verify", "conform"}
_SEARCH_IN_SOURCE = re.compile(
    rb"redquake\.(verify|conform)|from redquake import [^\n]*(verify|conform)"
)

_Place = tuple[str, int, str]  # of a test: its file, line and id


class Reporter:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._outgoing: list[str] = []  # parcels from the test that is running
        self._owes_a_result = False  # the running test has yet to send its result
        self._arrived: list[tuple[_Place, str]] = []
        self._planned: dict[str, _Place] = {}  # tests that name a search, until they end
        self._tests_left = 0
        self._has_begun = False
        self._closing_words: str | None = None

    @property
    def folder(self) -> Path:
        return setting(self._config, "out") or _usual_folder(self._config)

    def expect_result(self) -> None:
        self._begin()
        self._owes_a_result = True

    def send(self, parcel: str) -> None:
        self._outgoing.append(parcel)
        self._owes_a_result = False

    def _begin(self) -> None:
        if not self._has_begun and _can_report():
            self._has_begun = True
            _set_aside(self.folder)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed and not _is_a_dry_run(self._config):
            with suppress(OSError):
                if _SEARCH_IN_SOURCE.search((self._config.rootpath / report.fspath).read_bytes()):
                    self._note_untested((report.fspath, 0, report.nodeid), "it was not collected")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        if _is_a_dry_run(self._config):
            return
        self._tests_left = session.testscollected
        searching = filter(_names_a_search, getattr(session, "items", ()))
        self._planned = {item.nodeid: _place_of(item) for item in searching}
        if self._planned:
            self._begin()

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self._tests_left = self._tests_left or len(ids)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._owes_a_result = item.nodeid in self._planned

    @pytest.hookimpl(hookwrapper=True)  # the newer kind would stop every run of an older pytest
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        report: pytest.TestReport = (yield).get_result()
        style = _style_for(call.excinfo) if report.failed and call.excinfo else None
        if style and call.excinfo:
            report.longrepr = call.excinfo.getrepr(style=style, chain=style == "short")
        if report.failed and self._owes_a_result and call.when != "teardown" and _can_report():
            self.send(_untested(report.nodeid, "the test failed before it had a result"))
        if self._outgoing:
            setattr(report, _PARCELS, self._outgoing)
            self._outgoing = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._arrived += [(_place_of(report), each) for each in getattr(report, _PARCELS, ())]
        if report.when == "teardown":
            self._planned.pop(report.nodeid, None)
            self._tests_left -= 1

    def pytest_sessionfinish(self, exitstatus: int) -> None:
        if hasattr(self._config, "workerinput"):
            return
        if exitstatus in (pytest.ExitCode.USAGE_ERROR, pytest.ExitCode.INTERNAL_ERROR):
            abandon(self._config)
        # A test may search by way of a helper, so any that was not run may have been one.
        is_cut_short = self._tests_left > 0 and (self._arrived or self._has_begun)
        for place in self._planned.values() or ([("", 0, "pytest")] if is_cut_short else []):
            self._note_untested(place, "pytest stopped before it was done")
        if not self._arrived:
            return
        from redquake_core.errors import UsageError
        from redquake_reports.merging.parcels import write_parcels

        self._arrived.sort(key=lambda each: each[0])  # as workers finish in any order
        try:
            write_parcels((parcel for _, parcel in self._arrived), self.folder)
            self._closing_words = f"redquake report: {self.folder / 'index.html'}"
        except UsageError as error:
            self._closing_words = f"redquake wrote no report: {error}"

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._closing_words:
            terminalreporter.write_sep("-", self._closing_words)

    def _note_untested(self, place: _Place, reason: str) -> None:
        if _can_report():
            self._arrived.append((place, _untested(place[2], reason)))


def abandon(config: pytest.Config) -> None:
    """pytest cannot run. If it was given an option of ours, the last report must not stand."""
    is_asked, folder = folder_asked_for(config)
    if is_asked and _can_report():
        _set_aside(folder or _usual_folder(config))


def _can_report() -> bool:
    from redquake.platforms import is_supported

    return is_supported()


def _usual_folder(config: pytest.Config) -> Path:
    from redquake.cli.options import DEFAULT_OUT

    return config.invocation_params.dir / DEFAULT_OUT


def _set_aside(folder: Path) -> None:
    from redquake_core.errors import UsageError
    from redquake_reports.folder import set_aside

    with suppress(UsageError):  # told when the report is to be written
        set_aside(folder)


def _untested(name: str, reason: str) -> str:
    from redquake_core.results import UntestedResult
    from redquake_core.verdict import Outcome
    from redquake_reports.merging.parcels import pack

    return pack(Outcome(UntestedResult(name=name, reason=reason)))


def _is_a_dry_run(config: pytest.Config) -> bool:
    listings = ("collectonly", "setuponly", "showfixtures", "show_fixtures_per_test")
    return any(config.getoption(name, False) for name in listings)


def _place_of(test: pytest.Item | pytest.TestReport) -> _Place:
    return test.location[0], test.location[1] or 0, test.nodeid


def _names_a_search(item: pytest.Item) -> bool:
    """Whether its own code names `verify` or `conform`. Others are known only once they call."""
    function = getattr(item, "function", None)
    names = set(getattr(getattr(function, "__code__", None), "co_names", ()))
    known = getattr(function, "__globals__", {})
    return any(
        "redquake" in names or getattr(known.get(name), "__module__", None) in _ENTRANCES
        for name in names & _SEARCHES
    )


def _style_for(failure: pytest.ExceptionInfo[BaseException]) -> Literal["value", "short"] | None:
    """For what comes out of `verify` or `conform`. The usual one shows arguments, such as a URL."""
    modules = [entry.frame.f_globals.get("__name__") for entry in failure.traceback]
    if not any(module in _ENTRANCES for module in modules):
        return None
    from redquake_core.errors import UsageError

    is_a_verdict = failure.errisinstance(AssertionError) and modules[-1] in _ENTRANCES
    return "value" if is_a_verdict or failure.errisinstance(UsageError) else "short"
