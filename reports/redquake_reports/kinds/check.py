"""How a check result is shown."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from redquake_core.check import CheckFinding, CheckResult, WitnessOperation
from redquake_core.text import counted
from redquake_core.verdict import Outcome
from redquake_reports.drawings.cycle import draw_cycle
from redquake_reports.drawings.witness import OUTCOMES, draw_witness, drawn_operations
from redquake_reports.parts import Case, Gist, Line


def summary(result: CheckResult) -> str:
    level = f" at {result.consistency}" if result.consistency else ""
    anomalies = ", ".join(finding.anomaly for finding in result.findings)
    verdict = f"{result.verdict}{level} ({anomalies})" if anomalies else f"{result.verdict}{level}"
    return f"{verdict}, {counted(result.operations, 'operation')}"


def lines(result: CheckResult, folder: Path | None) -> Iterable[Line]:
    for finding in result.findings:
        yield Line(_title(finding), "strong")
        yield from (Line(f"  {row}", "faint") for row in _table(finding))
        yield from (Line(f"  {sentence}") for sentence in finding.sentences)
    if result.ruled_out:
        yield Line(f"Levels ruled out: {', '.join(result.ruled_out)}")


def cases(result: CheckResult, folder: Path) -> Iterable[Case]:
    for finding in result.findings:
        details = (*_table(finding), *finding.sentences)
        yield Case(finding.anomaly, "failure", _title(finding), details)


def gists(result: CheckResult) -> list[Gist]:
    return [Gist(each.anomaly, _title(each), " ".join(each.sentences)) for each in result.findings]


def page_context(outcome: Outcome[CheckResult], folder: Path) -> Mapping[str, object]:
    return {
        "title": _title,
        "outcomes": OUTCOMES,
        "cycle_of": lambda finding: draw_cycle(finding, _heading),
        "draw_witness": draw_witness,
        "drawn_operations": drawn_operations,
    }


def _heading(operation: WitnessOperation) -> str:
    return f"#{operation.index}, process {operation.process}"


def _title(finding: CheckFinding) -> str:
    key = finding.operations[0].key if finding.operations else None
    return finding.anomaly if key is None else f"{finding.anomaly}, on key {key}"


def _table(finding: CheckFinding) -> Iterator[str]:
    def cells(operation: WitnessOperation) -> tuple[str, str, str]:
        end = "" if operation.completion_index is None else operation.completion_index
        return (
            f"#{operation.index}..{end}",
            f"process {operation.process}",
            OUTCOMES[operation.type],
        )

    rows = [cells(operation) for operation in finding.operations]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for operation, row in zip(finding.operations, rows, strict=True):
        mark = ">" if operation.index == finding.culprit else " "
        yield "  ".join([mark, *map(str.ljust, row, widths), operation.text])
    if more := len(finding.more_operations):
        yield f"   and {counted(more, 'more operation')}, listed in the report and by --json"
