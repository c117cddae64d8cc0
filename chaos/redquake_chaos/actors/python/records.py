"""The `records` that an invariant is given."""

from collections.abc import Iterator, Mapping
from typing import Any

from redquake_chaos.actors.messages import ReadRecords, Record, RecordedKinds
from redquake_chaos.actors.python.link import current_link


class Records(Mapping[str, list[Any]]):
    """By kind, the values recorded so far. Each look asks anew."""

    def __init__(self) -> None:
        self._values: dict[str, list[Any]] = {}  # the invariant may sort or change these lists
        self._counts: dict[str, int] = {}

    def entries(self, kind: str) -> list[Record]:
        """Each value with its time and its client."""
        entries: list[Record] = current_link().ask(ReadRecords(kind))
        return entries

    def __getitem__(self, kind: str) -> list[Any]:
        entries, values = self.entries(kind), self._values.setdefault(kind, [])
        values += [each.value for each in entries[self._counts.get(kind, 0) :]]
        self._counts[kind] = len(entries)
        return values

    def get(self, kind: str, default: Any = None) -> Any:
        return self[kind] or default

    def __contains__(self, kind: object) -> bool:
        return kind in self._kinds()

    def __iter__(self) -> Iterator[str]:
        return iter(self._kinds())

    def __len__(self) -> int:
        return len(self._kinds())

    def __repr__(self) -> str:
        return repr(dict(self))

    def _kinds(self) -> list[str]:
        kinds: list[str] = current_link().ask(RecordedKinds())
        return kinds
