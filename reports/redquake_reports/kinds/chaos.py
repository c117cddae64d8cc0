"""How a chaos result is shown."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from redquake_core.chaos import ChaosResult
from redquake_core.verdict import Outcome
from redquake_reports.parts import Case, Line, counted


def summary(result: ChaosResult) -> str:
    return f"{result.verdict}, {counted(result.operations, 'operation')}"


def lines(result: ChaosResult, folder: Path | None) -> Iterable[Line]:
    return ()


def cases(result: ChaosResult, folder: Path) -> Iterable[Case]:
    return ()


def page_context(outcome: Outcome[ChaosResult]) -> Mapping[str, object]:
    return {}
