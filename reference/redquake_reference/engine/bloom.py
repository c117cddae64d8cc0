"""A scalable Bloom filter: when a layer is full, a larger and stricter one goes on top.

Each layer uses one hash more than the last, which halves its rate of false positives, so the
rates of all layers add up to less than twice the first's.
"""

import math
import struct
from dataclasses import dataclass
from hashlib import shake_128
from itertools import islice
from typing import Self, TypeAlias

from redquake_reference.engine.values import Structure
from redquake_reference.wire import Error

MAX_CAPACITY = 2**30
MAX_EXPANSION = 2**15
MAX_BYTES = 128 * 2**20
MAX_HASHES = 2048

_MAX_WITNESSES = 1024

# expansion, then capacity, hashes, count and bits of each layer, then the witnesses
_Packed: TypeAlias = tuple[int, list[tuple[int, int, int, bytes]], list[int]]


def _layer_bytes(capacity: int, hashes: int) -> int:
    """Enough that, at capacity, half of the bits are set."""
    return math.ceil(capacity * hashes / math.log(2) / 8) + 1


@dataclass(slots=True)
class _Layer:
    capacity: int
    hashes: int
    count: int
    bits: bytearray

    def holds(self, words: tuple[int, ...]) -> bool:
        size = len(self.bits)
        return all(
            self.bits[(word >> 3) % size] >> (word & 7) & 1 for word in islice(words, self.hashes)
        )

    def add(self, words: tuple[int, ...]) -> None:
        for word in islice(words, self.hashes):
            self.bits[(word >> 3) % len(self.bits)] |= 1 << (word & 7)
        self.count += 1


class BloomFilter(Structure):
    type_name = b"MBbloom--"
    vanishes_when_empty = False

    def __init__(self, expansion: int) -> None:
        self._expansion = expansion  # 0 for a filter that does not scale
        self._layers: list[_Layer] = []
        # Hashes of the first items. They tell another server's false negative from our own false
        # positive, and never change our answers.
        self._witnesses: dict[int, None] = {}

    @classmethod
    def reserve(cls, error_rate: float, capacity: int, expansion: int) -> Self:
        bloom = cls(expansion)
        bloom._add_layer(capacity, math.ceil(-math.log2(error_rate)) + (expansion > 0))
        return bloom

    @property
    def is_empty(self) -> bool:
        return self._layers[0].count == 0

    def may_hold(self, item: bytes) -> bool:
        words = _hash_words(item, self._layers[-1].hashes)
        return any(layer.holds(words) for layer in self._layers)

    def surely_holds(self, item: bytes) -> bool:
        return _hash_words(item, 1)[0] in self._witnesses

    def add(self, item: bytes) -> None:
        top = self._layers[-1]
        if top.count == top.capacity:
            if not self._expansion:
                raise Error("ERR non scaling filter is full")
            top = self._add_layer(top.capacity * self._expansion, top.hashes + 1)
        words = _hash_words(item, top.hashes)
        top.add(words)
        if len(self._witnesses) < _MAX_WITNESSES:
            self._witnesses[words[0]] = None

    def _add_layer(self, capacity: int, hashes: int) -> _Layer:
        size = _layer_bytes(capacity, hashes)
        if self.size_bytes() + size > MAX_BYTES or hashes > MAX_HASHES:
            raise Error(
                f"ERR a filter is limited to {MAX_BYTES >> 20} MiB and {MAX_HASHES} hash functions"
            )
        self._layers.append(_Layer(capacity, hashes, 0, bytearray(size)))
        return self._layers[-1]

    def pack(self) -> _Packed:
        layers = [
            (each.capacity, each.hashes, each.count, bytes(each.bits)) for each in self._layers
        ]
        return self._expansion, layers, list(self._witnesses)

    @classmethod
    def unpack(cls, packed: _Packed) -> Self:
        expansion, layers, witnesses = packed
        if not layers or not 0 <= expansion <= MAX_EXPANSION:
            raise ValueError("a filter has no layers, or a wrong expansion")
        bloom, fewer_hashes = cls(expansion), 0
        for capacity, hashes, count, bits in layers:
            if not (
                0 <= count <= capacity > 0
                and fewer_hashes < hashes <= MAX_HASHES
                and len(bits) == _layer_bytes(capacity, hashes)
            ):
                raise ValueError("a filter's layer has the wrong shape")
            bloom._layers.append(_Layer(capacity, hashes, count, bytearray(bits)))
            fewer_hashes = hashes
        bloom._witnesses = dict.fromkeys(witnesses)
        return bloom

    def size_bytes(self) -> int:
        return sum(len(layer.bits) for layer in self._layers) + 8 * len(self._witnesses)


def _hash_words(item: bytes, count: int) -> tuple[int, ...]:
    """Independent hashes. Asking for more of them does not change the first ones."""
    return struct.unpack(f"<{count}Q", shake_128(item).digest(8 * count))
