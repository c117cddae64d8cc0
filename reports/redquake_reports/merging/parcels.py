"""Outcomes that several processes of one run send to the one that writes their report."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import get_args

import msgspec
from msgspec.structs import replace

from redquake_core.conformance import CommandTally, ConformanceFinding, ConformanceResult, Severity
from redquake_core.results import Result
from redquake_core.verdict import Outcome
from redquake_reports.folder import write_folder
from redquake_reports.matrix import STANDINGS
from redquake_reports.redacting import fit_to_show

_WORST_VERDICT_FIRST = ("invalid", "unknown", "valid")


class _Parcel(msgspec.Struct):
    result: Result
    files: dict[str, bytes]


def pack(outcome: Outcome[Result]) -> str:
    """Plain text with no password, which pytest-xdist can carry in a test's report."""
    return msgspec.json.encode(_Parcel(fit_to_show(outcome.result), outcome.files)).decode()


def write_parcels(parcels: Iterable[str], folder: Path) -> list[Result]:
    """Write one report, in the order given. One target's conformance results become one."""
    alike: dict[object, list[_Parcel]] = {}
    for position, text in enumerate(parcels):
        parcel = msgspec.json.decode(text, type=_Parcel)
        can_join = isinstance(parcel.result, ConformanceResult) and parcel.result.error is None
        alike.setdefault(parcel.result.name if can_join else position, []).append(parcel)
    return write_folder([_outcome_of(each) for each in alike.values()], folder)


def _outcome_of(parcels: Sequence[_Parcel]) -> Outcome[Result]:
    files = {path: content for parcel in parcels for path, content in parcel.files.items()}
    parts = [each.result for each in parcels if isinstance(each.result, ConformanceResult)]
    return Outcome(_joined(parts) if len(parts) > 1 else parcels[0].result, files)


def _bug_of(finding: ConformanceFinding) -> tuple[str, ...]:
    """Two bugs may have one cause."""
    return finding.cause, *finding.keys, *finding.wrong


def _joined(parts: Sequence[ConformanceResult]) -> ConformanceResult:
    def together(field: str) -> list[str]:
        return list(dict.fromkeys(text for part in parts for text in getattr(part, field)))

    findings = {_bug_of(each): each for part in parts for each in part.findings}
    tallies: dict[str, list[CommandTally]] = {}
    for tally in (tally for part in parts for tally in part.commands):
        tallies.setdefault(tally.name, []).append(tally)
    sent = {name for name, each in tallies.items() if any(tally.sent for tally in each)}
    return replace(
        min(parts, key=lambda p: (p.nothing_to_test, _WORST_VERDICT_FIRST.index(p.verdict))),
        operations=sum(part.operations for part in parts),
        seconds=sum(part.seconds for part in parts),
        slot_moves=sum(part.slot_moves for part in parts),
        concurrent_operations=sum(part.concurrent_operations for part in parts),
        redirects=dict(sum((Counter(part.redirects) for part in parts), Counter[str]())),
        systematic_cases=sum(part.systematic_cases for part in parts),
        systematic_cases_compared=sum(part.systematic_cases_compared for part in parts),
        runs=sum(part.runs for part in parts),
        findings=sorted(
            findings.values(), key=lambda each: get_args(Severity).index(each.severity)
        ),
        known=list({_bug_of(each): each for part in parts for each in part.known}.values()),
        commands=list(map(_joined_tally, tallies.values())),
        search_options=[
            "--only",
            ",".join(dict.fromkeys(each[0].group for each in tallies.values())),
        ],
        fixed=together("fixed"),
        unsupported=together("unsupported"),
        denied=together("denied"),
        probed=together("probed"),
        untested=[name for name in together("untested") if name not in sent],
        unreached=[name for name in together("unreached") if name not in sent],
        notes=together("notes"),
        wording=together("wording"),
    )


def _joined_tally(tallies: Sequence[CommandTally]) -> CommandTally:
    return replace(
        min(tallies, key=lambda tally: list(STANDINGS).index(tally.status)),
        sent=sum(tally.sent for tally in tallies),
        succeeded=sum(tally.succeeded for tally in tallies),
    )
