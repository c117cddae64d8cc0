"""Joins each invocation with its completion."""

import math
import sys
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from redquake_checkers.entry import BadHistory, Entry, Gaps, NumberedEntries
from redquake_checkers.values import freeze, keyword, show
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


@dataclass(slots=True)
class Stamps:
    """What the entries' own times and indexes showed, as they were paired."""

    is_ours: bool = False  # redquake wrote them
    time_falls: bool = False  # or cannot be compared as it is written
    displaced: dict[int, int] = field(default_factory=dict)  # own indexes that did not rise


class _Keywords(dict[Any, Any]):
    """`keyword`, remembered."""

    def __missing__(self, spelling: Any) -> Any:
        word = self[spelling] = keyword(spelling)
        return word


def pair_up(
    entries: NumberedEntries,
    queries: Container[str | None],
    nemesis: list[tuple[int, Entry]] | None = None,
    stamps: Stamps | None = None,
    on_gaps: Callable[[int, Entry, Gaps, Operation], None] = lambda *_: None,
) -> list[Operation]:
    """The clients' operations, in order of invocation. The order of the entries is their time.

    An entry keeps its own `index` where that rises, so that a proof can be looked up in the file.
    The entries of the nemesis are added to `nemesis`.
    """
    operations = []
    running: dict[int | str | None, Operation] = {}
    keywords = _Keywords()
    stamps = stamps or Stamps()
    index = -1
    last_time = -math.inf
    for line, entry in entries:
        own_index = entry.index
        if type(own_index) is int and index < own_index < _MAX_INDEX:
            index = own_index
        else:
            index += 1
            if type(own_index) is int:
                stamps.displaced[index] = own_index
        if entry.format is not None:
            _check_format(entry, line)
            stamps.is_ours |= type(entry.format) is int
        process = entry.process
        if type(process) is str and keywords[process] == NEMESIS:
            if nemesis is not None:
                nemesis.append((line, entry))
            continue
        if (time := entry.time) is not None:
            if (type(time) is int or type(time) is float) and time >= last_time:
                last_time = time
            else:
                stamps.time_falls = True
        kind = keywords[entry.type]
        f = keywords[entry.f]
        operation = running.pop(process, None)
        if kind == "invoke" and operation is None:
            value = entry.value
            operation = Operation(process, f, value, value, entry.key, index, line, line, time)
            running[process] = operation
            operations.append(operation)
            if entry.gaps is not None:
                on_gaps(line, entry, entry.gaps, operation)
            continue
        if operation is None or kind not in ("ok", "fail", "info") or f not in (operation.f, None):
            raise BadHistory(line, _mismatch(entry, operation))
        operation.type = kind
        operation.completion = index
        if entry.key is not None and entry.key != operation.key:
            if operation.key is not None and freeze(entry.key) != freeze(operation.key):
                cause = f"the key is {show(entry.key)}, but was {show(operation.key)} when invoked"
                raise BadHistory(line, cause)
            operation.key = entry.key
        if kind == "ok":
            operation.ret = index
            operation.ret_ns = time
            operation.output = entry.value
            if operation.f in queries or operation.input is None:
                operation.value = entry.value
                operation.value_line = line
            if entry.gaps is not None:
                on_gaps(line, entry, entry.gaps, operation)
    return operations


def check_times(succeeded: Iterable[Operation]) -> None:
    """For the models that need a clock."""
    for operation in succeeded:
        if type(operation.call_ns) is not int or type(operation.ret_ns) is not int:
            cause = "this operation and its completion each need a time, as a number"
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
