"""Damage to a result that its record's types cannot rule out."""

import shlex
from collections.abc import Iterator
from itertools import pairwise
from urllib.parse import urlsplit

from redquake_core.chaos import EVERY_LANE, ChaosResult, Timeline
from redquake_core.check import CheckFinding, CheckResult
from redquake_core.conformance import ConformanceResult
from redquake_core.results import Result

_MAX_TIME_MS = 1e15


def flaws_of(result: Result) -> Iterator[str]:
    if result.findings and result.verdict != "invalid":
        yield f"there are findings, but the verdict is {result.verdict}"
    if isinstance(result, CheckResult):
        for proof in result.findings:
            yield from _flaws_of_proof(proof)
    elif isinstance(result, ConformanceResult):
        yield from _flaws_of_target(result.replay_options)
        if not all(all(finding.sent) for finding in (*result.findings, *result.known)):
            yield "a command is empty"
    elif isinstance(result, ChaosResult):
        for finding in result.findings:
            yield from _flaws_of_timeline(finding.timeline)
            yield from _flaws_of_proof(finding.witness) if finding.witness else ()


def _flaws_of_proof(proof: CheckFinding) -> Iterator[str]:
    if not {edge.before for edge in proof.cycle} <= {each.index for each in proof.operations}:
        yield "a cycle names an operation that is not there"


def _flaws_of_timeline(timeline: Timeline) -> Iterator[str]:
    named = {span.lane for span in timeline.spans}
    named |= {node for moment in timeline.moments for node in moment.reaches}
    named |= {moment.lane for moment in timeline.moments} - {EVERY_LANE}
    if not named <= set(timeline.lanes):
        yield "a timeline names a lane that is not there"
    ends = [end for span in timeline.spans for end in (span.first, span.last) if end is not None]
    if not all(0 <= end < len(timeline.moments) for end in ends):
        yield "a timeline names a moment that is not there"
    if any(abs(moment.time_ms) > _MAX_TIME_MS for moment in timeline.moments):
        yield "a moment's time is out of range"


def _flaws_of_target(options: list[str]) -> Iterator[str]:
    values = dict(pairwise(options))
    try:
        shlex.split(values.get("--start", ""))
        _ = urlsplit(values.get("--target", "")).port
    except ValueError:
        yield "the target is malformed"
