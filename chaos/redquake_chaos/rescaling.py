"""Stories are drawn for a lease of 2 s. This fits one to code that has a lease of its own."""

from msgspec.structs import replace

from redquake_core.chaos import Settings
from redquake_core.steps import MAX_DURATION_MS, Burst, ClockJump, LastingFault, Step

_MAX_STRETCH_OF_GAPS = 30  # or the longest stories would pass the limit of an hour


def rescaled(step: Step, lease_ms: int) -> Step:
    factor = lease_ms / Settings().lease_ms
    stretch = min(factor, _MAX_STRETCH_OF_GAPS)
    step = replace(step, gap_ms=round(step.gap_ms * stretch))
    if isinstance(step, Burst):
        return replace(step, spacing_ms=max(1, round(step.spacing_ms * stretch)))
    if isinstance(step, LastingFault):
        return replace(step, duration_ms=_within_limits(step.duration_ms * factor))
    if isinstance(step, ClockJump):
        sign = 1 if step.by_ms > 0 else -1
        return replace(step, by_ms=sign * _within_limits(abs(step.by_ms) * factor))
    return step


def _within_limits(duration_ms: float) -> int:
    return min(max(1, round(duration_ms)), MAX_DURATION_MS)
