"""Which primary has which slots, as one node of a cluster tells it."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from redquake_conformance.replies import MISSHAPEN
from redquake_reference.address import Address as Endpoint
from redquake_reference.slots import SLOTS
from redquake_reference.wire import Plain

_OPEN_SLOT = re.compile(rb"\[(\d{1,5})-[<>]-")


class Primary(NamedTuple):
    id: bytes
    endpoint: Endpoint


class SlotRange(NamedTuple):
    first: int
    last: int
    owner: Primary


@dataclass(frozen=True)
class Layout:
    ranges: tuple[SlotRange, ...]  # in order

    @classmethod
    def parse(cls, slots: Plain, own_host: str) -> "Layout | None":
        """From the reply to CLUSTER SLOTS, in which a node may leave out a host that is its own."""
        try:
            ranges = [
                SlotRange(int(first), int(last), _primary(*owner[:3], own_host=own_host))
                for first, last, owner, *_ in slots
            ]
        except MISSHAPEN:
            return None
        is_sane = all(0 <= first <= last < SLOTS for first, last, _ in ranges)
        return cls(tuple(sorted(ranges))) if is_sane else None

    @cached_property
    def primaries(self) -> list[Primary]:
        """Those that have slots, in the order of their first."""
        return list(dict.fromkeys(each.owner for each in self.ranges))

    def owner(self, slot: int) -> Primary | None:
        at = bisect_right(self.ranges, slot, key=lambda each: each.first)
        return self.ranges[at - 1].owner if at and slot <= self.ranges[at - 1].last else None

    def slot_count(self, owner: Primary | None) -> int:
        return sum(each.last - each.first + 1 for each in self.ranges if each.owner == owner)


def _primary(host: bytes | None, port: int, node_id: bytes = b"", *, own_host: str) -> Primary:
    name = host.decode("latin-1") if host and host != b"?" else own_host
    return Primary(bytes(node_id), (name, int(port)))


def open_slots(nodes: Plain) -> set[int]:
    """Those that a node is importing or migrating, from its reply to CLUSTER NODES."""
    return set(map(int, _OPEN_SLOT.findall(nodes))) if isinstance(nodes, bytes) else set()
