"""Checks a history of leased locks for `two-holders` and `never-freed`.

Operations are `acquire`, `extend` and `release`. Each value is a mapping, with these fields:

    lease_ms     on acquire and extend: the lease asked for
    deadline_ns  on a grant that came after waiting in a queue: when it runs out, in history time
    owner        who acts, if that is not the process (a watchdog, or a client after an `info`)
    lock         which lock, if there are several
    waits        on acquire: true if it was meant to wait for the lock before it is refused

An acquire that found the lock taken is a `fail` with the error `REFUSED`.

A client holds from a successful acquire until it starts to release, or until its lease, counted
from when it asked, runs out. A successful extension moves that end likewise, and nested acquires
are one hold. Where a client cannot know, it is taken to hold less, so no finding is a guess.
"""

from bisect import bisect_left
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import Literal

from redquake_checkers.judgement import Judgement
from redquake_core.check import CheckFinding, WitnessOperation
from redquake_core.history import EFFECT, ELECTED, HEALED, NEMESIS, NS_PER_MS, Event, spoken_time

REFUSED = "held"
SLOW_REFUSAL = (
    "the last acquire took nearly a whole lease to be refused, so the lock may be slow or never "
    "freed; make acquire give up at once, or give a longer lease"
)

_METHOD = "lease intervals"
# Servers count whole milliseconds, and keep a key through its last one.
_EXPIRY_GRAIN_NS = 2 * NS_PER_MS
# Redlock rightly refuses a free lock if asking for it used up the lease, less a margin for drift.
_SHARE_OF_LEASE_TOO_SLOW = 0.9

# A time, then an event's index to order events of one instant. A lease ends before them all.
_Instant = tuple[int, int]


@dataclass(slots=True)
class LockCall:
    invoke: Event
    completion: Event | None = None

    @property
    def owner(self) -> Hashable:
        owner: Hashable = self.invoke.value.get("owner", self.invoke.process)
        return owner

    @property
    def outcome(self) -> Literal["ok", "fail", "info"]:
        event_type = self.last_event.type
        return "info" if event_type == "invoke" else event_type

    @property
    def refused(self) -> bool:
        return self.outcome == "fail" and self.last_event.error == REFUSED

    @property
    def last_event(self) -> Event:
        return self.completion or self.invoke

    @property
    def lease_ns(self) -> int:
        return int(self.invoke.value["lease_ms"] * NS_PER_MS)

    @property
    def deadline_ns(self) -> int:
        given = (self.last_event.value or {}).get("deadline_ns")
        return self.invoke.time + self.lease_ns if given is None else int(given)


@dataclass(slots=True)
class Hold:
    """A stretch of time in which a client may count on having the lock."""

    owner: Hashable
    grant: Event
    deadline_ns: int
    release: Event | None = None  # the invocation that gave it up
    calls: list[LockCall] = field(default_factory=list)  # those that made it, the grant first
    depth: int = 1
    leases_in_doubt_ns: set[int] = field(default_factory=set)

    @property
    def start(self) -> _Instant:
        return _instant(self.grant)

    @property
    def end(self) -> _Instant:
        lease_end = (self.deadline_ns, -1)
        return lease_end if self.release is None else min(lease_end, _instant(self.release))

    @property
    def ran_out(self) -> bool:
        return self.end[1] < 0


def check_locks(history: Sequence[Event]) -> Judgement:
    locks = calls_by_lock(history)
    happenings = (each for each in reversed(history) if each.process == NEMESIS)
    faults = (each for each in happenings if each.f not in (EFFECT, ELECTED))
    last_fault = next(faults, None)
    healed = last_fault if last_fault and last_fault.f == HEALED else None
    findings: list[CheckFinding] = []
    contended = False
    for calls in locks:
        holds = holds_of(calls)
        findings += _two_holders(holds)
        findings += never_freed(calls, healed) if healed else ()
        contended = contended or _contended(calls, holds)
    operations = sum(map(len, locks))
    if findings or contended:
        judgement = judgement_of(findings, chain(*locks))
    else:
        judgement = Judgement.unknown("no client asked for a lock while another held it")
    judgement.operations = operations
    return judgement


