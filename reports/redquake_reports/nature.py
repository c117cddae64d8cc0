"""Tells a bug from a limit that Redis documents."""

from enum import Enum

from redquake_core.chaos import ChaosFinding, ChaosResult

_DOCUMENTED = "A documented limit:"


class Nature(Enum):
    """Worst first. Each has a mark, a word and a tone."""

    BUG = "✗", "bug", "failed"
    KNOWN_BUG = "✗", "known bug", "warning"
    DOCUMENTED_LIMIT = "§", "documented limit", "expected"
    NO_VERDICT = "?", "no verdict", "unknown"
    HOLDS = "✓", "holds", "passed"

    def __init__(self, mark: str, word: str, tone: str) -> None:
        self.mark = mark
        self.word = word
        self.tone = tone


def nature_of_finding(result: ChaosResult, finding: ChaosFinding) -> Nature:
    if not result.expects(finding.anomaly):
        return Nature.BUG
    is_documented = (result.why_it_breaks or "").startswith(_DOCUMENTED)
    return Nature.DOCUMENTED_LIMIT if is_documented else Nature.KNOWN_BUG


def nature_of(result: ChaosResult) -> Nature:
    natures = (nature_of_finding(result, finding) for finding in result.findings)
    holds = result.verdict == "valid" and result.error is None
    return min(
        natures, key=list(Nature).index, default=Nature.HOLDS if holds else Nature.NO_VERDICT
    )
