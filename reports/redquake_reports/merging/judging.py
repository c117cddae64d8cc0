"""Which results decide a report that holds several runs of one target."""

from collections.abc import Sequence

from redquake_core.conformance import ConformanceResult
from redquake_core.results import Result, UntestedResult
from redquake_core.verdict import EXIT_EXPECTED, EXIT_FINDING
from redquake_reports.merging.comparing import findings_left_open
from redquake_reports.origin import identity_of


def overtaken(results: Sequence[Result]) -> list[bool]:
    """For each, whether there is a later run of its target."""
    latest = {identity_of(result): result.run for result in results}
    return [result.run != latest[identity_of(result)] for result in results]


def deciding(results: Sequence[Result]) -> list[Result]:
    """Each target's latest, and an unknown for each earlier one that no later run answers."""
    chosen: list[Result] = []
    for position, (result, is_old) in enumerate(zip(results, overtaken(results), strict=True)):
        if not is_old:
            chosen.append(result)
            continue
        later = [
            each
            for each in results[position:]
            if identity_of(each) == identity_of(result) and each.run != result.run
        ]
        if left_open := _left_open(result, later):
            reason = f"no later run tested this again: {'; '.join(left_open)}"
            chosen.append(UntestedResult(name=result.name, run=result.run, reason=reason))
    return chosen


def _left_open(earlier: Result, later: Sequence[Result]) -> list[str]:
    if earlier.exit_code == EXIT_FINDING:
        return findings_left_open(earlier, later)
    if earlier.exit_code == EXIT_EXPECTED:
        return []
    return [f"the {group} commands" for group in sorted(_groups([earlier]) - _groups(later))]


def _groups(results: Sequence[Result]) -> set[str]:
    searches = (each for each in results if isinstance(each, ConformanceResult))
    return {command.group for search in searches for command in search.commands}
