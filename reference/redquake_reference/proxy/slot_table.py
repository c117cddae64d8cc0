"""Which shard owns each slot, and plans to even that out."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Self

from redquake_reference.slots import SLOTS, key_slot

Ranges = list[tuple[int, int]]  # first and last


def to_ranges(slots: Iterable[int]) -> Ranges:
    runs = groupby(enumerate(sorted(slots)), key=lambda pair: pair[1] - pair[0])
    return [(run[0][1], run[-1][1]) for run in (list(pairs) for _, pairs in runs)]


def from_ranges(ranges: Ranges) -> set[int]:
    return {slot for first, last in ranges for slot in range(first, last + 1)}


class SlotTable:
    def __init__(self, owners: list[str]) -> None:
        self.owners = owners

    @classmethod
    def split(cls, names: Sequence[str]) -> Self:
        return cls.of_runs(
            (name, (SLOTS + number) // len(names)) for number, name in enumerate(names)
        )

    @classmethod
    def of_runs(cls, runs: Iterable[tuple[str, int]]) -> Self:
        owners: list[str] = []
        for name, count in runs:
            owners += [name] * count
        return cls(owners)

    def __call__(self, key: bytes) -> str:
        return self.owners[key_slot(key)]

    def runs(self) -> list[tuple[str, int]]:
        """From slot 0 on: an owner, and how many slots in a row it has."""
        return [(name, len(list(run))) for name, run in groupby(self.owners)]

    def ranges(self, name: str) -> Ranges:
        ranges, first = [], 0
        for owner, count in self.runs():
            if owner == name:
                ranges.append((first, first + count - 1))
            first += count
        return ranges

    def assign(self, slots: Iterable[int], name: str) -> None:
        for slot in slots:
            self.owners[slot] = name

    def plan(self, names: Sequence[str], givers: Sequence[str]) -> list[tuple[str, list[int]]]:
        """The fewest of the givers' slots that each of `names` must take for an even share."""
        held = Counter(self.owners)
        by_need = sorted(names, key=lambda name: held[name])
        share = {name: (SLOTS + rank) // len(names) for rank, name in enumerate(by_need)}
        spare = [
            slot
            for name in givers
            for slot in sorted(from_ranges(self.ranges(name)))[share.get(name, 0) :]
        ]
        moves = []
        for name in by_need:
            wanted = max(0, share[name] - held[name])
            taken, spare = spare[:wanted], spare[wanted:]
            if taken:
                moves.append((name, taken))
        return moves
