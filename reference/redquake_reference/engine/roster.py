"""What hashes and sets are made of."""

from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

V = TypeVar("V")


class Roster(Generic[V]):
    """Names with values, in order of arrival. Unlike in a dict, a random name is one step away."""

    def __init__(self, entries: Iterable[tuple[bytes, V]] = ()) -> None:
        self._slots: dict[bytes, int] = {}
        self._entries: list[tuple[bytes, V]] = []
        for name, value in entries:
            self.put(name, value)

    def __len__(self) -> int:
        return len(self._slots)

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._slots)

    def __contains__(self, name: object) -> bool:
        return name in self._slots

    def get(self, name: bytes) -> V | None:
        slot = self._slots.get(name)
        return None if slot is None else self._entries[slot][1]

    def items(self) -> Iterator[tuple[bytes, V]]:
        return (self._entries[slot] for slot in self._slots.values())

    def name_at(self, slot: int) -> bytes:
        return self._entries[slot][0]

    def put(self, name: bytes, value: V) -> bool:
        """Whether the name is new."""
        slot = self._slots.setdefault(name, len(self._entries))
        is_new = slot == len(self._entries)
        self._entries[slot : slot + 1] = [(name, value)]
        return is_new

    def remove(self, name: bytes) -> bool:
        """Whether the name was there."""
        slot = self._slots.pop(name, None)
        if slot is None:
            return False
        last = self._entries.pop()
        if slot < len(self._entries):
            self._entries[slot] = last
            self._slots[last[0]] = slot
        return True
