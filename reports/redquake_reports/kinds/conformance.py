"""How a conformance result is shown."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

from redquake_core.conformance import ConformanceFinding, ConformanceResult
from redquake_core.text import counted
from redquake_core.verdict import Outcome
from redquake_reports.copies.offers import conformance_offers, replay_options
from redquake_reports.drawings.replies import compared
from redquake_reports.findings import SEVERITIES
from redquake_reports.parts import Case, Gist, Line
from redquake_reports.shell import replay_command

_TERMINAL_WIDTH = 98
_LONGEST_LINE = 300
_MOST_LINES = 30
_MOST_NAMES = 60


def summary(result: ConformanceResult) -> str:
    found = counted(len(result.findings), "finding") if result.findings else "no finding"
    known = f" besides {len(result.known)} known" if result.known else ""
    kinds = sum(command.sent > 0 for command in result.commands)
    breadth = f" of {counted(kinds, 'kind')}" if kinds else ""
    return f"{found}{known} in {counted(result.operations, 'command')}{breadth}"


def lines(result: ConformanceResult, folder: Path | None) -> Iterable[Line]:
    for number, finding in enumerate(result.findings, 1):
        yield Line("")
        yield Line(f"{number}. {finding.title} [{SEVERITIES[finding.severity]}]", "strong")
        yield from (Line(f"  {text}") for text in _abridged(finding.script))
        yield from (Line(f"  {text}", "faint") for text in _aftermath(result, finding, folder))
    if result.findings:
        yield Line("")
    yield from (
        Line(f"Fixed, and still listed as known: {cause}", "strong") for cause in result.fixed
    )
    never = [command.name for command in result.commands if command.status == "never succeeded"]
    notes = [
        *filter(None, [expectation(result)]),
        *(
            f"A known bug of this server: {each.server_bug}"
            for each in result.known
            if each.server_bug
        ),
        *([f"Unsupported: {', '.join(_unsupported(result))}."] if result.unsupported else []),
        *(f"{heading}: {_some(names)}." for heading, names in gaps(result).items()),
        *([f"Sent, but never succeeded: {', '.join(never)}."] if never else []),
        *result.notes,
    ]
    if result.wording:
        notes.append(
            f"Worded differently, as the report lists: {counted(len(result.wording), 'error')}."
        )
    for note in notes:
        wrapped = textwrap.wrap(
            note, _TERMINAL_WIDTH, subsequent_indent="  ", break_on_hyphens=False
        )
        yield from (Line(text, "faint") for text in wrapped)


def expectation(result: ConformanceResult) -> str:
    """Whose answers were expected. Where no one profile holds, a note of the search says so."""
    if not result.profile:
        return ""
    reported = f"; the target reports {result.server}" if result.server else ""
    return f"Expected the answers of the profile {result.profile}{reported}."


def gaps(result: ConformanceResult) -> dict[str, list[str]]:
    """What the target has and was not compared, by why not."""
    explained = {*result.denied, *result.unreached, *result.unsupported}
    by_heading = {
        "Denied to this user": result.denied,
        "Not tested, though a longer search would send them": result.unreached,
        "Not tested, though the target lists them": [
            name for name in result.untested if name not in explained
        ],
    }
    return {heading: names for heading, names in by_heading.items() if names}


def _some(names: list[str]) -> str:
    """Many subcommands or options of one command are counted."""
    by_command = defaultdict(list)
    for name in names:
        by_command[name.partition(" ")[0]].append(name)
    texts = [
        ", ".join(its) if len(its) <= 2 else f"{command} ({len(its)} forms)"
        for command, its in by_command.items()
    ]
    rest = sum(map(len, list(by_command.values())[_MOST_NAMES:]))
    return ", ".join(texts[:_MOST_NAMES]) + (f" and {rest} more in the report" if rest else "")


def _unsupported(result: ConformanceResult) -> list[str]:
    """A group of which nothing is there takes one word."""
    present = {command.group for command in result.commands if command.status != "unsupported"}
    absent = {c.name: f"all of {c.group}" for c in result.commands if c.group not in present}
    return list(dict.fromkeys(absent.get(name, name) for name in result.unsupported))


def _abridged(script: list[str]) -> Iterator[str]:
    if len(script) > _MOST_LINES:
        yield f"# {len(script) - _MOST_LINES} earlier lines are in the story"
    for text in script[-_MOST_LINES:]:
        if len(text) > _LONGEST_LINE:
            yield f"# the whole of the next line, {len(text):,} characters, is in the story"
        yield text if len(text) <= _LONGEST_LINE else f"{text[:80]}..."


def _aftermath(
    result: ConformanceResult, finding: ConformanceFinding, folder: Path | None
) -> Iterator[str]:
    yield from (f"# {side}" for side in finding.sides("target"))
    if not finding.shrunk:
        yield "# not shrunk; that takes --start, and a crash that comes again after a restart"
    if finding.output:
        yield "# its last output:"
        yield from (f"#   {text}" for text in finding.output)
    if folder is not None:
        yield f"# {_replay_command(result, folder, finding)}"


def _replay_command(result: ConformanceResult, folder: Path, finding: ConformanceFinding) -> str:
    return replay_command(folder, finding.story, *replay_options(result, finding))


def cases(result: ConformanceResult, folder: Path) -> Iterable[Case]:
    for finding in result.findings:
        details = (*finding.script, *_aftermath(result, finding, folder))
        yield Case(finding.title, "failure", finding.title, details)
    for finding in result.known:
        yield Case(finding.title, "skipped", finding.server_bug or "a known difference")
    for command in result.commands:
        if command.status == "passed":
            yield Case(command.name)
        elif command.status not in ("differs", "known"):
            yield Case(command.name, "skipped", command.status)


def gists(result: ConformanceResult) -> list[Gist]:
    return [
        Gist(
            each.cause,
            each.title,
            f"{each.expected_from}: {each.expected}; this target: {each.actual}",
        )
        for each in result.findings
    ]


def page_context(outcome: Outcome[ConformanceResult], folder: Path) -> Mapping[str, object]:
    result = outcome.result
    return {
        "compared": compared,
        "abridged": _abridged,
        "expectation": expectation(result),
        "gaps": gaps(result),
        "offers_for": partial(conformance_offers, result, folder),
        "replay_of": partial(_replay_command, result, folder),
    }
