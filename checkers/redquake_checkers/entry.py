"""One entry of a history, as every reader gives it."""

from collections.abc import Iterable
from typing import Any

import msgspec

from redquake_checkers.values import keyword
from redquake_core.history import NEMESIS


class Entry(msgspec.Struct, gc=False):
    type: str
    process: int | str | None = None
    f: str | None = None
    value: Any = None
    key: Any = None
    index: Any = None
    format: Any = None
    time: Any = None


NumberedEntries = Iterable[tuple[int, Entry]]  # each with the line that it starts on


class BadHistory(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


def to_entry(record: Any, line: int) -> Entry:
    """From a map, or from an object with such attributes."""
    if isinstance(record, dict):
        record = {str(name).removeprefix(":"): item for name, item in record.items()}
    try:
        return msgspec.convert(record, Entry, from_attributes=True)
    except (msgspec.ValidationError, UnicodeError) as error:
        if isinstance(record, dict) and _is_no_operation(record):
            return Entry("info", NEMESIS, format=record.get("format"))
        raise BadHistory(line, f"not an entry of a history: {error}") from None


def _is_no_operation(record: dict[Any, Any]) -> bool:
    """A nemesis entry may have any shape, and a header may give the format alone."""
    is_header = "format" in record and record.keys().isdisjoint(("type", "process"))
    return is_header or keyword(record.get("process")) == NEMESIS
