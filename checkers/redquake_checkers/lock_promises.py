"""What a lock may promise beyond one holder at a time. The history is as for `locks`.

Each check excuses whatever else could explain what it sees, so no finding is a guess.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from redquake_checkers.judgement import Judgement
from redquake_checkers.locks import LockCall, calls_by_lock, holds_of, witness_of
from redquake_core.check import CheckFinding
from redquake_core.history import ELECTED, NEMESIS, Event, spoken_time
from redquake_core.steps import client_name

BRIEF_SHARE_OF_LEASE = 0.1

_OVER_AT_ONCE = frozenset({"drop-reply", "reset", "client-crash", "clock-jump"})
_STOP_A_HOST = frozenset({"pause", "client-crash"})
_MAY_UNDO_A_WRITE = frozenset({"crash", "power-loss", "clock-jump", ELECTED})


@dataclass
class _Fault:
    kind: str
    hosts: Sequence[str]
    start_ns: int
    end_ns: float

    def meets(self, start_ns: float, end_ns: float) -> bool:
        return self.start_ns <= end_ns and self.end_ns >= start_ns

    def stops(self, owner: Hashable) -> bool:
        return (
            self.kind in _STOP_A_HOST
            and isinstance(owner, int)
            and (client_name(owner) in self.hosts)
        )


@dataclass
class RenewedHold:
    """From a grant until its owner starts to release."""

    acquire: LockCall
    grant: Event
    release: Event | None = None

    def covers(self, event: Event) -> bool:
        return self.grant.index < event.index and (
            self.release is None or event.index < self.release.index
        )


def check_stays_held(history: Sequence[Event]) -> Judgement:
    """`lapsed`: another client got the lock from a holder that met only brief, lone faults."""
    faults = _faults_in(history)
    tested = False
    for calls in calls_by_lock(history):
        answered = [call for call in _acquires(calls) if call.outcome == "ok" or call.refused]
        for hold in _renewed_holds(calls):
            for rival in answered:
                if hold.covers(rival.last_event) and _should_last(hold, rival.last_event, faults):
                    if rival.last_event.time < hold.acquire.deadline_ns:
                        continue  # no renewal was due, so this is for `two-holders` to judge
                    if not rival.refused:
                        return Judgement.of([_lapsed(hold, rival)])
                    tested = True
    if not tested:
        return Judgement.unknown("no client asked for the lock while another kept it past a lease")
    return Judgement.of([])


def check_no_means_no(history: Sequence[Event]) -> Judgement:
    """`refused-but-taken`: nothing explains a refusal, but an earlier acquire that said no."""
    faults = _faults_in(history)
    for calls in calls_by_lock(history):
        suspect = None
        for call in _refusals_with_nobody_holding(calls, faults):
            if not _meets_a_fault(call, calls, faults) and suspect and not _overlaps(call, calls):
                if call.invoke.time < suspect.last_event.time + suspect.lease_ns:
                    return Judgement.of([_refused_but_taken(suspect, call)])
            elif any(each.meets(call.invoke.time, call.last_event.time) for each in faults):
                suspect = call
    return Judgement.of([])


def check_yes_means_yes(history: Sequence[Event]) -> Judgement:
    """`stale-yes`: an unpaused client heard of success while another was holding the lock."""
    faults = _faults_in(history)
    for calls in calls_by_lock(history):
        holds = holds_of(calls)
        for call in calls:
            heard = call.last_event
            is_late = heard.type == "ok" and heard.f != "release" and heard.time >= call.deadline_ns
            during = (each for each in faults if each.meets(call.invoke.time, heard.time))
            if not is_late or any(each.stops(call.owner) for each in during):
                continue
            for hold in holds:
                if hold.owner != call.owner and hold.start < (heard.time, heard.index) < hold.end:
                    return Judgement.of([_stale_yes(call, hold.calls[0])])
    return Judgement.of([])


def self_renewed_holds(history: Sequence[Event]) -> list[RenewedHold]:
    return [hold for calls in calls_by_lock(history) for hold in _renewed_holds(calls)]


def _faults_in(history: Sequence[Event]) -> list[_Fault]:
    """An election counts as one. Of two like faults, the first to begin is taken to end first."""
    faults: list[_Fault] = []
    for event in history:
        if event.process != NEMESIS or not isinstance(event.value, dict):
            continue
        phase, hosts = event.value.get("phase"), event.value.get("hosts", ())
        if phase == "start":
            end_ns = event.time if event.f in _OVER_AT_ONCE else math.inf
            faults.append(_Fault(event.f, hosts, event.time, end_ns))
        elif phase == "end":
            like = (each for each in faults if (each.kind, each.hosts) == (event.f, hosts))
            next(each for each in like if each.end_ns == math.inf).end_ns = event.time
        elif event.f == ELECTED and event.time:
            faults.append(_Fault(ELECTED, (), event.time, event.time))
    return faults


def _acquires(calls: list[LockCall]) -> list[LockCall]:
    return [call for call in calls if call.invoke.f == "acquire"]


def _renewed_holds(calls: list[LockCall]) -> list[RenewedHold]:
    holds: list[RenewedHold] = []
    current: dict[Hashable, RenewedHold] = {}
    for call in calls:
        if call.invoke.f == "acquire" and call.outcome == "ok":
            current[call.owner] = RenewedHold(call, call.last_event)
            holds.append(current[call.owner])
        elif call.invoke.f == "release" and call.owner in current:
            current.pop(call.owner).release = call.invoke
    return holds


def _should_last(hold: RenewedHold, until: Event, faults: list[_Fault]) -> bool:
    """Each fault is brief, and a lease from the next. One just before may have left its mark."""
    acquire, lease_ns = hold.acquire, hold.acquire.lease_ns
    quiet_from_ns = -math.inf
    for fault in faults:
        if not fault.meets(acquire.invoke.time - lease_ns, until.time):
            continue
        if fault.stops(acquire.owner) or fault.kind in ("clock-jump", ELECTED):
            return False
        is_brief = fault.end_ns - fault.start_ns <= lease_ns * BRIEF_SHARE_OF_LEASE
        if not is_brief or fault.start_ns < quiet_from_ns:
            return False
        quiet_from_ns = fault.end_ns + lease_ns
    return hold.grant.time - acquire.invoke.time <= lease_ns * BRIEF_SHARE_OF_LEASE


def _refusals_with_nobody_holding(
    calls: list[LockCall], faults: list[_Fault]
) -> Iterator[LockCall]:
    """Up to the first moment from which a lock might linger for some other reason."""
    holders: set[Hashable] = set()
    first_grant_ns = math.inf
    undoing = [each for each in faults if each.kind in _MAY_UNDO_A_WRITE]
    for call in calls:
        start_ns, end_ns = call.invoke.time, call.last_event.time
        if call.outcome == "info" or any(first_grant_ns <= e.start_ns <= end_ns for e in undoing):
            return
        if call.invoke.f == "release":
            if _meets_a_fault(call, calls, faults):
                return
            holders.discard(call.owner)
        elif call.invoke.f == "acquire" and call.outcome == "ok":
            if holders or _meets_a_fault(call, calls, faults):  # a share may yet arrive
                return
            holders.add(call.owner)
            first_grant_ns = min(first_grant_ns, start_ns)
        elif call.refused and not holders:
            yield call


def _meets_a_fault(call: LockCall, calls: list[LockCall], faults: list[_Fault]) -> bool:
    """Since its client's last call, as one may have broken a connection that lay idle."""
    earlier = (e for e in calls if e.owner == call.owner and e.invoke.index < call.invoke.index)
    since_ns = max((each.last_event.time for each in earlier), default=call.invoke.time)
    return any(each.meets(since_ns, call.last_event.time) for each in faults)


