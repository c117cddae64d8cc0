"""How a conformance result is shown."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from redquake_core.conformance import ConformanceResult
from redquake_core.verdict import Outcome
from redquake_reports.parts import Case, Line, counted


def summary(result: ConformanceResult) -> str:
    return f"{result.verdict}, {counted(result.operations, 'command')}"


def lines(result: ConformanceResult, folder: Path | None) -> Iterable[Line]:
    return ()


def cases(result: ConformanceResult, folder: Path) -> Iterable[Case]:
    return ()


def page_context(outcome: Outcome[ConformanceResult]) -> Mapping[str, object]:
    return {}
