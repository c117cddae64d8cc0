"""The latest changes, for a replica that has missed only a few."""

from collections import deque
from itertools import takewhile

from redquake_reference.engine.engine import NO_HISTORY


class Backlog:
    """Also knows the history that this one branched from, as it does at a promotion."""

    def __init__(self) -> None:
        self._records: deque[tuple[int, bytes]] = deque()  # each with its start offset
        self.size_bytes = 0
        self.parent_id = NO_HISTORY
        self.branched_at = -1

    def add(self, start_offset: int, record: bytes, limit_bytes: int) -> None:
        self._records.append((start_offset, record))
        self.size_bytes += len(record)
        while self.size_bytes > limit_bytes:
            self.size_bytes -= len(self._records.popleft()[1])

    def since(self, offset: int, end_offset: int) -> list[bytes] | None:
        """The records from `offset` to the end, if they are all here."""
        later = list(takewhile(lambda entry: entry[0] >= offset, reversed(self._records)))
        if offset != (later[-1][0] if later else end_offset):
            return None
        return [record for _, record in reversed(later)]
