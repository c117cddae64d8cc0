"""Takes a story's `reshard` steps one at a time, on a host of its own."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from redquake_core.steps import OPERATOR, Reshard
from redquake_worlds.resharding import Milestone, ReshardError, ReshardPolicy
from redquake_worlds.resharding.cluster import ClusterResharder
from redquake_worlds.resharding.console import Console, retry_for
from redquake_worlds.resharding.proxy import ProxyResharder, RestartingResharder
from redquake_worlds.resharding.resharder import Resharder
from redquake_worlds.systems import Shard, System
from redquake_worlds.systems.sharded import CLUSTER
from redquake_worlds.world import Address, World

_REPAIR_LIMIT_S = 30.0

_Work = Callable[[], Awaitable[None]]


class Operator:
    """Its methods are called from the world's main host."""

    _resharder: Resharder

    def __init__(
        self,
        world: World,
        system: System,
        addresses: Mapping[str, Address],
        policy: ReshardPolicy,
        tell: Callable[[Milestone, int | None], None],  # with the position of its step
    ) -> None:
        self._host = world.add_client(OPERATOR)
        self._turn = asyncio.Lock()
        self._is_finishing = False
        self._position: int | None = None
        given = system, Console(addresses), policy, lambda each: tell(each, self._position)
        if system.running(CLUSTER):
            self._resharder = ClusterResharder(*given)
        elif world.restart_proxy is None:
            self._resharder = ProxyResharder(*given)
        else:
            self._resharder = RestartingResharder(*given, world.restart_proxy)

    @property
    def serving(self) -> list[Shard]:
        return self._resharder.serving

    def submit(self, step: Reshard, position: int | None = None) -> None:
        self._host.spawn(self._in_turn(partial(self._change, step, position)))

    async def finish(self) -> None:
        """Make the changes that are still to come, with no more waits between stages."""
        self._is_finishing, self._resharder.stage_ms = True, 0
        await self._on_its_host(partial(asyncio.sleep, 0))

    async def repair(self) -> str | None:
        """For when the faults have healed. Gives what stood in the way, if it never could."""
        self._position = None
        if not self._resharder.has_begun:
            return None
        return await self._on_its_host(partial(retry_for, self._resharder.repair, _REPAIR_LIMIT_S))

    async def _change(self, step: Reshard, position: int | None) -> None:
        self._position = position
        self._resharder.stage_ms = 0 if self._is_finishing else step.stage_ms
        await self._resharder.change(step)

    async def _in_turn(self, work: _Work) -> str | None:
        async with self._turn:
            try:
                await work()
            except ReshardError as error:
                return str(error)
        return None

    def _on_its_host(self, work: _Work) -> asyncio.Future[str | None]:
        done = asyncio.get_running_loop().create_future()

        async def run() -> None:
            done.set_result(await self._in_turn(work))

        self._host.spawn(run())
        return done
