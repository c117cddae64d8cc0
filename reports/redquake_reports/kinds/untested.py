"""How work that was never judged is shown. The frame tells its `reason` or `error`."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from redquake_core.results import UntestedResult
from redquake_core.verdict import Outcome
from redquake_reports.parts import Case, Gist, Line


def summary(result: UntestedResult) -> str:
    return "no verdict"


def lines(result: UntestedResult, folder: Path | None) -> Iterable[Line]:
    return ()


def cases(result: UntestedResult, folder: Path) -> Iterable[Case]:
    return ()


def gists(result: UntestedResult) -> list[Gist]:
    return []


def page_context(outcome: Outcome[UntestedResult], folder: Path) -> Mapping[str, object]:
    return {}
