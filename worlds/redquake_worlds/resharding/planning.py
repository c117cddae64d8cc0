"""Which slots go where. A set of slots is an integer with a bit for each."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

from redquake_reference.slots import SLOTS, key_slot

Slots = int

ALL_SLOTS: Slots = (1 << SLOTS) - 1


@dataclass(frozen=True)
class Transfer:
    slots: Slots
    source: str
    target: str


def slots_in(run: range) -> Slots:
    return ((1 << len(run)) - 1) << run.start


def union(sets: Iterable[Slots]) -> Slots:
    return reduce(or_, sets, 0)


def run_from(key: bytes, width: int = 1) -> range:
    """The key's slot, and those after it."""
    first = key_slot(key)
    return range(first, min(first + width, SLOTS))


def runs_of(slots: Slots) -> list[range]:
    return [range(*run.span()) for run in re.finditer("1+", f"{slots:b}"[::-1])]


def ends_of(slots: Slots) -> list[int]:
    """The first and the last slot of each run."""
    return [end for run in runs_of(slots) for end in (run[0], run[-1])]


def each_of(slots: Slots) -> Iterator[int]:
    return (slot for run in runs_of(slots) for slot in run)


def following(name: str, among: Sequence[str]) -> str:
    return among[(among.index(name) + 1) % len(among)]


def gathered(owned: Mapping[str, Slots], slots: Slots, target: str) -> list[Transfer]:
    parts = ((source, slots & held) for source, held in owned.items() if source != target)
    return [Transfer(part, source, target) for source, part in parts if part]


def evened_out(owned: Mapping[str, Slots], staying: Sequence[str], pinned: Slots) -> list[Transfer]:
    """Each shard with too many gives up its lowest slots, but none of the `pinned`."""
    share, odd = divmod(SLOTS, len(staying))
    fullest = sorted(staying, key=lambda shard: -owned[shard].bit_count())[:odd]
    surplus = {shard: held.bit_count() for shard, held in owned.items()}
    for shard in staying:
        surplus[shard] -= share + (shard in fullest)
    transfers = []
    for source, held in owned.items():
        movable = held & ~pinned
        for target in staying:
            if slots := _lowest(movable, min(surplus[source], -surplus[target])):
                transfers.append(Transfer(slots, source, target))
                movable &= ~slots
                surplus[source] -= slots.bit_count()
                surplus[target] += slots.bit_count()
    return transfers


def _lowest(slots: Slots, count: int) -> Slots:
    lowest = 0
    for run in runs_of(slots) if count > 0 else ():
        lowest |= slots_in(run[: count - lowest.bit_count()])
    return lowest
