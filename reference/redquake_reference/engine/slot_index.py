"""The keys of each hash slot."""

from collections.abc import Collection

from redquake_reference.slots import key_slot


class SlotIndex(dict[int, dict[bytes, None]]):
    """Only slots that hold a key are in it."""

    def __init__(self, keys: Collection[bytes]) -> None:
        super().__init__()
        self._keys = keys
        for key in keys:
            self.note(key)

    def note(self, key: bytes) -> None:
        """The key may have come or gone."""
        slot = key_slot(key)
        if key in self._keys:
            self.setdefault(slot, {})[key] = None
        elif slot in self:
            self[slot].pop(key, None)
            if not self[slot]:
                del self[slot]
