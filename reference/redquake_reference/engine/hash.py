from collections.abc import Iterable
from heapq import heappop, heappush
from typing import Self

from redquake_reference.engine.roster import Roster
from redquake_reference.engine.values import Structure, estimate_bytes

_SPARE_AGENDA_ENTRIES = 64


class Hash(Roster[bytes], Structure):
    """Its database removes the fields that have expired, before any command sees it."""

    type_name = b"hash"

    def __init__(self, entries: Iterable[tuple[bytes, bytes]] = ()) -> None:
        super().__init__(entries)
        self.deadlines_ms: dict[bytes, int] = {}
        self._agenda: list[tuple[int, bytes]] = []  # a heap of deadlines, replaced ones included

    def set_deadline(self, field: bytes, deadline_ms: int | None) -> None:
        if deadline_ms is None:
            self.deadlines_ms.pop(field, None)
            return
        self.deadlines_ms[field] = deadline_ms
        heappush(self._agenda, (deadline_ms, field))
        if len(self._agenda) > 2 * len(self.deadlines_ms) + _SPARE_AGENDA_ENTRIES:
            self._agenda = sorted((due_ms, name) for name, due_ms in self.deadlines_ms.items())

    def remove(self, name: bytes) -> bool:
        self.deadlines_ms.pop(name, None)
        return super().remove(name)

    def _first_due(self) -> tuple[int, bytes] | None:
        while self._agenda and self.deadlines_ms.get(self._agenda[0][1]) != self._agenda[0][0]:
            heappop(self._agenda)
        return self._agenda[0] if self._agenda else None

    @property
    def next_deadline_ms(self) -> int | None:
        return first[0] if (first := self._first_due()) else None

    def remove_expired(self, now_ms: int) -> list[bytes]:
        expired = []
        while (first := self._first_due()) and first[0] < now_ms:
            self.remove(first[1])
            expired.append(first[1])
        return expired

    def pack(self) -> list[bytes | tuple[bytes, int]]:
        """Fields and values in turn. A field that has a deadline is paired with it."""
        packed: list[bytes | tuple[bytes, int]] = []
        for field, value in self.items():
            deadline_ms = self.deadlines_ms.get(field)
            packed += (field if deadline_ms is None else (field, deadline_ms), value)
        return packed

    @classmethod
    def unpack(cls, packed: list[bytes | tuple[bytes, int]]) -> Self:
        fields = cls()
        for head, value in zip(packed[::2], packed[1::2], strict=True):
            if not isinstance(value, bytes):
                raise ValueError("a value has no deadline")
            field, deadline_ms = (head, None) if isinstance(head, bytes) else head
            fields.put(field, value)
            fields.set_deadline(field, deadline_ms)
        return fields

    def size_bytes(self) -> int:
        sizes = (len(field) + len(value) for field, value in self._entries)
        return estimate_bytes(len(self), sizes)
