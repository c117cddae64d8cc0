"""Two runs of one target: which findings are new, fixed and unchanged.

A finding that the later run lacks is fixed only if that run tried about as hard where it lay.
"""

from collections.abc import Sequence

import msgspec

from redquake_core.chaos import ChaosFinding, ChaosResult
from redquake_core.conformance import ConformanceFinding, ConformanceResult
from redquake_core.results import Result
from redquake_core.steps import Await, Burst, Operation
from redquake_reports.kinds import kind_of
from redquake_reports.origin import identity_of

_SHARE_OF_COMMANDS_SENT = 0.5


class Comparison(msgspec.Struct, kw_only=True):
    """Findings are given by their titles."""

    name: str
    earlier: str
    later: str
    new: list[str] = []
    fixed: list[str] = []
    not_reached: list[str] = []  # gone, but the later run does not show that they are fixed
    unchanged: list[str] = []

    @property
    def title(self) -> str:
        return f"{self.name}, from {self.earlier} to {self.later}"

    @property
    def changes(self) -> dict[str, list[str]]:
        return {
            "new": self.new,
            "fixed": self.fixed,
            **({"not reached": self.not_reached} if self.not_reached else {}),
            "unchanged": self.unchanged,
        }

    @property
    def tally(self) -> str:
        return ", ".join(f"{len(titles):,} {change}" for change, titles in self.changes.items())


def compare_runs(results: Sequence[Result]) -> list[Comparison]:
    """Hold each result against the last earlier run of its target."""
    latest: dict[tuple[str | None, ...], Result] = {}
    comparisons = []
    for result in results:
        earlier = latest.get(identity_of(result))
        if earlier is not None and earlier.run != result.run:
            comparisons.append(_compare(earlier, result))
        if earlier is None or result.error is None:
            latest[identity_of(result)] = result
    return comparisons


def findings_left_open(earlier: Result, later: Sequence[Result]) -> list[str]:
    """The titles of those that no later run either shows again or shows to be fixed."""
    comparisons = [_compare(earlier, each) for each in later]
    return [
        gist.title
        for gist in kind_of(earlier).gists(earlier)
        if all(gist.title in each.not_reached for each in comparisons)
    ]


def _compare(earlier: Result, later: Result) -> Comparison:
    before, after = dict(_gists(earlier)), dict(_gists(later))
    comparison = Comparison(name=later.name, earlier=earlier.run or "", later=later.run or "")
    for identity, title in after.items():
        (comparison.unchanged if identity in before else comparison.new).append(title)
    for position, (identity, title) in enumerate(_gists(earlier)):
        if identity not in after:
            is_fixed = later.error is None and _was_retried(earlier, position, later)
            (comparison.fixed if is_fixed else comparison.not_reached).append(title)
    return comparison


def _gists(result: Result) -> list[tuple[str, str]]:
    """Identities and titles. What a known-differences file accepts is still there."""
    gists = kind_of(result).gists(result)
    known = result.known if isinstance(result, ConformanceResult) else []
    return [
        *((gist.identity, gist.title) for gist in gists),
        *((finding.cause, finding.title) for finding in known),
    ]


def _was_retried(earlier: Result, position: int, later: Result) -> bool:
    if isinstance(earlier, ConformanceResult) and isinstance(later, ConformanceResult):
        return _commands_were_retried([*earlier.findings, *earlier.known][position], earlier, later)
    if isinstance(earlier, ChaosResult) and isinstance(later, ChaosResult):
        return _faults_were_retried(earlier.findings[position], earlier, later)
    return later.verdict == "valid"


def _commands_were_retried(
    finding: ConformanceFinding, earlier: ConformanceResult, later: ConformanceResult
) -> bool:
    if finding.cause in later.fixed:  # its very steps were played
        return True
    if later.verdict == "unknown":
        return False
    before, after = ({tally.name: tally for tally in each.commands} for each in (earlier, later))
    in_steps = {
        " ".join(step.command[:words]).upper() for step in finding.steps for words in (1, 2)
    }
    old_causes = {each.cause for each in (*earlier.findings, *earlier.known)}
    # A new finding on the same command may be this one in another guise, or may hide it.
    newly_wrong = {
        name
        for each in (*later.findings, *later.known)
        if each.cause not in old_causes
        for name in each.commands
    }

    def was_retried(name: str) -> bool:
        if name not in before or name not in after:
            return False
        return (
            after[name].succeeded > 0
            and after[name].sent >= before[name].sent * _SHARE_OF_COMMANDS_SENT
            and set(after[name].unsupported_options) <= set(before[name].unsupported_options)
        )

    needed = {
        *finding.commands,
        *(name for name in in_steps & before.keys() if before[name].succeeded),
    }
    return newly_wrong.isdisjoint(finding.commands) and all(map(was_retried, needed))


def _faults_were_retried(finding: ChaosFinding, earlier: ChaosResult, later: ChaosResult) -> bool:
    faults = {
        step.kind for step in finding.steps if not isinstance(step, Operation | Burst | Await)
    }
    # Of one story, only the same one can speak.
    is_enough = later.stories >= earlier.stories and (
        later.stories > 1 or later.story == finding.story
    )
    return later.verdict == "valid" and is_enough and all(map(later.faults.get, faults))
