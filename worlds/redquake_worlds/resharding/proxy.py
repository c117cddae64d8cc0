"""Reshards a proxy: the bundled one by its PROXY commands, and twemproxy by a restart."""

import asyncio
from collections import deque
from itertools import compress

from redquake_core.steps import Reshard
from redquake_worlds.resharding import Began, KeyMoved, KeyStranded, ReshardPolicy, Tell
from redquake_worlds.resharding.console import Console, Words
from redquake_worlds.resharding.planning import following, run_from
from redquake_worlds.resharding.resharder import Resharder
from redquake_worlds.systems import System
from redquake_worlds.systems.sharded import PROXY
from redquake_worlds.world import RestartProxy

_MOVE_LIMIT_S = 30.0
_DRAIN_S = 0.1  # for commands that are under way, which a restart would cut off


class RestartingResharder(Resharder):
    """The proxy has a list of servers and no more, so there are no slots to move."""

    def __init__(
        self,
        system: System,
        console: Console,
        policy: ReshardPolicy,
        tell: Tell,
        restart: RestartProxy,
    ) -> None:
        super().__init__(system, console, policy, tell)
        self._restart = restart

    async def change(self, step: Reshard) -> None:
        before = self._names
        if step.change == "add-shard" and (shard := self._to_add(step.shard)):
            self._put_in_service(shard)
        elif step.change == "remove-shard" and (shard := self._to_remove(step.shard)):
            self.serving.remove(shard)
        else:
            return
        with self._reporting(Began(step.change, shard.name)):
            await asyncio.sleep(_DRAIN_S)
            found = await self._existing(PROXY)
            await self._restart(self._names)
            missing = found - await self._existing(PROXY)
            for holder in before:
                for key in sorted(missing & await self._existing(holder)):
                    self._tell(KeyStranded(key, holder))

    async def repair(self) -> None:
        """A restart is never left half done."""

    async def _existing(self, node: str) -> set[str]:
        keys = self._policy.keys
        counts = await self._console.pipeline(node, *(("EXISTS", key) for key in keys))
        return set(compress(keys, counts))


class ProxyResharder(Resharder):
    def __init__(self, system: System, console: Console, policy: ReshardPolicy, tell: Tell) -> None:
        super().__init__(system, console, policy, tell)
        front = next(node for node in system.nodes if node.program == PROXY)
        self._has_slots = front.settings["placement"] == "slots"
        self._unfinished: deque[Words] = deque()

    async def change(self, step: Reshard) -> None:
        await self.repair()
        if step.change == "add-shard" and (shard := self._to_add(step.shard)):
            self._put_in_service(shard)
            add = ("ADD", shard.name, *self._console.addresses[shard.nodes[0]])
            await self._order(
                Began(step.change, shard.name), add, *[("REBALANCE",)] * self._has_slots
            )
        elif step.change == "remove-shard" and (shard := self._to_remove(step.shard)):
            self.serving.remove(shard)
            await self._order(Began(step.change, shard.name), ("REMOVE", shard.name))
        elif step.change == "rebalance" and self._has_slots:
            await self._order(Began(step.change), ("REBALANCE",))
        elif step.change == "move-slots" and self._has_slots:
            owner = await self._console.call(PROXY, "PROXY", "LOCATE", step.keys[0])
            target = step.shard or following(owner.decode(), self._names)
            runs = [run_from(key.encode(), step.width) for key in step.keys]
            if target in self._names:
                moves = [("MOVE", run[0], run[-1], target) for run in runs]
                await self._order(Began(step.change, target), *moves)

    async def repair(self) -> None:
        if not self._unfinished:
            return
        listed = {name.decode() for name, *_ in await self._console.call(PROXY, "PROXY", "SHARDS")}
        match self._unfinished[0]:  # it may be that only the reply was lost
            case ["ADD", name, *_] if name in listed:
                self._unfinished.popleft()
            case ["REMOVE", name] if name not in listed:
                self._unfinished.popleft()
        await self._order(Began("repair"))

    async def _order(self, change: Began, *commands: Words) -> None:
        self._unfinished += commands
        with self._reporting(change):
            before = await self._locations()
            while self._unfinished:
                await self._console.call(
                    PROXY, "PROXY", *self._unfinished[0], limit_s=_MOVE_LIMIT_S
                )
                self._unfinished.popleft()
            for key, target in (await self._locations()).items():
                source = before[key]
                holder = target if self._has_slots else source
                if target != source and await self._console.call(holder, "EXISTS", key):
                    moved = KeyMoved(key, source, target)
                    self._tell(moved if self._has_slots else KeyStranded(key, source))

    async def _locations(self) -> dict[str, str]:
        keys = self._policy.keys
        shards = await self._console.pipeline(PROXY, *(("PROXY", "LOCATE", key) for key in keys))
        return {key: shard.decode() for key, shard in zip(keys, shards, strict=True)}
