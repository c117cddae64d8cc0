"""Commands by group, with how each target did on each."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from redquake_core.conformance import CommandStatus, CommandTally, ConformanceResult
from redquake_reports.origin import run_label


class Standing(NamedTuple):
    mark: str
    word: str
    tone: str


STANDINGS: dict[CommandStatus, Standing] = {  # worst first
    "differs": Standing("✗", "differs", "failed"),
    "known": Standing("≈", "known", "expected"),
    "never succeeded": Standing("?", "never succeeded", "unknown"),
    "passed": Standing("✓", "passed", "passed"),
    "unsupported": Standing("⊘", "unsupported", "quiet"),
    "denied": Standing("⊗", "denied", "quiet"),
    "not sent": Standing("○", "not sent", "quiet"),
}


@dataclass(frozen=True)
class Cell:
    standing: Standing
    tally: CommandTally | None  # None if this target's run left the command out
    anchor: str | None  # of the first finding that it shows


@dataclass(frozen=True)
class Matrix:
    targets: list[str]
    groups: dict[str, dict[str, list[Cell]]]  # a cell for each target, by group and command

    def counts(self, column: int | None = None) -> dict[Standing, int]:
        """How many commands stand each way on one target, or else on any."""
        rows = (row for commands in self.groups.values() for row in commands.values())
        counts = Counter(
            standing
            for row in rows
            for standing in {cell.standing for cell in (row if column is None else [row[column]])}
        )
        return {standing: counts[standing] for standing in STANDINGS.values() if counts[standing]}


def matrix_of(results: Mapping[str, ConformanceResult]) -> Matrix:
    """`results` are by the anchors of their parts of the page."""
    columns = [_cells(anchor, result) for anchor, result in results.items()]
    absent = Cell(STANDINGS["not sent"], None, None)
    groups: defaultdict[str, dict[str, list[Cell]]] = defaultdict(dict)
    for result in results.values():
        for command in result.commands:
            groups[command.group][command.name] = [
                column.get(command.name, absent) for column in columns
            ]
    names = [result.name for result in results.values()]
    labels = [
        run_label(each) if names.count(each.name) > 1 else each.name for each in results.values()
    ]
    return Matrix(labels, dict(groups))


def _cells(anchor: str, result: ConformanceResult) -> dict[str, Cell]:
    anchors: dict[str, str] = {}
    for number, finding in enumerate([*result.findings, *result.known], 1):
        for name in finding.commands:
            anchors.setdefault(name, f"{anchor}-{number}")
    return {
        tally.name: Cell(STANDINGS[tally.status], tally, anchors.get(tally.name))
        for tally in result.commands
    }
