"""Turns operations and sentences into a finding."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from operator import attrgetter

from redquake_checkers.operations import Operation
from redquake_checkers.values import SEQUENCES, keyword, show, to_json
from redquake_core.check import CheckFinding, Dependency, WitnessOperation

NOT_LINEARIZABLE = "not-linearizable"

_MAX_STATES = 12
_NEIGHBOURS_EACH_WAY = 40


def finding(
    anomaly: str,
    sentences: Iterable[str],
    operations: Iterable[Operation] = (),
    *,
    culprit: Operation | None = None,
    states: Iterable[str] = (),
    cycle: Iterable[Dependency] = (),
    more: Iterable[Operation] = (),
) -> CheckFinding:
    by_call = {operation.call: operation for operation in operations}
    if culprit is not None:
        by_call[culprit.call] = culprit
    return CheckFinding(
        anomaly=anomaly,
        sentences=list(sentences),
        operations=[_witness(by_call[call]) for call in sorted(by_call)],
        culprit=None if culprit is None else culprit.call,
        states=list(states)[:_MAX_STATES],
        cycle=list(cycle),
        more_operations=list(map(_witness, sorted(more, key=lambda operation: operation.call))),
    )


def around(found: CheckFinding, operations: Sequence[Operation]) -> list[WitnessOperation]:
    """The operations that began next before and after the one at which it went wrong."""
    in_proof = {operation.index for operation in found.all_operations}
    if not in_proof:
        return []
    centre = max(in_proof) if found.culprit is None else found.culprit
    at = bisect_left(operations, centre, key=attrgetter("call"))
    near = operations[max(0, at - _NEIGHBOURS_EACH_WAY) : at + _NEIGHBOURS_EACH_WAY]
    return [_witness(each, with_value=False) for each in near if each.call not in in_proof]


def named(operation: Operation) -> str:
    """Such as "#12 (write 3)"."""
    outcome = {"ok": "", "fail": ", failed", "info": ", crashed"}[operation.type]
    return f"{operation} ({_text(operation)}{outcome})"


def listed(words: Sequence[str], conjunction: str = "and", most: int = 8) -> str:
    """Such as "1, 2 and 3"."""
    if len(words) > most:
        words = [*words[:most], f"{len(words) - most} more"]
    *others, last = words
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def _text(operation: Operation) -> str:
    f, value = to_json(operation.f or "txn"), operation.value
    if f == "txn" and _is_transaction(value):
        return ", ".join(f"{keyword(verb)} {show(key)} {show(item)}" for verb, key, item in value)
    returned_nil = operation.type == "ok" and f in ("read", "get", "dequeue", "receive")
    return f if value is None and not returned_nil else f"{f} {show(value)}"


def _is_transaction(value: object) -> bool:
    return isinstance(value, SEQUENCES) and all(
        isinstance(step, SEQUENCES) and len(step) == 3 for step in value
    )


def _witness(operation: Operation, with_value: bool = True) -> WitnessOperation:
    return WitnessOperation(
        index=operation.call,
        completion_index=operation.completion,
        process=0 if operation.process is None else to_json(operation.process),
        type=operation.type,
        f=to_json(operation.f or "txn"),
        value=to_json(operation.value) if with_value else None,
        key=to_json(operation.key),
        text=_text(operation),
    )
