"""Commands by group, with how each target did on each."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from redquake_core.conformance import CommandStatus, CommandTally, ConformanceResult
from redquake_reports.findings import Listed, listed
from redquake_reports.origin import run_label

_FOLDERS = re.compile(r"(?<!\S)[^\s:]*/(?=\S)")  # of each path in a command, but not of a URL


class Standing(NamedTuple):
    mark: str
    word: str
    tone: str
    meaning: str


STANDINGS: dict[CommandStatus, Standing] = {  # worst first
    "differs": Standing("✗", "differs", "failed", "shows a finding"),
    "known": Standing("≈", "known", "expected", "shows only differences that were known"),
    "never succeeded": Standing(
        "?",
        "never succeeded",
        "quiet",
        "was rightly refused each time, so nothing is wrong, but its success is untested",
    ),
    "passed": Standing("✓", "passed", "passed", "succeeded at least once, and never differed"),
    "unsupported": Standing("⊘", "unsupported", "quiet", "is not in the target"),
    "denied": Standing("⊗", "denied", "quiet", "is forbidden to this user by an ACL"),
    "not sent": Standing("○", "not sent", "quiet", "was not reached in the time, or was left out"),
}


@dataclass(frozen=True)
class Cell:
    standing: Standing
    tally: CommandTally | None  # None if this target's run left the command out
    findings: list[Listed]  # that it shows, with its own first

    @property
    def is_shared(self) -> bool:
        """It shows findings, but none is its own."""
        return bool(self.tally and self.findings and self.findings[0].command != self.tally.name)


@dataclass(frozen=True)
class Matrix:
    targets: list[str]
    groups: dict[str, dict[str, list[Cell]]]  # a cell for each target, by group and command

    def counts(self, column: int) -> dict[Standing, int]:
        """How many commands stand each way on one target."""
        counts = Counter(row[column].standing for row in self._rows)
        return {standing: counts[standing] for standing in STANDINGS.values() if counts[standing]}

    @property
    def standings(self) -> list[Standing]:
        shown = {cell.standing for row in self._rows for cell in row}
        return [standing for standing in STANDINGS.values() if standing in shown]

    @property
    def has_shared(self) -> bool:
        return any(cell.is_shared for row in self._rows for cell in row)

    @property
    def _rows(self) -> list[list[Cell]]:
        return [row for commands in self.groups.values() for row in commands.values()]


def matrix_of(results: Mapping[str, ConformanceResult]) -> Matrix:
    """`results` are by the anchors of their parts of the page."""
    columns = [_cells(anchor, result) for anchor, result in results.items()]
    absent = Cell(STANDINGS["not sent"], None, [])
    groups: defaultdict[str, dict[str, list[Cell]]] = defaultdict(dict)
    for result in results.values():
        for command in result.commands:
            groups[command.group][command.name] = [
                column.get(command.name, absent) for column in columns
            ]
    return Matrix(_labels(list(results.values())), dict(groups))


def _labels(results: Sequence[ConformanceResult]) -> list[str]:
    """For each, the shortest name that no other has. A run comes first, as a phone cuts the end."""
    choices = []
    for result in results:
        short = _FOLDERS.sub("", result.name)
        choices.append(
            [short, f"{result.run}: {short}" if result.run else short, run_label(result)]
        )
    users = Counter(label for labels in choices for label in set(labels))
    return [next((each for each in labels if users[each] == 1), labels[-1]) for labels in choices]


def _cells(anchor: str, result: ConformanceResult) -> dict[str, Cell]:
    shown: defaultdict[str, list[Listed]] = defaultdict(list)
    for each in listed(anchor, result):
        for name in each.finding.commands:
            shown[name].append(each)
    return {
        tally.name: Cell(
            STANDINGS[tally.status],
            tally,
            sorted(shown[tally.name], key=lambda each: each.command != tally.name),
        )
        for tally in result.commands
    }
