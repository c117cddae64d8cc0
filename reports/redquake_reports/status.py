"""How a result, or a whole run, stands: in a word and a mark, so never by colour alone."""

from collections import Counter
from collections.abc import Sequence
from enum import Enum

from redquake_core.results import Result
from redquake_core.verdict import EXIT_EXPECTED, EXIT_FINDING, EXIT_UNKNOWN, EXIT_USAGE
from redquake_reports.merging.judging import deciding, overtaken


class Status(Enum):
    """Worst first."""

    ERROR = "!", "error", "could not run"
    FAILED = "✗", "failed", "failed"
    UNKNOWN = "?", "unknown", "unknown"
    EXPECTED = "✓", "expected", "broke as expected"
    PASSED = "✓", "passed", "passed"

    def __init__(self, mark: str, word: str, phrase: str) -> None:
        self.mark = mark
        self.word = word
        self.phrase = phrase


def status_of(result: Result) -> Status:
    return {
        EXIT_USAGE: Status.ERROR,
        EXIT_FINDING: Status.FAILED,
        EXIT_UNKNOWN: Status.UNKNOWN,
        EXIT_EXPECTED: Status.EXPECTED if result.verdict == "invalid" else Status.PASSED,
    }[result.exit_code]


def worst_status(results: Sequence[Result]) -> Status:
    return min(map(status_of, deciding(results)), key=list(Status).index, default=Status.UNKNOWN)


def worst_first(results: Sequence[Result]) -> list[int]:
    """Their positions. Those that are overtaken come last."""
    severities = (list(Status).index(status_of(result)) for result in results)
    ranks = list(zip(overtaken(results), severities, strict=True))
    return sorted(range(len(results)), key=ranks.__getitem__)


def headline(results: Sequence[Result]) -> str:
    return {
        Status.ERROR: "Not everything could be tested",
        Status.FAILED: "Something is wrong",
        Status.UNKNOWN: "No verdict",
    }.get(worst_status(results), "All as expected")


def tally(results: Sequence[Result]) -> str:
    """Such as "3 broke as expected, 2 passed"."""
    counts = Counter(map(status_of, deciding(results)))
    parts = [f"{counts[status]} {status.phrase}" for status in Status if counts[status]]
    return ", ".join(parts) or "nothing was tested"