def judgement_of(findings: list[CheckFinding], calls: Iterable[LockCall]) -> Judgement:
    """Unless it was meant to wait, a refusal that used up its lease shows nothing of the lock."""
    slow = {
        call.invoke.index
        for call in (calls if findings else ())
        if call.invoke.f == "acquire"
        and not call.invoke.value.get("waits")
        and call.last_event.time - call.invoke.time >= _SHARE_OF_LEASE_TOO_SLOW * call.lease_ns
    }
    sure = [each for each in findings if each.anomaly != "never-freed" or each.culprit not in slow]
    if findings and not sure:
        return Judgement.unknown(SLOW_REFUSAL, _METHOD)
    return Judgement.of(sure, _METHOD)


def holds_in(history: Sequence[Event]) -> list[Hold]:
    return [hold for calls in calls_by_lock(history) for hold in holds_of(calls)]


def _instant(event: Event) -> _Instant:
    return event.time, event.index


def calls_by_lock(history: Iterable[Event]) -> list[list[LockCall]]:
    locks: dict[Hashable, list[LockCall]] = {}
    running: dict[int | str, LockCall] = {}
    for event in history:
        if event.process == NEMESIS or event.f not in ("acquire", "extend", "release"):
            continue
        if event.type == "invoke":
            running[event.process] = call = LockCall(event)
            locks.setdefault(event.value.get("lock"), []).append(call)
        else:
            running.pop(event.process).completion = event
    return list(locks.values())


def holds_of(calls: list[LockCall]) -> list[Hold]:
    """The holds on one lock that are not empty, in the order in which they began."""
    holds: list[Hold] = []
    current: dict[Hashable, Hold] = {}
    for event, call in _in_order_of_effect(calls):
        hold = current.get(call.owner)
        if call.invoke.f == "release":
            if hold is not None:
                hold.depth -= 1
                if not hold.depth:
                    hold.release = event
                    del current[call.owner]
        elif call.outcome == "info":
            if hold is not None:  # it may set a shorter lease, now or later
                hold.deadline_ns = min(hold.deadline_ns, call.deadline_ns)
                hold.leases_in_doubt_ns.add(call.lease_ns)
        elif call.invoke.f == "extend":
            if hold is not None and hold.grant.index < call.invoke.index:
                _renew(hold, call)
        elif hold is not None and event.time < hold.deadline_ns:
            hold.depth += 1
            _renew(hold, call)
        else:
            current[call.owner] = hold = Hold(call.owner, event, call.deadline_ns, calls=[call])
            holds.append(hold)
    return [hold for hold in holds if hold.start < hold.end]


def _in_order_of_effect(calls: list[LockCall]) -> list[tuple[Event, LockCall]]:
    """A success counts once the client hears of it; a release or a doubt, from its start."""
    effects = []
    for call in calls:
        if call.invoke.f == "release" or call.outcome == "info":
            effects.append((call.invoke, call))
        elif call.outcome == "ok":
            effects.append((call.last_event, call))
    return sorted(effects, key=lambda effect: effect[0].index)


def _renew(hold: Hold, call: LockCall) -> None:
    in_doubt = (call.invoke.time + lease_ns for lease_ns in hold.leases_in_doubt_ns)
    hold.deadline_ns = min([call.deadline_ns, *in_doubt])
    hold.calls.append(call)


def _two_holders(holds: list[Hold]) -> Iterator[CheckFinding]:
    """The first overlap. Until there is one, only the hold before can overlap a new one."""
    for first, second in pairwise(holds):
        if second.start < first.end:
            sentences, culprit = _explain_overlap(first, second)
            yield CheckFinding(
                anomaly="two-holders",
                sentences=sentences,
                operations=witness_of(chain(first.calls, second.calls[:1])),
                culprit=culprit.invoke.index,
            )
            return


