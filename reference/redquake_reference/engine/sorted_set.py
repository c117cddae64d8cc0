from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import Self

from sortedcontainers import SortedList

from redquake_reference.engine.values import Structure, estimate_bytes

Entry = tuple[bytes, float]


class SortedSet(Structure):
    """Iterates over its members by rank: by score, and then by name."""

    type_name = b"zset"

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.scores = {member: score or 0.0 for member, score in entries}
        # For scores that came from rounded arithmetic: how far off another server's may be.
        self.margins: dict[bytes, float] = {}
        self._order: SortedList[tuple[float, bytes]] = SortedList()
        if self.scores:
            self._order.update(map(itemgetter(1, 0), self.scores.items()))

    def __len__(self) -> int:
        return len(self.scores)

    def __iter__(self) -> Iterator[bytes]:
        return map(itemgetter(1), self._order)

    def __contains__(self, member: object) -> bool:
        return member in self.scores

    def put(self, member: bytes, score: float) -> None:
        if member in self.scores:
            self.remove(member)
        score = score or 0.0  # Redis reads back -0 as 0
        self.scores[member] = score
        self._order.add((score, member))

    def remove(self, member: bytes) -> bool:
        """Whether the member was there."""
        if member not in self.scores:
            return False
        self._order.remove((self.scores.pop(member), member))
        self.margins.pop(member, None)
        return True

    def estimate(self, member: bytes) -> tuple[float, float]:
        """The member's score, and its margin."""
        return self.scores[member], self.margins.get(member, 0)

    def name_at(self, rank: int) -> bytes:
        return self._order[rank][1]

    def rank(self, member: bytes) -> int:
        return self._order.bisect_left((self.scores[member], member))

    def entries(self, ranks: range) -> Iterator[Entry]:
        """`ranks` may run up or down."""
        if not ranks:
            return iter(())
        first, last = sorted((ranks[0], ranks[-1]))
        span = self._order.islice(first, last + 1, reverse=ranks.step < 0)
        return map(itemgetter(1, 0), span)

    def count_below(self, score: float, *, or_equal: bool = False) -> int:
        if not or_equal:
            return self._order.bisect_left((score, b""))
        return bisect_right(self._order, score, key=itemgetter(0))

    def count_before(self, name: bytes, *, or_equal: bool = False) -> int:
        """This means something only while all scores are equal."""
        search = bisect_right if or_equal else bisect_left
        return search(self._order, name, key=itemgetter(1))

    def has_mixed_scores(self) -> bool:
        return bool(self) and self._order[0][0] != self._order[-1][0]

    def pack(self) -> list[tuple[bytes, float, float]]:
        return [(member, *self.estimate(member)) for member in self]

    @classmethod
    def unpack(cls, packed: list[tuple[bytes, float, float]]) -> Self:
        zset = cls((member, score) for member, score, _ in packed)
        zset.margins = {member: margin for member, _, margin in packed if margin}
        return zset

    def size_bytes(self) -> int:
        return estimate_bytes(len(self), map(len, self))
