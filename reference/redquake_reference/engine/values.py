"""What a key can hold."""

from collections import deque
from collections.abc import Iterable, Sequence
from copy import copy
from itertools import islice
from typing import Any, ClassVar, Self, TypeAlias

_SAMPLED_ITEMS = 8
_BYTES_PER_ITEM = 48


class Sketch(bytearray):
    """A string that holds a HyperLogLog. Its bytes are each server's own business."""

    witnesses: Sequence[int] | None = None  # the hashes of all that was added, while they are few


class Structure:
    """Any value but a string. A subclass with a `type_name` is a type of key."""

    TYPES: ClassVar[dict[bytes, type["Structure"]]] = {}

    type_name: ClassVar[bytes]
    vanishes_when_empty: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        Structure.TYPES[cls.type_name] = cls

    def pack(self) -> Any:
        """All of the value, as lists, bytes and numbers that share nothing mutable with it."""
        raise NotImplementedError

    @classmethod
    def unpack(cls, packed: Any) -> Self:
        raise NotImplementedError

    def size_bytes(self) -> int:
        """Roughly the memory that it takes, in constant time."""
        raise NotImplementedError


def estimate_bytes(count: int, item_bytes: Iterable[int]) -> int:
    """The size of `count` items, judged by the first few."""
    sample = list(islice(item_bytes, _SAMPLED_ITEMS))
    return count * (_BYTES_PER_ITEM + sum(sample) // max(1, len(sample)))


class List(deque[bytes], Structure):
    type_name = b"list"

    def pack(self) -> list[bytes]:
        return list(self)

    @classmethod
    def unpack(cls, packed: list[bytes]) -> Self:
        return cls(packed)

    def size_bytes(self) -> int:
        return estimate_bytes(len(self), map(len, self))


# A string becomes a bytearray once it is changed in place.
Value: TypeAlias = bytes | bytearray | Structure


def type_name(value: Value | None) -> bytes:
    if value is None:
        return b"none"
    return value.type_name if isinstance(value, Structure) else b"string"


def duplicate(value: Value) -> Value:
    return value.unpack(value.pack()) if isinstance(value, Structure) else copy(value)
