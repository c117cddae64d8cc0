"""Mends what faults left of a move, by the rules of `redis-cli --cluster fix`.

- A slot that its owner is migrating to one other primary is moved to the end.
- Any other open slot gets its keys back on its owner, and is closed.
- A slot that nobody claims goes to a primary that has keys of it, or else to the first.
"""

from redquake_worlds.resharding import ReshardError, SlotStage
from redquake_worlds.resharding.forming import introduce
from redquake_worlds.resharding.moving import Mover
from redquake_worlds.resharding.planning import ALL_SLOTS, Slots, run_from, slots_in, union
from redquake_worlds.resharding.survey import Survey


def is_damaged(survey: Survey) -> bool:
    return bool(_open_slots(survey) or _unclaimed(survey))


async def repair(mover: Mover) -> None:
    """One round. Its effects must spread before the next."""
    survey = mover.survey
    if sum(slots.bit_count() for slots in survey.owned.values()) > _claimed(survey).bit_count():
        raise ReshardError("two primaries claim one slot")  # their epochs will settle that
    if unclaimed := _unclaimed(survey):
        await _cover(mover, unclaimed)
        return
    for slot in sorted(_open_slots(survey)):
        await _close(mover, slot)


async def further_agreement(mover: Mover) -> None:
    """Mend the disagreements that gossip alone would never end."""
    views = mover.survey.views
    for node, own in views.items():  # a MEET is given up if it gets no answer in time
        if unaware := [other for other, view in views.items() if own.id not in view.known]:
            await introduce(mover.console, node, unaware)
    await _raise_stale_epochs(mover)


async def _raise_stale_epochs(mover: Mover) -> None:
    """A node goes on naming a slot's old owner until the new one has the higher epoch."""
    survey = mover.survey
    for node in survey.primaries.values():
        own = survey.views[node]
        rivals = (each for view in survey.views.values() for each in view.owners.items())
        if any(
            rival != own.id and slots & own.slots and epoch >= own.owners[own.id][0]
            for rival, (epoch, slots) in rivals
        ):
            await mover.console.call(node, "CLUSTER", "BUMPEPOCH")


async def _cover(mover: Mover, slots: Slots) -> None:
    """A slot goes to a primary that has keys of it, or else to the first."""
    primaries = list(mover.survey.primaries.values())
    for node in primaries:
        keys = await mover.console.call(node, "KEYS", "*")
        if held := slots & union(slots_in(run_from(key)) for key in keys):
            await mover.claim(held, node)
            slots &= ~held
    if slots:
        await mover.claim(slots, primaries[0])


async def _close(mover: Mover, slot: int) -> None:
    """Finish the move if its owner has begun to give it away, and else undo it."""
    views, primaries = mover.survey.views, mover.survey.primaries.values()
    owner = next(node for node in primaries if views[node].slots >> slot & 1)
    takers = [
        node
        for node in primaries
        if node != owner and (slot in views[node].importing or await mover.keys_in(slot, node))
    ]
    for taker in takers:  # after a failover it has the keys, but does not know why
        await mover.set_slot(taker, slot, "NODE", owner)  # while importing, it heeds no gossip
        await mover.set_slot(taker, slot, "IMPORTING", owner)
    if len(takers) == 1 and slot in views[owner].migrating:
        await mover.set_slot(owner, slot, "MIGRATING", takers[0])
        await mover.migrate_keys(slot, owner, takers[0], "REPLACE")
        await mover.assign(slot, owner, takers[0])
        return
    await mover.set_slot(owner, slot, "STABLE")
    for taker in takers:
        await mover.migrate_keys(slot, taker, owner, "REPLACE")
    for node in primaries:
        await mover.set_slot(node, slot, "STABLE")
    await mover.reached(SlotStage("stable", slot, owner, owner))


def _open_slots(survey: Survey) -> set[int]:
    views = [survey.views[node] for node in survey.primaries.values()]
    return {slot for view in views for slot in view.importing | view.migrating}


def _claimed(survey: Survey) -> Slots:
    return union(survey.owned.values())


def _unclaimed(survey: Survey) -> Slots:
    return ALL_SLOTS & ~_claimed(survey)
