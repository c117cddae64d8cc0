"""Refuses a history whose verdict would rest on something that was not read.

Histories carry all sorts of extra fields, so one is refused only where it may stand for a value or
a key that the model needs and did not get.
"""

from collections.abc import Sequence
from functools import lru_cache

from redquake_checkers.checker import Checker
from redquake_checkers.entry import BadHistory, Entry, Gaps
from redquake_checkers.operations import Operation
from redquake_checkers.values import show
from redquake_checkers.witness import listed

_VALUES = frozenset({"value", "values", "val", "v", "data", "payload"})
_ARGUMENTS = _VALUES | {"input", "in", "arg", "args", "argument", "cost", "units", "amount"}
_RESULTS = _VALUES | {"output", "out", "result", "ret", "return", "returned", "response", "reply"}
_KEYS = frozenset({"key", "k", "register", "reg", "object", "obj", "resource", "lock", "queue"})
_PROCESSES = frozenset({"process", "proc", "client", "client_id", "thread", "worker", "pid"})
_SIGNIFICANT = _ARGUMENTS | _RESULTS | _KEYS | _PROCESSES
_METADATA = frozenset({"node", "host", "note", "debug", "exception", "op-index"})

_Layout = tuple[str | None, str, tuple[str, ...]]  # an entry's function, type and unread fields


class GapCheck:
    def __init__(self, checker: Checker, independent: bool | None) -> None:
        self._checker = checker
        self._has_keys = not checker.transactional and independent is not False
        self._missing_value: BadHistory | None = None
        self._with_value: set[_Layout] = set()
        self._without_value: dict[_Layout, BadHistory] = {}

    def note(self, line: int, entry: Entry, gaps: Gaps, operation: Operation) -> None:
        """`entry` has just invoked `operation`, or completed it with `ok`."""
        layout = operation.f, operation.type, gaps.unread
        if entry.value is not None:
            self._with_value.add(layout)
        if not (gaps.lacks_value or gaps.may_be_cut or _among(gaps.unread, _SIGNIFICANT)):
            return
        checker, is_result = self._checker, operation.type == "ok"
        if entry.process is None and (names := _among(gaps.unread, _PROCESSES)):
            raise BadHistory(line, f"the field {show(names[0])} is not read; name it process")
        if self._has_keys and operation.key is None and (names := _among(gaps.unread, _KEYS)):
            cause = f"the field {show(names[0])} is not read; name it key, or say --no-independent"
            raise BadHistory(line, cause)
        is_custom_model = checker.reads_every_value
        if operation.f in checker.valueless:
            return
        if not is_custom_model and is_result != (operation.f in checker.queries):
            return
        if gaps.may_be_cut and is_result:
            cause = (
                "the last line has no line ending, so its value may be cut off; "
                "if it is whole, end the file with a newline"
            )
            raise BadHistory(line, cause)
        has_no_new_value = entry.value is None or (is_result and entry.value == operation.input)
        names = _among(gaps.unread, _RESULTS if is_result else _ARGUMENTS)
        if names and has_no_new_value:
            raise _misnamed(line, names)
        if not gaps.lacks_value or operation.f in checker.value_optional:
            return
        others = [name for name in gaps.unread if name not in _METADATA]
        if others and not is_custom_model and layout not in self._without_value:
            self._without_value[layout] = _misnamed(line, others)
        if self._missing_value is None and (others or not is_custom_model):
            unread = f", and {_fields(others)} not read" if others else ""
            self._missing_value = BadHistory(line, f"no entry has a value{unread}")

    def finish(self, operations: Sequence[Operation]) -> None:
        """Some writers leave out a nil, so a missing value alone is refused only if all are.

        Extra fields may hold that value, unless like entries have the same fields beside a value.
        """
        for layout, error in self._without_value.items():
            if layout not in self._with_value:
                raise error
        if self._missing_value and all(op.input is None and op.output is None for op in operations):
            raise self._missing_value


@lru_cache(maxsize=256)
def _among(names: tuple[str, ...], wanted: frozenset[str]) -> list[str]:
    return [name for name in names if name.lower() in wanted]


def _fields(names: list[str]) -> str:
    shown = listed([show(name) for name in names])
    return f"the fields {shown} are" if len(names) > 1 else f"the field {shown} is"


def _misnamed(line: int, names: list[str]) -> BadHistory:
    return BadHistory(
        line, f"{_fields(names)} not read; an argument or a result must be in the field value"
    )
