"""How slots of a cluster move, in the stages that `redis-cli --cluster reshard` takes.

Slots that neither have keys nor are used by the workload are claimed in one step, with a new epoch.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from redquake_worlds.resharding import KeyMoved, Milestone, ReshardError, SlotsClaimed, SlotStage
from redquake_worlds.resharding.console import Console, Refusal, Words
from redquake_worlds.resharding.planning import Slots, ends_of
from redquake_worlds.resharding.survey import Survey

_MIGRATE_TIMEOUT_MS = 5000


@dataclass(frozen=True)
class Mover:
    console: Console
    survey: Survey
    reached: Callable[[Milestone], Awaitable[None]]  # tells of a stage, and waits there

    async def move(self, slot: int, source: str, target: str) -> None:
        await self.set_slot(target, slot, "IMPORTING", source)
        await self.reached(SlotStage("importing", slot, source, target))
        await self.set_slot(source, slot, "MIGRATING", target)
        await self.reached(SlotStage("migrating", slot, source, target))
        await self.migrate_keys(slot, source, target)
        await self.assign(slot, source, target)

    async def migrate_keys(self, slot: int, source: str, target: str, *options: str) -> None:
        """One at a time, so that a command may find only some of its keys."""
        address = self.console.addresses[target]
        gone: set[bytes] = set()
        while keys := await self.keys_in(slot, source):
            if left := gone.intersection(keys):
                raise ReshardError(
                    f"{source} still has {key_text(min(left))}, which it has migrated"
                )
            for key in keys:
                words: Words = ("MIGRATE", *address, key, 0, _MIGRATE_TIMEOUT_MS, *options)
                if await self.console.call(source, *words) == b"OK":
                    gone.add(key)
                    await self.reached(KeyMoved(key_text(key), source, target))

    async def assign(self, slot: int, source: str, target: str) -> None:
        """The target is told first, or else no node might claim the slot."""
        await self.set_slot(target, slot, "NODE", target)
        with suppress(Refusal):  # one that has just lost its last slot may be a replica by now
            await self.set_slot(source, slot, "NODE", target)
        for node in self.survey.primaries.values():
            if node not in (source, target):
                await self.set_slot(node, slot, "NODE", target)
        await self.reached(SlotStage("assigned", slot, source, target))

    async def claim(self, slots: Slots, target: str) -> None:
        """All at once, and with no keys: gossip tells the others, since its epoch is higher."""
        view = self.survey.views[target]
        taken = slots & view.assigned
        release: list[Words] = [("CLUSTER", "DELSLOTSRANGE", *ends_of(taken))] if taken else []
        add: Words = ("CLUSTER", "ADDSLOTSRANGE", *ends_of(slots))
        await self.console.pipeline(target, *release, add, ("CLUSTER", "BUMPEPOCH"))
        await self.reached(SlotsClaimed(slots.bit_count(), target))

    async def set_slot(self, node: str, slot: int, state: str, other: str | None = None) -> None:
        other_id = [self.survey.views[other].id] if other else []
        await self.console.call(node, "CLUSTER", "SETSLOT", slot, state, *other_id)

    async def keys_in(self, slot: int, node: str) -> list[bytes]:
        return sorted(await self.console.call(node, "CLUSTER", "GETKEYSINSLOT", slot, 100))


def key_text(key: bytes) -> str:
    """A user's keys need not be UTF-8."""
    return key.decode(errors="backslashreplace")
