"""Checks a history of keys that lie on several shards.

Registers have `write`, `read`, `delete` and `ttl`, each with a `[key value]` pair, and every write
sets an expiry of `LIFETIME_S`. Lists have `txn`, as in list-append. No key is of both kinds.
"""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from msgspec.structs import replace

from redquake_checkers.checking import check
from redquake_checkers.judgement import Judgement
from redquake_core.check import CheckFinding, WitnessOperation
from redquake_core.history import HEALED, Event

LIFETIME_S = 86_400
NO_EXPIRY, NO_KEY = -1, -2  # as TTL answers
WRONG_REPLY = "wrong reply"  # begins the error of an operation whose reply has the wrong shape


def check_keyspace(history: Sequence[Event]) -> Judgement:
    """What clients saw before the healing is told first, as the final read is long."""
    judgement = _check(history)
    if judgement.findings:
        early = _check(list(takewhile(lambda event: event.f != HEALED, history))).findings
        judgement.findings = [*early, *(each for each in judgement.findings if each not in early)]
    return judgement


def check_replies(history: Sequence[Event]) -> Judgement:
    """Only for what no loss of writes could explain."""
    findings = list(_impossible_replies(history))
    if findings or any(event.type == "ok" for event in history):
        return Judgement.of(findings)
    return Judgement.unknown("no operation succeeded")


def _check(history: Sequence[Event]) -> Judgement:
    registers = [
        replace(event, f="write") if event.f == "delete" else event
        for event in history
        if event.f in ("write", "read", "delete")
    ]
    transactions = [event for event in history if event.f == "txn"]
    parts = [
        check(events, model, independent=independent)
        for events, model, independent in (
            (registers, "cas-register", True),
            (transactions, "list-append", None),
        )
        if any(event.type == "ok" for event in events)
    ]
    findings = [*_impossible_replies(history), *(each for part in parts for each in part.findings)]
    if findings:
        return Judgement.of(findings)
    undecided = (part for part in parts if part.verdict == "unknown")
    return next(undecided, parts[0] if parts else Judgement.unknown("no operation succeeded"))


def _impossible_replies(history: Sequence[Event]) -> Iterator[CheckFinding]:
    invokes: dict[int | str, Event] = {}
    for event in history:
        if event.type == "invoke":
            invokes[event.process] = event
        elif (error := event.error or "").startswith(WRONG_REPLY):
            reply = error.partition(": ")[2]
            words = f"was answered {reply}, which is no reply to such a command"
            yield _finding("wrong-reply", invokes[event.process], event, words)
        elif event.f == "ttl" and event.type == "ok" and not _is_as_written(left := event.value[1]):
            found = "no expiry" if left == NO_EXPIRY else f"{left} s left"
            words = f"found {found}, though every write sets an expiry of {LIFETIME_S} s"
            yield _finding("wrong-expiry", invokes[event.process], event, words)


def _is_as_written(ttl_s: int) -> bool:
    """Far more room is left than a story's length and its jumps of clocks could take."""
    return ttl_s == NO_KEY or abs(ttl_s - LIFETIME_S) < LIFETIME_S // 2


def _finding(anomaly: str, invoke: Event, completion: Event, words: str) -> CheckFinding:
    witness = WitnessOperation(
        index=invoke.index,
        completion_index=completion.index,
        process=invoke.process,
        type="ok" if completion.type == "ok" else "info",
        f=invoke.f,
        value=completion.value,
    )
    return CheckFinding(
        anomaly=anomaly,
        sentences=[f"#{invoke.index} {words}."],
        operations=[witness],
        culprit=invoke.index,
    )
