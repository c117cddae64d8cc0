"""Joins each invocation with its completion."""

import sys
from collections.abc import Container, Iterable
from typing import Any, Literal

import msgspec

from redquake_checkers.entry import BadHistory, Entry, NumberedEntries
from redquake_checkers.values import keyword, show
from redquake_core.history import HISTORY_FORMAT, NEMESIS

NEVER = sys.maxsize
_MAX_INDEX = NEVER // 2


class Operation(msgspec.Struct, gc=False):
    """It took effect between `call` and `ret`, which are indexes into the history."""

    process: int | str | None
    f: str | None
    input: Any
    value: Any  # the result if it is a query, and otherwise the argument
    key: Any
    call: int
    line: int  # of the invocation
    value_line: int  # of the entry that gave `value`
    call_ns: Any = None  # the entries' times, as they were written: see `check_times`
    ret_ns: Any = None
    type: Literal["ok", "fail", "info"] = "info"
    output: Any = None
    ret: int = NEVER  # unless it is `ok`
    completion: int | None = None

    def __str__(self) -> str:
        return f"#{self.call}"


class _Keywords(dict[Any, Any]):
    """`keyword`, remembered."""

    def __missing__(self, spelling: Any) -> Any:
        word = self[spelling] = keyword(spelling)
        return word


def pair_up(
    entries: NumberedEntries,
    queries: Container[str | None],
    nemesis: list[tuple[int, Entry]] | None = None,
) -> list[Operation]:
    """The clients' operations, in order of invocation. The order of the entries is their time.

    An entry keeps its own `index` where that rises, so that a proof can be looked up in the file.
    The entries of the nemesis are added to `nemesis`.
    """
    operations = []
    running: dict[int | str | None, Operation] = {}
    keywords = _Keywords()
    index = -1
    for line, entry in entries:
        own_index = entry.index
        index = (
            own_index if type(own_index) is int and index < own_index < _MAX_INDEX else index + 1
        )
        if entry.format is not None:
            _check_format(entry, line)
        process = entry.process
        if type(process) is str and keywords[process] == NEMESIS:
            if nemesis is not None:
                nemesis.append((line, entry))
            continue
        kind = keywords[entry.type]
        f = keywords[entry.f]
        operation = running.pop(process, None)
        if kind == "invoke" and operation is None:
            value = entry.value
            operation = Operation(
                process, f, value, value, entry.key, index, line, line, entry.time
            )
            running[process] = operation
            operations.append(operation)
            continue
        if operation is None or kind not in ("ok", "fail", "info") or f not in (operation.f, None):
            raise BadHistory(line, _mismatch(entry, operation))
        operation.type = kind
        operation.completion = index
        if entry.key is not None and operation.key is None:
            operation.key = entry.key
        if kind == "ok":
            operation.ret = index
            operation.ret_ns = entry.time
            operation.output = entry.value
            if operation.f in queries or operation.input is None:
                operation.value = entry.value
                operation.value_line = line
    return operations


def check_times(succeeded: Iterable[Operation]) -> None:
    """For the models that need a clock."""
    for operation in succeeded:
        if type(operation.call_ns) is not int or type(operation.ret_ns) is not int:
            cause = "this operation and its completion each need a time, in whole nanoseconds"
            raise BadHistory(operation.line, cause)
        if operation.ret_ns < operation.call_ns:
            raise BadHistory(operation.line, "this operation's time is after its completion's")


def _check_format(entry: Entry, line: int) -> None:
    if type(entry.format) is int and entry.format > HISTORY_FORMAT:
        raise BadHistory(
            line, f"history format {entry.format} is unknown; this version reads {HISTORY_FORMAT}"
        )


def _mismatch(entry: Entry, running: Operation | None) -> str:
    kind, process = keyword(entry.type), f"process {show(entry.process)}"
    if kind not in ("invoke", "ok", "fail", "info"):
        return f"the type is {show(entry.type)}, not invoke, ok, fail or info"
    if running is None:
        return f"{process} completes an operation that it has not invoked"
    if kind == "invoke":
        return f"{process} invokes an operation while its last one ({running}) is still open"
    return f"{process} completes {show(entry.f)}, but it invoked {show(running.f)}"
