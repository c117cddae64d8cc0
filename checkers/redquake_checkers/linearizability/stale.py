"""A register's commonest fault, found in O(n log n) even when values repeat.

An operation is stale if it found a value that was surely gone: the register held another before
it began, and no write of that value can have come in between. The proof is three operations, where
a search would name every write in flight. A history with no stale operation may still be invalid.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from redquake_checkers.judgement import Judgement
from redquake_checkers.limits import Limits
from redquake_checkers.linearizability.access import NOTHING, Access
from redquake_checkers.linearizability.chains import START
from redquake_checkers.operations import Operation
from redquake_checkers.values import show
from redquake_checkers.witness import NOT_LINEARIZABLE, finding, named
from redquake_core.check import CheckFinding

METHOD = "stale read"


class _Sighting(NamedTuple):
    """The register held `value` at some moment during `operation`."""

    operation: Operation
    value: Hashable


class _Writers:
    """Those of one value, in order of invocation."""

    def __init__(self) -> None:
        self._calls: list[int] = []
        self._last_to_return: list[Operation] = []

    def add(self, writer: Operation) -> None:
        self._calls.append(writer.call)
        rival = self._last_to_return[-1] if self._last_to_return else writer
        self._last_to_return.append(rival if rival.ret > writer.ret else writer)

    def last_to_return(self, begun_by: int) -> Operation | None:
        count = bisect_left(self._calls, begun_by)
        return self._last_to_return[count - 1] if count else None


def refute_by_stale_read(
    accesses: list[Access], initial: Hashable, limits: Limits
) -> Judgement | None:
    """None if no operation is stale."""
    writers: defaultdict[Hashable, _Writers] = defaultdict(_Writers)
    writers[initial].add(START)
    for operation, _, left in limits.paced(accesses):
        if left is not NOTHING and operation.type != "fail":
            writers[left].add(operation)
    for reader, value, other in limits.paced(_reads_after_other_values(accesses)):
        writer = writers[value].last_to_return(begun_by=reader.ret)
        if writer is None or writer.ret < other.operation.call:
            return Judgement.of([_explain(accesses, reader, value, writer, other)], METHOD)
    return None


def _reads_after_other_values(
    accesses: list[Access],
) -> Iterator[tuple[Operation, Hashable, _Sighting]]:
    """Who found what, and the latest sighting of another value that was over before it began."""
    succeeded = [access for access in accesses if access[0].type == "ok"]
    returning = sorted(succeeded, key=lambda access: access[0].ret, reverse=True)
    none_yet = latest = runner_up = _Sighting(START, NOTHING)  # the two have different values
    for reader, wanted, _ in succeeded:
        while returning[-1][0].ret < reader.call:
            operation, found, left = returning.pop()
            sighting = _Sighting(operation, found if left is NOTHING else left)
            if operation.call > latest.operation.call:
                runner_up = runner_up if sighting.value == latest.value else latest
                latest = sighting
            elif operation.call > runner_up.operation.call and sighting.value != latest.value:
                runner_up = sighting
        other = runner_up if latest.value == wanted else latest
        if wanted is not NOTHING and other is not none_yet:
            yield reader, wanted, other


def _explain(
    accesses: list[Access],
    reader: Operation,
    value: Hashable,
    writer: Operation | None,
    other: _Sighting,
) -> CheckFinding:
    since, operations = other.operation, [other.operation]
    if writer is None or writer is START:
        source = f"No write of {show(value)} had begun when {reader} returned"
    else:
        operations.append(writer)
        source = (
            f"Every write of {show(value)} that had begun when {reader} returned was over "
            f"before {since} began, the last being {named(writer)}"
        )
    sentences = [
        f"After {named(since)}, which returned before {reader} began, "
        f"the state is {show(other.value)}.",
        f"{source}, not counting any that failed.",
        f"So {named(reader)} cannot be placed: it must meet {show(other.value)} "
        "or something written later.",
    ]
    later = (
        left
        for operation, _, left in accesses
        if left is not NOTHING and operation.type != "fail" and operation is not reader
        if operation.call < reader.ret and operation.ret > since.call
    )
    states = [show(state) for state in dict.fromkeys([other.value, *later])]
    return finding(NOT_LINEARIZABLE, sentences, operations, culprit=reader, states=states)
