"""Sets of hash slots, which are nearly always a few long spans."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

from msgspec import Meta

from redquake_reference.slots import SLOTS

Slot = Annotated[int, Meta(ge=0, lt=SLOTS)]
Spans = tuple[tuple[Slot, Slot], ...]  # the first and the last slot of each


@dataclass(frozen=True)
class SlotSet:
    _bits: int = 0

    @classmethod
    def of(cls, spans: Iterable[tuple[int, int]]) -> "SlotSet":
        bits = 0
        for first, last in spans:
            bits |= max(0, (2 << last) - (1 << first))
        return cls(bits)

    @cached_property
    def spans(self) -> Spans:
        edges, spans = self._bits ^ (self._bits << 1), []
        while edges:
            end = edges.bit_length() - 1
            edges ^= 1 << end
            first = edges.bit_length() - 1
            edges ^= 1 << first
            spans.append((first, end - 1))
        return tuple(reversed(spans))

    @cached_property
    def size(self) -> int:
        return self._bits.bit_count()

    def __bool__(self) -> bool:
        return self._bits != 0

    def __contains__(self, slot: int) -> bool:
        return bool(self._bits >> slot & 1)

    def __and__(self, other: "SlotSet") -> "SlotSet":
        return SlotSet(self._bits & other._bits)

    def __or__(self, other: "SlotSet") -> "SlotSet":
        return SlotSet(self._bits | other._bits)

    def __sub__(self, other: "SlotSet") -> "SlotSet":
        return SlotSet(self._bits & ~other._bits)


NO_SLOTS = SlotSet()
