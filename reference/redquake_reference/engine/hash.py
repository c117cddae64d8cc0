from typing import Self

from redquake_reference.engine.arguments import pairs
from redquake_reference.engine.roster import Roster
from redquake_reference.engine.values import Structure, estimate_bytes


class Hash(Roster[bytes], Structure):
    type_name = b"hash"

    def pack(self) -> list[bytes]:
        return [word for entry in self.items() for word in entry]

    @classmethod
    def unpack(cls, packed: list[bytes]) -> Self:
        return cls(pairs(packed))

    def size_bytes(self) -> int:
        sizes = (len(field) + len(value) for field, value in self._entries)
        return estimate_bytes(len(self), sizes)
