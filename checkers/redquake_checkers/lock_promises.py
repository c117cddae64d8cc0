"""What a lock may promise beyond one holder at a time. The history is as for `locks`.

Each check excuses whatever else could explain what it sees, so no finding is a guess.
"""

import math
from bisect import bisect_right
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter

from redquake_checkers.judgement import Judgement
from redquake_checkers.locks import LockCall, calls_by_lock, holds_of, witness_of
from redquake_core.check import CheckFinding
from redquake_core.history import ELECTED, NEMESIS, Event, spoken_time

_BRIEF_SHARE_OF_LEASE = 0.1
_OVER_AT_ONCE = frozenset({"drop-reply", "reset", "client-crash", "clock-jump"})
_STOP_A_HOST = frozenset({"pause", "client-crash"})
_MAY_UNDO_A_WRITE = frozenset({"crash", "power-loss", "clock-jump", ELECTED})
_LAST_INDEX = attrgetter("last_event.index")


@dataclass
class _Fault:
    kind: str
    hosts: Sequence[str]
    start_ns: int
    end_ns: float

    def meets(self, start_ns: float, end_ns: float) -> bool:
        return self.start_ns <= end_ns and self.end_ns >= start_ns

    def stops(self, owner: Hashable) -> bool:
        return self.kind in _STOP_A_HOST and _host_of(owner) in self.hosts

    def concerns(self, owner: Hashable) -> bool:
        """Unless it strikes only other clients."""
        others = [e for e in self.hosts if e.startswith(_host_of("")) and e != _host_of(owner)]
        return not self.hosts or len(others) < len(self.hosts)


def _host_of(owner: Hashable) -> str:
    return f"client-{owner}"


@dataclass
class RenewedHold:
    """From a grant until its owner starts to release."""

    acquire: LockCall
    grant: Event
    release: Event | None = None


def check_stays_held(history: Sequence[Event]) -> Judgement:
    """`lapsed`: another client got the lock from a holder that met only brief, lone faults."""
    faults = _faults_in(history)
    tested = False
    for calls in calls_by_lock(history):
        for hold, rival in _rivals_past_the_lease(calls):
            if _should_last(hold, rival.last_event, faults):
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
        for call, is_disturbed in _refusals_with_nobody_holding(calls, faults):
            if any(each.meets(call.invoke.time, call.last_event.time) for each in faults):
                suspect = call
            elif suspect and not is_disturbed:
                is_in_time = call.invoke.time < suspect.last_event.time + suspect.lease_ns
                if is_in_time and not _overlaps(call, calls):
                    return Judgement.of([_refused_but_taken(suspect, call)])
    return Judgement.of([])


def check_yes_means_yes(history: Sequence[Event]) -> Judgement:
    """`stale-yes`: an unpaused client heard of success when the lock had gone to another."""
    faults = _faults_in(history)
    for calls in calls_by_lock(history):
        holds = holds_of(calls)
        for call in calls:
            heard = call.last_event
            is_late = heard.type == "ok" and heard.f != "release" and heard.time >= call.deadline_ns
            during = (each for each in faults if each.meets(call.invoke.time, heard.time))
            if not is_late or any(each.stops(call.owner) for each in during):
                continue
            # A late acquire may have come after another's hold. An extension cannot have.
            since = call.invoke if heard.f == "extend" else heard
            for hold in holds:
                meets = hold.grant.index < heard.index and hold.end > (since.time, since.index)
                if meets and hold.owner != call.owner:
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


def _rivals_past_the_lease(calls: list[LockCall]) -> Iterator[tuple[RenewedHold, LockCall]]:
    """Acquires that were answered in a hold which by then only renewal could have kept."""
    answered = [e for e in calls if e.invoke.f == "acquire" and (e.outcome == "ok" or e.refused)]
    answered.sort(key=_LAST_INDEX)
    for hold in _renewed_holds(calls):
        first = bisect_right(answered, hold.grant.index, key=_LAST_INDEX)
        last = bisect_right(answered, hold.release.index, key=_LAST_INDEX) if hold.release else None
        for rival in answered[first:last]:
            if rival.last_event.time >= hold.acquire.deadline_ns:
                yield hold, rival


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
        is_near = fault.meets(acquire.invoke.time - lease_ns, until.time)
        if not (is_near and fault.concerns(acquire.owner)):
            continue
        if fault.stops(acquire.owner) or fault.kind in ("clock-jump", ELECTED):
            return False
        is_brief = fault.end_ns - fault.start_ns <= lease_ns * _BRIEF_SHARE_OF_LEASE
        if not is_brief or fault.start_ns < quiet_from_ns:
            return False
        quiet_from_ns = fault.end_ns + lease_ns
    return hold.grant.time - acquire.invoke.time <= lease_ns * _BRIEF_SHARE_OF_LEASE


def _refusals_with_nobody_holding(
    calls: list[LockCall], faults: list[_Fault]
) -> Iterator[tuple[LockCall, bool]]:
    """Each with whether a fault may have broken one of its client's connections, even an idle one.

    Once the lock might linger for some other reason there are none, until a quiet grant shows
    that it did not.
    """
    holders: set[Hashable] = set()
    idle_since_ns: dict[Hashable, int] = {}
    may_linger = False
    first_grant_ns = min((e.invoke.time for e in calls if e.outcome != "fail"), default=math.inf)
    undoing_ns = [each.start_ns for each in faults if each.kind in _MAY_UNDO_A_WRITE]
    for call in calls:
        start_ns, end_ns = idle_since_ns.get(call.owner, call.invoke.time), call.last_event.time
        idle_since_ns[call.owner] = end_ns
        if any(first_grant_ns <= each <= end_ns for each in undoing_ns):
            return
        recent = [each for each in faults if each.meets(start_ns, end_ns)]
        is_disturbed = any(each.concerns(call.owner) for each in recent)
        if call.refused:
            if not (holders or may_linger):
                yield call, is_disturbed
        elif call.outcome == "info" or is_disturbed:
            may_linger = True
        elif call.invoke.f == "release":
            holders.discard(call.owner)
        elif call.invoke.f == "acquire":
            if not recent and not _overlaps(call, calls):
                holders, may_linger = set(), False
            holders.add(call.owner)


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
        f"but client {grant.owner} had got the lock at {spoken_time(grant.last_event.time)}.",
        "The call took longer than the lease that it asked for, and did not notice.",
    )


def _finding(anomaly: str, cause: LockCall, culprit: LockCall, *sentences: str) -> CheckFinding:
    return CheckFinding(
        anomaly=anomaly,
        sentences=list(sentences),
        operations=witness_of([cause, culprit]),
        culprit=culprit.invoke.index,
    )
