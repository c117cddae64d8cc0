"""Starts an atomic slot migration, and watches it. The nodes take its stages by themselves."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from redquake_worlds.resharding import AtomicStage, ReshardError
from redquake_worlds.resharding.console import Console, Refusal, retry_for
from redquake_worlds.resharding.migrations import (
    DIALECTS,
    Dialect,
    Migration,
    is_known,
    migrations_in,
)
from redquake_worlds.resharding.moving import Mover
from redquake_worlds.resharding.planning import Slots, ends_of
from redquake_worlds.resharding.survey import view_of

_WATCH_LIMIT_S = 4.0  # after which the operator goes away, and leaves the nodes to it


async def dialect_at(console: Console, node: str) -> Dialect | None:
    for dialect in DIALECTS:
        with suppress(Refusal):
            if is_known(await console.call(node, *dialect.probe)):
                return dialect
    return None


@dataclass(frozen=True)
class Migrator:
    console: Console
    dialect: Dialect

    async def move(self, mover: Mover, slots: Slots, source: str, target: str) -> None:
        starter = target if self.dialect.starts_at_target else source
        earlier = {each.id for each in await self._migrations_at(starter)}
        ends = [b"%d" % end for end in ends_of(slots)]
        target_id = mover.survey.views[target].id.encode()
        await self.console.call(starter, *self.dialect.start(ends, target_id))
        await mover.reached(AtomicStage("started", slots.bit_count(), source, target))
        await retry_for(
            partial(self.require_none_running, (starter, source, target)), _WATCH_LIMIT_S
        )
        if slots & ~(await view_of(self.console, target)).slots:
            ours = [each for each in await self._migrations_at(starter) if each.id not in earlier]
            why = (ours[0].error or ours[0].state) if ours else f"{starter} has forgotten it"
            raise ReshardError(f"the migration did not move the slots: {why}")

    async def require_none_running(self, nodes: Iterable[str]) -> None:
        for node in dict.fromkeys(nodes):
            for each in await self._migrations_at(node):
                if each.is_running:
                    error = f" ({each.error})" if each.error else ""
                    raise ReshardError(f"{node} has a migration in state {each.state}{error}")

    async def _migrations_at(self, node: str) -> list[Migration]:
        return migrations_in(await self.console.call(node, *self.dialect.status))
