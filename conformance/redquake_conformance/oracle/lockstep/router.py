"""Takes each step of a run on a cluster to its node, as a client that knows the slots would."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from redquake_conformance.execute.clients import ClusterClients
from redquake_conformance.oracle.difference import Difference
from redquake_conformance.oracle.engine.cluster_model import ClusterModel, Place
from redquake_conformance.oracle.engine.predictability import is_in_the_middle
from redquake_conformance.oracle.engine.slot_move import SlotMove
from redquake_conformance.story.prefixing import under_prefix
from redquake_conformance.story.slot_steps import slot_step
from redquake_conformance.story.steps import ASKING, READER, Step, Words, keys_of, name_of
from redquake_reference.engine import find_command
from redquake_reference.slots import key_slot

# These reach every node over the bus, at a moment that we cannot know. So they all use one node.
_BROADCASTING = ("PUBLISH", "SUBSCRIBE", "PSUBSCRIBE")


@dataclass
class Router:
    model: ClusterModel
    clients: ClusterClients
    prefix: bytes
    is_redis_7_0: bool

    def __post_init__(self) -> None:
        self._slots = {self.model.numbering.home_slot}  # all that the run has named
        self.askings_added = 0

    def stays(self, step: Step) -> bool:
        """Whether it goes where its client is, whatever the steps that are still unsent do."""
        home = SlotMove(self.model, self.model.numbering.home_slot)
        is_settled = step.node is not None or home.migration is None
        return is_settled and self._place_for(step) == Place(self.model.node_of(step.client))

    def route(self, step: Step) -> list[Step]:
        """Connect the step's client to its node, and give what is to be run there."""
        self._slots.update(map(key_slot, self._keys_of(step.command)))
        place = self._place_for(step)
        if place is None:
            return []
        steps = self.told(step, place)
        self.askings_added += place.asking
        self._switch(step.client, place.node)
        return steps

    def told(self, step: Step, place: Place) -> list[Step]:
        """A story says where a client changes nodes, unless that turns on the run's prefix."""
        changes = place.node != self.model.node_of(step.client)
        home_slot = self.model.numbering.home_slot
        is_fixed = all(key_slot(key) == home_slot for key in self._keys_of(step.command)[:1])
        node = place.node if (changes or place.asking) and is_fixed else step.node
        if place.asking:
            return [Step(step.client, ASKING, step.gap_ms, node=node), step._replace(gap_ms=0)]
        return [step._replace(node=node)]

    def route_reads(self, reads: Sequence[Words]) -> Iterator[tuple[Place, list[Words]]]:
        """Each batch, while the reader is connected to the node that has its keys."""
        for place, batch in groupby(reads, self._place_of):
            self._switch(READER, place.node)
            yield place, list(batch)

    def has_one_outcome(self, step: Step) -> bool:
        """Ask this once the step has been routed to its node."""
        node = self.model.node_of(step.client)
        if move := slot_step(under_prefix(step.command, self.prefix)):
            slot_move = SlotMove.of(self.model, move)
            is_sure = slot_move.has_one_outcome(node, move, is_redis_7_0=self.is_redis_7_0)
            return is_sure and not self._is_tied(step.client)
        return node == 0 or name_of(step.command) not in _BROADCASTING

    def finish(self, differences: Sequence[Difference]) -> bool:
        """Undo the run's slot move. Says whether somebody else's could explain the differences."""
        cluster = self.model.numbering.cluster
        if cluster.has_borrowed:
            cluster.give_back()
            return False
        misrouted = any(found.may_be_misrouted for found in differences)
        return bool(differences) and cluster.was_disturbed(self._slots, by_any_move=misrouted)

    def _place_for(self, step: Step) -> Place | None:
        """None if the step names a node for which its client cannot leave."""
        here = Place(self.model.node_of(step.client))
        if step.node is not None:
            can_go = step.node < len(self.model.nodes) and not self._is_tied(step.client)
            return Place(step.node) if can_go or step.node == here.node else None
        if self._is_tied(step.client) or self.model.client(step.client).asking:
            return here
        if self._keys_of(step.command) and not slot_step(step.command):
            return self._place_of(step.command)
        if name_of(step.command) == "MULTI":
            owner = SlotMove(self.model, self.model.numbering.home_slot).owner
            return here if owner is None else Place(owner)
        return Place(0) if name_of(step.command) in _BROADCASTING else here

    def _place_of(self, command: Words) -> Place:
        entry = find_command(command)
        are_channels = entry is not None and entry.group == "pubsub"
        return self.model.place_of(self._keys_of(command), are_channels=are_channels)

    def _keys_of(self, command: Words) -> list[bytes]:
        return [self.prefix + key for key in keys_of(command)]

    def _is_tied(self, number: int) -> bool:
        client = self.model.client(number)
        return is_in_the_middle(client) or bool(client.silence or client.tracking)

    def _switch(self, client: int, node: int) -> None:
        if node != self.model.node_of(client):
            self.model.switch(client, node)
            self.clients.switch(client, node)
