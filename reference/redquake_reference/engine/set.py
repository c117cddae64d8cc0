from collections.abc import Iterable
from typing import Self

from redquake_reference.engine.roster import Roster
from redquake_reference.engine.values import Structure, estimate_bytes


class Set(Roster[None], Structure):
    type_name = b"set"

    def __init__(self, members: Iterable[bytes] = ()) -> None:
        super().__init__((member, None) for member in members)

    def add(self, member: bytes) -> bool:
        """Whether the member is new."""
        return self.put(member, None)

    def pack(self) -> list[bytes]:
        return list(self)

    @classmethod
    def unpack(cls, packed: list[bytes]) -> Self:
        return cls(packed)

    def size_bytes(self) -> int:
        return estimate_bytes(len(self), (len(member) for member, _ in self._entries))
