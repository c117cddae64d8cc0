"""Which finding of a later run is the same bug as one of an earlier run."""

from collections.abc import Callable, Sequence
from operator import eq
from typing import TypeVar

from redquake_core.conformance import ConformanceFinding, ConformanceResult
from redquake_core.results import Result
from redquake_reports.kinds import kind_of

_Item = TypeVar("_Item")


def all_findings(result: ConformanceResult) -> list[ConformanceFinding]:
    """What a known-differences file accepts is still there."""
    return [*result.findings, *result.known]


def pair_findings(earlier: Result, later: Result) -> dict[int, int]:
    """From positions in the earlier run to positions in the later, one to one."""
    if isinstance(earlier, ConformanceResult) and isinstance(later, ConformanceResult):
        tests = [_has_same_story, _has_same_traits, _may_be_same_bug]
        return _pair(all_findings(earlier), all_findings(later), tests)
    before, after = ([gist.identity for gist in kind_of(r).gists(r)] for r in (earlier, later))
    return _pair(before, after, [eq])


def _pair(
    before: Sequence[_Item], after: Sequence[_Item], tests: Sequence[Callable[[_Item, _Item], bool]]
) -> dict[int, int]:
    """The strictest test comes first, so that a loose match cannot take a close one's partner."""
    pairs: dict[int, int] = {}
    unpaired = dict(enumerate(after))
    for matches in tests:
        for position, old in enumerate(before):
            partner = next((n for n, new in unpaired.items() if matches(old, new)), None)
            if position not in pairs and partner is not None:
                pairs[position] = partner
                del unpaired[partner]
    return pairs


def _has_same_story(old: ConformanceFinding, new: ConformanceFinding) -> bool:
    return old.steps == new.steps and _may_be_same_bug(old, new)


def _has_same_traits(old: ConformanceFinding, new: ConformanceFinding) -> bool:
    return (old.keys, old.wrong) == (new.keys, new.wrong) and _may_be_same_bug(old, new)


def _may_be_same_bug(old: ConformanceFinding, new: ConformanceFinding) -> bool:
    if old.steps == new.steps and old.answer and new.answer and old.answer != new.answer:
        return False
    return (
        old.cause == new.cause and _overlap(old.keys, new.keys) and _overlap(old.wrong, new.wrong)
    )


def _overlap(old: list[str], new: list[str]) -> bool:
    """An empty list, as older results have, matches anything."""
    return not old or not new or not set(old).isdisjoint(new)