def _overlaps(call: LockCall, calls: list[LockCall]) -> bool:
    """Even an attempt that fails may keep a share of the lock while it runs."""
    return any(
        other is not call
        and other.invoke.index < call.last_event.index
        and (other.completion is None or other.completion.index > call.invoke.index)
        for other in calls
    )


def _lapsed(hold: RenewedHold, rival: LockCall) -> CheckFinding:
    return _finding(
        "lapsed",
        hold.acquire,
        rival,
        f"Client {rival.owner} got the lock at {spoken_time(rival.last_event.time)}, but client "
        f"{hold.acquire.owner} had held it since {spoken_time(hold.grant.time)}, had not released "
        "it, and was never paused.",
        "No fault lasted over a tenth of the lease, so renewal should have kept the lock.",
    )


def _refused_but_taken(suspect: LockCall, witness: LockCall) -> CheckFinding:
    return _finding(
        "refused-but-taken",
        suspect,
        witness,
        f"Client {witness.owner} was refused at {spoken_time(witness.last_event.time)}, though no "
        "fault struck its request, and no client that had been granted the lock still had it.",
        f"So client {suspect.owner}'s acquire, which said no at "
        f"{spoken_time(suspect.last_event.time)}, had taken the lock, and nobody will release it.",
    )


def _stale_yes(late: LockCall, grant: LockCall) -> CheckFinding:
    return _finding(
        "stale-yes",
        grant,
        late,
        f"Client {late.owner}'s {late.invoke.f} said yes at {spoken_time(late.last_event.time)}, "
        f"but client {grant.owner} had held the lock since {spoken_time(grant.last_event.time)}.",
        "The call took longer than the lease that it asked for, and did not notice.",
    )


def _finding(anomaly: str, cause: LockCall, culprit: LockCall, *sentences: str) -> CheckFinding:
    return CheckFinding(
        anomaly=anomaly,
        sentences=list(sentences),
        operations=witness_of([cause, culprit]),
        culprit=culprit.invoke.index,
    )
