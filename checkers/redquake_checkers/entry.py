"""One entry of a history, as every reader gives it."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import msgspec

from redquake_checkers.values import keyword
from redquake_core.history import NEMESIS

_KNOWN = frozenset({"type", "process", "f", "value", "key", "index", "format", "time", "error"})
_TIMES = frozenset({"timestamp", "@timestamp", "ts", "t", "time_ns", "time_us", "time_ms"})


class Gaps(msgspec.Struct, frozen=True):
    """What a reader could not take from an entry. Whether that matters depends on the model."""

    unread: tuple[str, ...] = ()  # the names of fields
    lacks_value: bool = False
    may_be_cut: bool = False  # the file ends in its value, which has no closing mark
    time_field: str | None = None  # what stands for `time`


class Entry(msgspec.Struct, gc=False):
    type: str
    process: int | str | None = None
    f: str | None = None
    value: Any = None
    key: Any = None
    index: Any = None
    format: Any = None
    time: Any = None
    gaps: Gaps | None = msgspec.field(default=None, name="redquake gaps")  # never in a file


class PlainEntry(Entry, kw_only=True, forbid_unknown_fields=True, gc=False):
    """One that decodes only if it has no gaps, which spares most histories a second look."""

    value: Any
    error: Any = None


NumberedEntries = Iterable[tuple[int, Entry]]  # each with the line that it starts on


class BadHistory(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


@lru_cache(maxsize=256)
def gaps_in(names: tuple[str, ...]) -> Gaps | None:
    """Of an entry with these fields."""
    times = (name for name in names if name.lower().replace("-", "_") in _TIMES or name == "Time")
    time_field = None if "time" in names else next(times, None)
    unread = tuple(name for name in names if name not in _KNOWN and name != time_field)
    gaps = Gaps(unread, "value" not in names, time_field=time_field)
    return None if gaps == Gaps() else gaps


def to_entry(record: Any, line: int) -> Entry:
    """From a map, or from an object with such attributes."""
    if isinstance(record, dict):
        record = {str(name).removeprefix(":"): item for name, item in record.items()}
    try:
        entry = msgspec.convert(record, Entry, from_attributes=True)
    except (msgspec.ValidationError, UnicodeError) as error:
        if isinstance(record, dict) and _is_no_operation(record):
            f, value, format, time = map(record.get, ("f", "value", "format", "time"))
            return Entry("info", NEMESIS, f, value, format=format, time=time)
        raise BadHistory(line, f"not an entry of a history: {error}") from None
    if isinstance(record, dict):
        entry.gaps = gaps = gaps_in(tuple(record))
        if gaps and gaps.time_field:
            entry.time = record[gaps.time_field]
    elif not hasattr(record, "value"):
        entry.gaps = gaps_in(tuple(getattr(record, "__dict__", ())))
    return entry


def _is_no_operation(record: dict[Any, Any]) -> bool:
    """A nemesis entry may have any shape, and a header may give the format alone."""
    is_header = "format" in record and record.keys().isdisjoint(("type", "process"))
    return is_header or keyword(record.get("process")) == NEMESIS
