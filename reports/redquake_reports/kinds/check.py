"""How a check result is shown."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from redquake_core.check import CheckResult
from redquake_core.verdict import Outcome
from redquake_reports.parts import Case, Line, counted


def summary(result: CheckResult) -> str:
    return f"{result.verdict}, {counted(result.operations, 'operation')}"


def lines(result: CheckResult, folder: Path | None) -> Iterable[Line]:
    return ()


def cases(result: CheckResult, folder: Path) -> Iterable[Case]:
    return ()


def page_context(outcome: Outcome[CheckResult]) -> Mapping[str, object]:
    return {}
