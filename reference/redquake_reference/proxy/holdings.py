"""A bound on the memory that all clients hold together."""

from typing import Protocol

from redquake_reference.server.server import MAX_HELD_BYTES


class Holder(Protocol):
    def drop(self, reason: str) -> None: ...


class Holdings:
    def __init__(self) -> None:
        self._bytes: dict[Holder, int] = {}
        self._total_bytes = 0

    def update(self, holder: Holder, held_bytes: int) -> None:
        self._total_bytes += held_bytes - self._bytes.pop(holder, 0)
        if held_bytes:
            self._bytes[holder] = held_bytes
        if self._total_bytes > MAX_HELD_BYTES:
            greediest = max(self._bytes, key=self._bytes.__getitem__)
            self._total_bytes -= self._bytes.pop(greediest)
            greediest.drop("all clients together hold too much memory, and it holds the most")
