"""One node's view of the cluster: the members, their slots and the epochs. It does no I/O."""

from redquake_reference.address import Address
from redquake_reference.cluster.member import Member
from redquake_reference.cluster.records import StoredNode, StoredTable
from redquake_reference.cluster.slot_set import NO_SLOTS, SlotSet
from redquake_reference.engine.routing import Routing


class NodeTable:
    """Every change sets `is_changed`. The node stores the table before it acts on one."""

    def __init__(self, stored: StoredTable) -> None:
        self.me = _member(stored.me)
        self.others = {each.id: _member(each) for each in stored.others}
        self.current_epoch = stored.current_epoch
        self.voted_epoch = stored.voted_epoch
        self.routing = Routing(self.me, primary=self.find(self.me.primary_id))
        self.voters: list[Member] = []  # the primaries that own a slot
        self.is_changed = True
        for each, member in zip((stored.me, *stored.others), self.members, strict=True):
            if each.slots:
                self.assign(SlotSet.of(each.slots), member)
        self.routing.migrating = self._moves(stored.migrating)
        self.routing.importing = self._moves(stored.importing)

    def stored(self) -> StoredTable:
        return StoredTable(
            self.me.stored(),
            tuple(each.stored() for each in self.others.values()),
            self.current_epoch,
            self.voted_epoch,
            {slot: member.id for slot, member in self.routing.migrating.items()},
            {slot: member.id for slot, member in self.routing.importing.items()},
        )

    @property
    def members(self) -> list[Member]:
        return [self.me, *self.others.values()]

    @property
    def majority(self) -> int:
        return len(self.voters) // 2 + 1

    def find(self, node_id: str | None) -> Member | None:
        return self.me if node_id == self.me.id else self.others.get(node_id or "")

    def head_of(self, member: Member) -> Member:
        """The primary of its shard, as far as that is known."""
        return self.find(member.primary_id) or member

    def replicas_of(self, primary: Member) -> list[Member]:
        return [each for each in self.members if each.primary_id == primary.id]

    def newer_owner(self, slots: SlotSet, config_epoch: int) -> Member | None:
        """One that holds some of these slots by a later claim."""
        newer = (each for each in self.voters if each.config_epoch > config_epoch)
        return next((each for each in newer if each.claimed & slots), None)

    def add(self, node_id: str, address: Address, bus_port: int) -> Member:
        member = self.others[node_id] = Member(address, node_id, bus_port)
        self.is_changed = True
        return member

    def remove(self, member: Member) -> None:
        self.assign(member.slots, None)
        del self.others[member.id]
        for moves in (self.routing.migrating, self.routing.importing):
            for slot in [slot for slot, partner in moves.items() if partner is member]:
                del moves[slot]

    def relocate(self, member: Member, address: Address, bus_port: int) -> None:
        if (address, bus_port) != (member.address, member.bus_port):
            member.address, member.bus_port = address, bus_port
            self.is_changed = True

    def assign(self, slots: SlotSet, owner: Member | None) -> None:
        for member in self.members:
            if member is owner:
                member.slots |= slots
                member.disowned -= slots
            elif member.slots & slots:
                member.slots -= slots
        for first, last in slots.spans:
            self.routing.owners[first : last + 1] = [owner] * (last + 1 - first)
        self.voters = [each for each in self.members if each.slots]
        self.is_changed = True

    def set_role(self, member: Member, primary_id: str | None) -> None:
        if member.primary_id == primary_id:
            return
        member.primary_id = primary_id
        self.assign(NO_SLOTS if primary_id is None else member.slots, None)
        if member is self.me:
            self.routing.primary = self.find(primary_id)
            self.end_moves()

    def end_moves(self) -> None:
        self.routing.migrating.clear()
        self.routing.importing.clear()
        self.is_changed = True

    def see_epoch(self, epoch: int) -> None:
        if epoch > self.current_epoch:
            self.current_epoch, self.is_changed = epoch, True

    def set_config_epoch(self, member: Member, epoch: int) -> None:
        member.config_epoch, self.is_changed = epoch, True
        self.see_epoch(epoch)

    def outrank_all(self) -> bool:
        """Take a new epoch without asking anyone, unless ours is the latest already."""
        if 0 < self.me.config_epoch == self.current_epoch:
            return False
        self.set_config_epoch(self.me, self.current_epoch + 1)
        return True

    def _moves(self, partner_ids: dict[int, str]) -> dict[int, Member]:
        return {slot: found for slot, each in partner_ids.items() if (found := self.find(each))}


def _member(stored: StoredNode) -> Member:
    return Member(
        stored.address, stored.id, stored.bus_port, stored.primary_id, stored.config_epoch
    )
