"""Where commands meet a move. It sees what they write, and holds them back for its last step."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence, Set
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from enum import IntEnum

from redquake_reference.slots import key_slot


class Writes(IntEnum):
    NOTHING = 0
    KEYS = 1
    SLOTS = 2  # any key in the slots of its keys, as a script may


@dataclass(eq=False, slots=True)
class Passage:
    """Commands on their way to the shards and back."""

    keys: Sequence[bytes] | None  # None is all keys
    writes: Writes
    hurry: asyncio.Future[None] | None = None  # set to ask a blocked command to come back

    def slots_among(self, slots: Set[int]) -> Set[int]:
        return slots if self.keys is None else slots & set(map(key_slot, self.keys))


@dataclass
class Changes:
    """What may have been written in the moving slots."""

    moving: Set[int]
    keys: set[bytes] = field(default_factory=set)
    slots: set[int] = field(default_factory=set)

    def note(self, passage: Passage) -> None:
        if passage.keys is None or passage.writes is Writes.SLOTS:
            self.slots |= passage.slots_among(self.moving)
        else:
            self.keys.update(key for key in passage.keys if key_slot(key) in self.moving)


class Gate:
    def __init__(self) -> None:
        self._passing: dict[Passage, None] = {}
        self._changes: Changes | None = None
        self._closed: Set[int] = frozenset()
        self._reopened = asyncio.Event()
        self._someone_left = asyncio.Event()

    @property
    def is_open(self) -> bool:
        return not self._closed

    @asynccontextmanager
    async def passing(self, passage: Passage) -> AsyncIterator[None]:
        """Inside, no key of the passage changes its slot's owner. So locate keys inside."""
        while self._closed and passage.slots_among(self._closed):
            await self._reopened.wait()
        self._passing[passage] = None
        try:
            yield
        finally:
            del self._passing[passage]
            if self._changes is not None and passage.writes:
                self._changes.note(passage)
            self._someone_left.set()

    @contextmanager
    def noting_changes(self, slots: Set[int]) -> Iterator[Changes]:
        self._changes = Changes(slots)
        try:
            yield self._changes
        finally:
            self._changes = None

    @asynccontextmanager
    async def closed(self, slots: Set[int]) -> AsyncIterator[None]:
        """Inside, no command is at work on these slots."""
        self._closed = slots
        self._reopened.clear()
        try:
            await self._drain([each for each in self._passing if each.slots_among(slots)])
            yield
        finally:
            self._closed = frozenset()
            self._reopened.set()

    async def _drain(self, passages: Sequence[Passage]) -> None:
        for passage in passages:
            if passage.hurry is not None and not passage.hurry.done():
                passage.hurry.set_result(None)
        for passage in passages:
            while passage in self._passing:
                self._someone_left.clear()
                await self._someone_left.wait()
