"""One module for each kind of result, beside the template `templates/KIND.html`."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from redquake_core.results import Result
from redquake_core.verdict import Outcome
from redquake_reports.kinds import chaos, check, conformance, untested
from redquake_reports.parts import Case, Gist, Line


class Kind(Protocol):
    """None of these is asked about a result that has an `error`: the frame shows that itself."""

    def summary(self, result: Any, /) -> str:
        """What came of it, in one line. The frame adds the name, status, `reason` and seed."""

    def lines(self, result: Any, folder: Path | None, /) -> Iterable[Line]:
        """The details for the terminal. `folder` is None when no files are written."""

    def cases(self, result: Any, folder: Path, /) -> Iterable[Case]:
        """The JUnit cases. The frame adds one if none of them tells of a failure or an unknown."""

    def gists(self, result: Any, /) -> Sequence[Gist]:
        """One for each finding."""

    def page_context(self, outcome: Outcome[Any], folder: Path, /) -> Mapping[str, object]:
        """What the template gets, besides `result`, `files`, `folder` and `id`."""


_KINDS: dict[str, Kind] = {
    "conformance": conformance,
    "chaos": chaos,
    "check": check,
    "untested": untested,
}


def kind_name(result: Result) -> str:
    return str(result.__struct_config__.tag)


def kind_of(result: Result) -> Kind:
    return _KINDS[kind_name(result)]


def summary_of(result: Result) -> str:
    if result.error is not None:
        return result.error
    summary = kind_of(result).summary(result)
    return f"{summary}; {result.reason}" if result.reason else summary
