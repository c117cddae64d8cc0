"""What resharding a cluster and resharding a proxy have in common."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

from redquake_core.steps import Reshard
from redquake_worlds.resharding import Began, Ended, Milestone, ReshardError, ReshardPolicy, Tell
from redquake_worlds.resharding.console import Console
from redquake_worlds.systems import Shard, System


class Resharder(ABC):
    """A change that cannot be made, such as to add a shard when none is spare, never begins."""

    def __init__(self, system: System, console: Console, policy: ReshardPolicy, tell: Tell) -> None:
        self.stage_ms = 0
        self.has_begun = False
        self.serving = list(system.first_shards)
        self._spares = [shard for shard in system.shards if shard.spare]
        self._console = console
        self._policy = policy
        self._tell = tell

    @abstractmethod
    async def change(self, step: Reshard) -> None:
        """Raises `ReshardError`, and may then be left half done."""

    @abstractmethod
    async def repair(self) -> None:
        """Raises `ReshardError` unless no change is left half done."""

    def _to_add(self, name: str | None) -> Shard | None:
        return next((shard for shard in self._spares if name in (None, shard.name)), None)

    def _to_remove(self, name: str | None) -> Shard | None:
        named = [shard for shard in self.serving if name in (None, shard.name)]
        return named[-1] if named and len(self.serving) > 2 else None

    def _put_in_service(self, spare: Shard) -> None:
        self._spares.remove(spare)
        self.serving.append(spare)

    @property
    def _names(self) -> list[str]:
        return [shard.name for shard in self.serving]

    @contextmanager
    def _reporting(self, change: Began) -> Iterator[None]:
        self.has_begun = True
        self._tell(change)
        try:
            yield
        except ReshardError as error:
            self._tell(Ended(str(error)))
            raise
        self._tell(Ended())

    async def _reached(self, milestone: Milestone) -> None:
        self._tell(milestone)
        if self.stage_ms:
            await asyncio.sleep(self.stage_ms / 1000)
