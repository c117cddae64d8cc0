"""What a dict cannot tell in constant time: a random key, and the memory that all keys take."""

from collections.abc import Mapping
from random import Random

from redquake_reference.engine.values import Structure, Value

_BYTES_PER_KEY = 64


def size_bytes(key: bytes, value: Value) -> int:
    held_bytes = value.size_bytes() if isinstance(value, Structure) else len(value)
    return _BYTES_PER_KEY + len(key) + held_bytes


class KeyPool:
    def __init__(self) -> None:
        self._keys: list[bytes] = []
        self._places: dict[bytes, int] = {}

    def update(self, key: bytes, *, present: bool) -> None:
        if present and key not in self._places:
            self._places[key] = len(self._keys)
            self._keys.append(key)
        elif not present and key in self._places:
            last = self._keys[-1]
            place = self._places[last] = self._places[key]
            self._keys[place] = last
            self._keys.pop()
            del self._places[key]

    def sample(self, random: Random, most: int) -> list[bytes]:
        return random.sample(self._keys, min(most, len(self._keys)))


class Census:
    def __init__(self, values: Mapping[bytes, Value], deadlines_ms: Mapping[bytes, int]) -> None:
        self._values = values
        self._deadlines_ms = deadlines_ms
        self._sizes_bytes: dict[bytes, int] = {}
        self.total_bytes = 0
        self.all_keys = KeyPool()
        self.volatile_keys = KeyPool()
        for key in values:
            self.update(key)

    def update(self, key: bytes) -> None:
        value = self._values.get(key)
        self.total_bytes -= self._sizes_bytes.pop(key, 0)
        if value is not None:
            self._sizes_bytes[key] = size_bytes(key, value)
            self.total_bytes += self._sizes_bytes[key]
        self.all_keys.update(key, present=value is not None)
        self.volatile_keys.update(key, present=key in self._deadlines_ms)
