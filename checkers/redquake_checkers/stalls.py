"""Checks a history of leased locks for `stalled`, and for all that `check_locks` does.

A lock has stalled if half a lease passes in which all attempts fail and nobody holds it. Attempts
that meet may rightly all fail, so the last one counts only if it ran alone.
"""

from collections.abc import Iterator, Sequence

from redquake_checkers.judgement import Judgement
from redquake_checkers.locks import LockCall, calls_by_lock, check_locks, holds_of, witness_of
from redquake_core.check import CheckFinding
from redquake_core.history import Event, spoken_time


def check_stalls(history: Sequence[Event]) -> Judgement:
    judgement = check_locks(history)
    stalls = [stall for calls in calls_by_lock(history) for stall in _first_stall(calls)]
    if stalls:
        judgement.verdict, judgement.reason = "invalid", None
        judgement.findings = [*stalls, *judgement.findings]
    return judgement


def _first_stall(calls: list[LockCall]) -> Iterator[CheckFinding]:
    """`calls` are in the order in which they began."""
    hold_ends_ns = {hold.calls[0].invoke.index: hold.end[0] for hold in holds_of(calls)}
    free_since_ns, last_completion = 0, -1
    failures: list[LockCall] = []
    for call, following in zip(calls, [*calls[1:], None], strict=True):
        if call.completion is None:
            return
        alone = call.invoke.index > last_completion and (
            following is None or following.invoke.index > call.completion.index
        )
        last_completion = max(last_completion, call.completion.index)
        if not call.refused:
            in_doubt = call.outcome == "info"
            longest_ns = _longest_lease_ns(calls) if in_doubt else 0
            ends_ns = call.completion.time + longest_ns, hold_ends_ns.get(call.invoke.index, 0)
            free_since_ns = max(free_since_ns, *ends_ns)
            continue
        failures = [each for each in (*failures, call) if each.last_event.time >= free_since_ns]
        since_ns = max(free_since_ns, failures[0].invoke.time) if failures else call.invoke.time
        if alone and call.invoke.time - since_ns >= call.lease_ns / 2:
            yield CheckFinding(
                anomaly="stalled",
                sentences=[
                    f"From {spoken_time(since_ns)} to {spoken_time(call.completion.time)}, which "
                    f"is over half a lease, nobody held the lock and all {len(failures)} attempts "
                    "to take it failed.",
                    f"The last, by client {call.owner}, had no rival.",
                ],
                operations=witness_of([failures[0], call]),
                culprit=call.invoke.index,
            )
            return


def _longest_lease_ns(calls: list[LockCall]) -> int:
    return max((call.lease_ns for call in calls if call.invoke.f != "release"), default=0)
