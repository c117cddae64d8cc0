"""`summary.md`: the report in brief, for a CI job's page."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from redquake_core.chaos import ChaosResult
from redquake_core.conformance import ConformanceResult
from redquake_core.results import Result
from redquake_reports import markdown
from redquake_reports.drawings.chart import clip
from redquake_reports.kinds import kind_of, summary_of
from redquake_reports.matrix import STANDINGS, matrix_of
from redquake_reports.merging.comparing import compare_runs
from redquake_reports.merging.judging import deciding
from redquake_reports.nature import nature_of
from redquake_reports.origin import origin_of, rerun_command, run_label
from redquake_reports.status import (
    Status,
    headline,
    status_of,
    tally,
    worst_first,
    worst_status,
)

_MAX_BYTES = 900_000  # GitHub shows no summary of over 1 MiB
_MAX_ITEMS = 50
_MAX_CHARACTERS = 400


def render_summary(results: Sequence[Result], folder: Path) -> bytes:
    summary = b"<!-- Written by redquake -->\n"
    for paragraph in _paragraphs(results, folder):
        addition = f"\n{paragraph}\n".encode()
        if len(summary) + len(addition) > _MAX_BYTES:
            return summary + b"\nThe rest is in the full report.\n"
        summary += addition
    return summary


def _paragraphs(results: Sequence[Result], folder: Path) -> Iterator[str]:
    yield f"## {worst_status(results).mark} redquake: {headline(results)}"
    page = markdown.text(str(folder / "index.html"))
    yield f"{tally(results).capitalize()}. The full report is {page}."
    latest = deciding(results)
    yield markdown.table(["Status", "Name", "Outcome", "Seed"], map(_row, latest))
    for comparison in compare_runs(results):
        if any(comparison.changes.values()):
            yield f"### {markdown.text(comparison.title)}: {comparison.tally}"
            yield _list(
                [
                    f"**{change}:** {_short(title)}"
                    for change, titles in comparison.changes.items()
                    for title in titles
                ]
            )
    yield from _commands(results)
    for position in worst_first(latest):
        if status_of(result := latest[position]) is Status.FAILED and result.findings:
            yield from _findings(result)


def _row(result: Result) -> list[str]:
    status = status_of(result)
    word = status.phrase
    if isinstance(result, ChaosResult) and result.findings:
        word += f": {nature_of(result).word}"
    seed = "" if result.seed is None else str(result.seed)
    outcome = clip(summary_of(result), _MAX_CHARACTERS)
    return [f"{status.mark} {word}", run_label(result), outcome, seed]


def _commands(results: Sequence[Result]) -> Iterator[str]:
    columns = [each for each in results if isinstance(each, ConformanceResult) and each.commands]
    matrix = matrix_of({str(position): each for position, each in enumerate(columns)})
    if matrix.targets:
        yield "### Commands"
        yield markdown.table(
            ["Target", *(standing.word for standing in STANDINGS.values())],
            (
                [target, *(str(matrix.counts(column).get(each, 0)) for each in STANDINGS.values())]
                for column, target in enumerate(matrix.targets)
            ),
        )


def _findings(result: Result) -> Iterator[str]:
    yield f"### Findings in {markdown.text(run_label(result))}"
    yield markdown.text("; ".join(f"{name}: {value}" for name, value in origin_of(result).items()))
    gists = kind_of(result).gists(result)
    yield _list([f"**{_short(gist.title)}**: {_short(gist.sentence)}" for gist in gists])
    if command := rerun_command(result):
        yield markdown.block([command], "sh")


def _short(text: str) -> str:
    return markdown.text(clip(text, _MAX_CHARACTERS))


def _list(items: list[str]) -> str:
    more = [f"and {len(items) - _MAX_ITEMS:,} more"] if len(items) > _MAX_ITEMS else []
    return "\n".join(f"- {item}" for item in [*items[:_MAX_ITEMS], *more])