def _explain_overlap(first: Hold, second: Hold) -> tuple[list[str], LockCall]:
    """With the call that should not have succeeded: the grant, or a later yes to the first."""
    granted_ns = second.grant.time
    got_it = f"Client {second.owner} got the lock at {spoken_time(granted_ns)}"
    covering = next(call for call in first.calls if call.deadline_ns > granted_ns)
    if covering.last_event.index > second.grant.index:
        return [
            f"{got_it}, when client {first.owner}'s lease had run out.",
            f"Yet at {spoken_time(covering.last_event.time)} client {first.owner} was told that it "
            f"still held the lock, until {spoken_time(covering.deadline_ns)}.",
        ], covering
    overlap_ns = min(first.end, second.end)[0] - granted_ns
    return [
        f"{got_it}, but client {first.owner} had held it since {spoken_time(first.grant.time)}, "
        "had not released it, and was within its lease.",
        f"Both could count on holding it for {spoken_time(overlap_ns)}.",
    ], second.calls[0]


def never_freed(calls: list[LockCall], healed: Event) -> Iterator[CheckFinding]:
    """The last acquire was refused, alone, a full lease after anything could have started one."""
    refusals = [call for call in calls if call.invoke.f == "acquire" and call.refused]
    if not refusals:
        return
    probe = refusals[-1]
    if any(_may_explain(call, probe, healed) for call in calls if call is not probe):
        return
    effective = [call for call in calls if call.outcome != "fail"]
    suspects = [call for call in effective if call.invoke.f != "release"]
    quiet_since_ns = max([healed.time, *(call.last_event.time for call in effective)])
    longest_lease_ns = max(call.lease_ns for call in calls if call.invoke.f != "release")
    free_by_ns = max([quiet_since_ns + longest_lease_ns, *(call.deadline_ns for call in suspects)])
    if probe.invoke.time < free_by_ns + _EXPIRY_GRAIN_NS:
        return
    yield CheckFinding(
        anomaly="never-freed",
        sentences=[
            f"From {spoken_time(quiet_since_ns)} on, no fault was left, every command had arrived, "
            "and nobody took or extended the lock.",
            f"So every lease was over by {spoken_time(free_by_ns)}, yet client {probe.owner} asked "
            "after that and was refused.",
        ],
        operations=witness_of([*suspects[-1:], probe]),
        culprit=probe.invoke.index,
    )


def _may_explain(call: LockCall, refusal: LockCall, healed: Event) -> bool:
    if call.completion is None:
        return True
    if call.outcome == "info":  # unless healing delivered it, it may take effect at any time
        return call.completion.index > healed.index
    # Even an attempt that fails may keep a share of the lock while it runs.
    return call.invoke.index < refusal.last_event.index and (
        call.completion.index > refusal.invoke.index
    )


def _contended(calls: list[LockCall], holds: list[Hold]) -> bool:
    """Did the lock answer one client's acquire that overlapped another's hold?"""
    starts = [hold.start for hold in holds]
    for call in calls:
        if call.invoke.f == "acquire" and (call.outcome == "ok" or call.refused):
            position = bisect_left(starts, _instant(call.last_event)) - 1
            while position >= 0 and holds[position].end > _instant(call.invoke):
                if holds[position].owner != call.owner:
                    return True
                position -= 1
    return False


def witness_of(calls: Iterable[LockCall]) -> list[WitnessOperation]:
    return [
        WitnessOperation(
            index=call.invoke.index,
            completion_index=call.completion.index if call.completion else None,
            process=call.invoke.process,
            type=call.outcome,
            f=call.invoke.f,
            value=call.invoke.value,
            text=call.invoke.f,
        )
        for call in calls
    ]
