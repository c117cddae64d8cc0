"""One report for the whole run. Results ride on test reports, which pytest-xdist carries home."""

from __future__ import annotations  # an older pytest lacks some of these names

from collections.abc import Generator
from pathlib import Path
from typing import Any, Literal

import pytest

from redquake.plugin.options import setting

_PARCELS = "redquake_parcels"  # not among `user_properties`, which --junitxml would write out
_ENTRANCES = ("redquake.verifying", "redquake.conforming")


class Reporter:
    def __init__(self, config: pytest.Config) -> None:
        self.outgoing: list[str] = []  # parcels from the test that is running
        self._config = config
        self._arrived: list[tuple[tuple[str, int, str], str]] = []  # each after its test's place
        self._closing_words: str | None = None

    @property
    def folder(self) -> Path:
        from redquake.cli.options import DEFAULT_OUT

        return setting(self._config, "out") or self._config.invocation_params.dir / DEFAULT_OUT

    @pytest.hookimpl(hookwrapper=True)  # the newer kind would stop every run of an older pytest
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        report: pytest.TestReport = (yield).get_result()
        if self.outgoing:
            setattr(report, _PARCELS, self.outgoing)
            self.outgoing = []
        if report.failed and call.excinfo and (style := _style_for(call.excinfo)):
            report.longrepr = call.excinfo.getrepr(style=style, chain=style == "short")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        place = report.location[0], report.location[1] or 0, report.nodeid
        self._arrived += [(place, parcel) for parcel in getattr(report, _PARCELS, ())]

    def pytest_sessionfinish(self) -> None:
        if not self._arrived or hasattr(self._config, "workerinput"):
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


def _style_for(failure: pytest.ExceptionInfo[BaseException]) -> Literal["value", "short"] | None:
    """For what comes out of `verify` or `conform`. The usual one shows arguments, such as a URL."""
    modules = [entry.frame.f_globals.get("__name__") for entry in failure.traceback]
    if not any(module in _ENTRANCES for module in modules):
        return None
    from redquake_core.errors import UsageError

    is_a_verdict = failure.errisinstance(AssertionError) and modules[-1] in _ENTRANCES
    return "value" if is_a_verdict or failure.errisinstance(UsageError) else "short"
