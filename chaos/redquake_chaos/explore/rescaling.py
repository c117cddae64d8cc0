"""Fits a story, which is drawn for any scenario, to one scenario's lease and jobs."""

from msgspec.structs import replace

from redquake_chaos.scenarios.scenario import Scenario
from redquake_core.steps import MAX_DURATION_MS, Burst, ClockJump, LastingFault, Step

_MAX_STRETCH_OF_GAPS = 30  # or the longest stories would pass the limit of an hour
_MAX_LEASES_A_FAULT = 3
_OPERATIONS_A_JOB = 10


def thinned(step: Step, scenario: Scenario) -> Step:
    """A job brings far more work than an operation does, so fewer fill the same time."""
    if scenario.workers is None or not isinstance(step, Burst):
        return step
    count = max(step.count // _OPERATIONS_A_JOB, min(step.count, 3))
    return replace(step, count=count, spacing_ms=step.count * step.spacing_ms // count)


def rescaled(step: Step, drawn_for_ms: int, lease_ms: int | None) -> Step:
    if lease_ms is None:
        return step
    factor = lease_ms / drawn_for_ms
    stretch = min(factor, _MAX_STRETCH_OF_GAPS)
    longest_ms = min(_MAX_LEASES_A_FAULT * lease_ms, MAX_DURATION_MS)

    def scaled(duration_ms: int) -> int:
        return min(max(1, round(duration_ms * factor)), longest_ms)

    step = replace(step, gap_ms=round(step.gap_ms * stretch))
    if isinstance(step, Burst):
        return replace(step, spacing_ms=max(1, round(step.spacing_ms * stretch)))
    if isinstance(step, LastingFault):
        return replace(step, duration_ms=scaled(step.duration_ms))
    if isinstance(step, ClockJump):
        return replace(step, by_ms=scaled(abs(step.by_ms)) * (1 if step.by_ms > 0 else -1))
    return step
