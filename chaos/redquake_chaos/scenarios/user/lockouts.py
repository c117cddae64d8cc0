"""The claim that a limiter lets callers in again, and the requests that put it to the test."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

from redquake_chaos.scenarios.scenario import Claim
from redquake_chaos.scenarios.user.judging import finding_at
from redquake_chaos.scenarios.workloads.quotas import is_for_simulation_only
from redquake_checkers.judgement import Judgement
from redquake_checkers.values import is_number
from redquake_core.errors import UsageError
from redquake_core.history import HEALED, NEMESIS, NS_PER_MS, Event, spoken_time

_REFILLS = 3  # a weighted sliding window remembers for two
_SHORTEST_USUAL_MS = 10_000
_LONGEST_MS = 4 * 3_600_000


def quiet_spells_ms(
    burst: int, rate: float, slack_ms: float, recovers_within_s: float | None
) -> tuple[int, ...]:
    """How long a caller who is refused at the end stays away, each time. The last is the claim."""
    refill_ms = 1000 * burst / rate + slack_ms if rate else math.inf
    if recovers_within_s is None:
        limit_ms = max(_REFILLS * refill_ms, _SHORTEST_USUAL_MS)
    elif recovers_within_s == math.inf or (
        is_number(recovers_within_s) and 0 < recovers_within_s * 1000 <= _LONGEST_MS
    ):
        limit_ms = recovers_within_s * 1000
    else:
        raise UsageError(
            f"recovers_within_s must be above 0 and at most {_LONGEST_MS // 1000}, or math.inf; "
            f"not {recovers_within_s!r}"
        )
    if limit_ms > _LONGEST_MS:
        return ()
    return tuple(math.ceil(each) for each in sorted({min(refill_ms, limit_ms), limit_ms}))


def lets_in_again(spells_ms: Sequence[int]) -> Claim:
    quiet_ns = spells_ms[-1] * NS_PER_MS
    text = f"after {spoken_time(quiet_ns)} with no request, one passes"
    if is_for_simulation_only(spells_ms):
        text += " (tested only in the simulation)"
    return Claim(text, partial(_check, quiet_ns))


def _check(quiet_ns: int, history: Sequence[Event]) -> Judgement:
    healed = (each.index for each in history if each.process == NEMESIS and each.f == HEALED)
    last = [each for each in history[next(healed, len(history)) :] if each.process != NEMESIS]
    for (before, invoke), ending in zip(pairwise(last), last[2:], strict=False):
        is_refused = invoke.type == "invoke" and ending.type == "fail"
        if is_refused and invoke.time - before.time >= quiet_ns:
            sentences = [
                f"No fault was left, and nobody had asked for {spoken_time(quiet_ns)}, yet "
                f"#{invoke.index} was refused.",
                "If the limiter is meant to take longer, give recovers_within_s.",
            ]
            return Judgement.of([finding_at(invoke, ending, "locked-out", *sentences)])
    return Judgement.of([])
