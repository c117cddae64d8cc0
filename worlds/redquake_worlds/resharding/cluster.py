"""Reshards a cluster."""

from redquake_core.steps import MoveMethod, Reshard
from redquake_worlds.resharding import AtomicStage, Began, KeyMoved, ReshardError
from redquake_worlds.resharding.console import retry_for
from redquake_worlds.resharding.forming import introduce, require_state_ok
from redquake_worlds.resharding.moving import Mover, key_text
from redquake_worlds.resharding.moving_atomically import Migrator, dialect_at
from redquake_worlds.resharding.planning import (
    Slots,
    Transfer,
    each_of,
    evened_out,
    following,
    gathered,
    run_from,
    slots_in,
    union,
)
from redquake_worlds.resharding.repairing import further_agreement, is_damaged, repair
from redquake_worlds.resharding.resharder import Resharder
from redquake_worlds.resharding.survey import Survey, survey
from redquake_worlds.systems import Shard

_GOSSIP_LIMIT_S = 5.0


class ClusterResharder(Resharder):
    _pinned: Slots = 0  # those that may not move again
    _method: MoveMethod = "key-by-key"  # of the change under way
    _migrator: Migrator | None = None  # once there has been an atomic migration

    async def change(self, step: Reshard) -> None:
        self._method = step.method
        found = await retry_for(self._mended, _GOSSIP_LIMIT_S)
        match step.change:
            case "add-shard":
                if spare := self._to_add(step.shard):
                    with self._reporting(Began(step.change, spare.name)):
                        await self._add(spare, found)
            case "remove-shard":
                if leaver := self._to_remove(step.shard):
                    await self._remove(leaver, found)
            case "move-slots":
                await self._move_slots(step, found)
            case "rebalance":
                if transfers := evened_out(found.owned, list(found.primaries), self._pinned):
                    with self._reporting(Began(step.change)):
                        await self._carry_out(transfers, found)

    async def repair(self) -> None:
        await self._mended()

    async def _mended(self) -> Survey:
        """Like redis-cli, it moves nothing until the nodes agree and no slot is open."""
        found = await survey(self._console, self.serving)
        if self._migrator:  # a survey that met a handover would find its slots without an owner
            await self._migrator.require_none_running(found.primaries.values())
            found = await survey(self._console, self.serving)
        mover = Mover(self._console, found, self._reached)
        if is_damaged(found):
            with self._reporting(Began("repair")):
                await repair(mover)
            raise ReshardError("a slot is still open, or has no owner")
        await further_agreement(mover)
        found.require_agreement()
        return found

    async def _agreed(self) -> Survey:
        found = await survey(self._console, self.serving)
        found.require_agreement()
        return found

    async def _add(self, spare: Shard, found: Survey) -> None:
        await introduce(self._console, spare.nodes[0], found.views)
        self._put_in_service(spare)

        async def joined() -> Survey:
            await require_state_ok(self._console, spare.nodes)
            return await self._agreed()

        found = await retry_for(joined, _GOSSIP_LIMIT_S)
        await self._carry_out(evened_out(found.owned, list(found.primaries), self._pinned), found)

    async def _remove(self, leaver: Shard, found: Survey) -> None:
        staying = [shard for shard, node in found.primaries.items() if node not in leaver.nodes]
        if staying and not found.slots_of(leaver) & self._pinned:
            with self._reporting(Began("remove-shard", leaver.name)):
                await self._carry_out(evened_out(found.owned, staying, self._pinned), found)
                await self._forget(leaver, await retry_for(self._agreed, _GOSSIP_LIMIT_S))

    async def _forget(self, leaver: Shard, found: Survey) -> None:
        if found.slots_of(leaver):
            raise ReshardError(f"{leaver.name} still has slots")
        self.serving.remove(leaver)
        leaving = [node for node in reversed(leaver.nodes) if node in found.views]
        forget = [("CLUSTER", "FORGET", found.views[node].id) for node in leaving]
        for node in found.views:
            if node not in leaving:
                await self._console.pipeline(node, *forget)
        for node in leaving:
            await self._console.call(node, "CLUSTER", "RESET", "SOFT")

    async def _move_slots(self, step: Reshard, found: Survey) -> None:
        runs = [run_from(key.encode(), step.width) for key in step.keys]
        owner = next(shard for shard, slots in found.owned.items() if slots >> runs[0].start & 1)
        target = step.shard or following(owner, list(found.primaries))
        transfers = gathered(found.owned, union(map(slots_in, runs)) & ~self._pinned, target)
        if transfers and target in found.primaries:
            with self._reporting(Began(step.change, target)):
                await self._carry_out(transfers, found)

    async def _carry_out(self, transfers: list[Transfer], found: Survey) -> None:
        move = self._move_atomically if self._method == "atomic" else self._move_key_by_key
        mover = Mover(self._console, found, self._reached)
        for transfer in transfers:
            if self._policy.slots_move_once:
                self._pinned |= transfer.slots
            source, target = found.primaries[transfer.source], found.primaries[transfer.target]
            await move(mover, transfer.slots, source, target)

    async def _move_key_by_key(self, mover: Mover, slots: Slots, source: str, target: str) -> None:
        """Only slots that have keys, or may get some, need go through the stages of a move."""
        keys = [*map(str.encode, self._policy.keys), *await self._console.call(source, "KEYS", "*")]
        in_use = union(slots_in(run_from(key)) for key in keys)
        for slot in each_of(slots & in_use):
            await mover.move(slot, source, target)
        if empty := slots & ~in_use:
            await mover.claim(empty, target)

    async def _move_atomically(self, mover: Mover, slots: Slots, source: str, target: str) -> None:
        if self._migrator is None:
            if (dialect := await dialect_at(self._console, source)) is None:
                raise ReshardError(f"{source} has no atomic slot migration")
            self._migrator = Migrator(self._console, dialect)
        keys = await self._console.call(source, "KEYS", "*")
        await self._migrator.move(mover, slots, source, target)
        for key in sorted(key for key in keys if slots & slots_in(run_from(key))):
            self._tell(KeyMoved(key_text(key), source, target))
        await self._reached(AtomicStage("completed", slots.bit_count(), source, target))
        await retry_for(self._agreed, _GOSSIP_LIMIT_S)  # the next needs a higher epoch than this
