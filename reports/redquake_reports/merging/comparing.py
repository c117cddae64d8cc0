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
from redquake_reports.merging.pairing import all_findings, pair_findings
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
    pairings = [(each, pair_findings(earlier, each)) for each in later]
    return [
        gist.title
        for position, gist in enumerate(kind_of(earlier).gists(earlier))
        if not any(
            position in pairs or _is_fixed(earlier, position, each, pairs)
            for each, pairs in pairings
        )
    ]


def _compare(earlier: Result, later: Result) -> Comparison:
    pairs = pair_findings(earlier, later)
    comparison = Comparison(name=later.name, earlier=earlier.run or "", later=later.run or "")
    for position, title in enumerate(_titles(later)):
        (comparison.unchanged if position in pairs.values() else comparison.new).append(title)
    for position, title in enumerate(_titles(earlier)):
        if position not in pairs:
            is_fixed = _is_fixed(earlier, position, later, pairs)
            (comparison.fixed if is_fixed else comparison.not_reached).append(title)
    return comparison


def _titles(result: Result) -> list[str]:
    if isinstance(result, ConformanceResult):
        return [finding.title for finding in all_findings(result)]
    return [gist.title for gist in kind_of(result).gists(result)]


def _is_fixed(earlier: Result, position: int, later: Result, pairs: dict[int, int]) -> bool:
    if later.error is not None:
        return False
    if isinstance(earlier, ConformanceResult) and isinstance(later, ConformanceResult):
        return _commands_were_retried(all_findings(earlier)[position], earlier, later, pairs)
    if isinstance(earlier, ChaosResult) and isinstance(later, ChaosResult):
        return _faults_were_retried(earlier.findings[position], earlier, later)
    return later.verdict == "valid"


def _commands_were_retried(
    finding: ConformanceFinding,
    earlier: ConformanceResult,
    later: ConformanceResult,
    pairs: dict[int, int],
) -> bool:
    # `fixed` has a cause for each known story that was run and passed. It does not say which.
    gone = [each.cause for n, each in enumerate(all_findings(earlier)) if n not in pairs]
    newly_fixed = later.fixed.count(finding.cause) - earlier.fixed.count(finding.cause)
    if newly_fixed >= gone.count(finding.cause):
        return True
    if later.verdict == "unknown":
        return False
    before, after = ({tally.name: tally for tally in each.commands} for each in (earlier, later))
    in_steps = {
        " ".join(step.command[:words]).upper() for step in finding.steps for words in (1, 2)
    }
    # A new finding on the same command may be this one in another guise, or may hide it.
    newly_wrong = {
        name
        for position, each in enumerate(all_findings(later))
        if position not in pairs.values()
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
