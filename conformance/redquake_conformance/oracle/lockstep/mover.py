"""Runs one step of a slot move, and waits until the cluster has heard of it."""

from collections.abc import Iterator
from dataclasses import dataclass

from redquake_conformance.execute.clients import Clients
from redquake_conformance.oracle.compare import Mismatch
from redquake_conformance.oracle.difference import Difference
from redquake_conformance.oracle.engine.cluster_model import ClusterModel
from redquake_conformance.oracle.engine.judge import Judge
from redquake_conformance.oracle.engine.model import Prediction
from redquake_conformance.oracle.engine.slot_move import SlotMove
from redquake_conformance.oracle.engine.timing import Timing
from redquake_conformance.story.slot_steps import AtomicMove, Migrate, SlotStep
from redquake_conformance.story.steps import Step
from redquake_conformance.tally import Tally
from redquake_conformance.target.cluster import GOSSIP_SECONDS
from redquake_reference.wire import OK, Error, Reply
from redquake_worlds.external.connection import PATIENT_SECONDS, Breakage, Broken

_NOT_DONE = Mismatch("hang", "does not complete")
_NOT_SPREAD = Mismatch("hang", "does not reach the other nodes")


@dataclass
class Mover:
    model: ClusterModel
    clients: Clients
    judge: Judge
    timing: Timing
    tally: Tally

    def execute(self, step: Step, slot_step: SlotStep, began_ms: int) -> Iterator[Difference]:
        """`slot_step` is the step's meaning, with its key under the run's prefix."""
        numbering, move = self.model.numbering, SlotMove.of(self.model, slot_step)
        old_owner = move.owner
        expected = move.take(step.client, slot_step, began_ms)
        numbering.cluster.borrow(move.slot)
        is_atomic = isinstance(slot_step, AtomicMove)
        earlier = {each.id for each in numbering.cluster.migrations()} if is_atomic else set()
        try:
            self.clients.send([step], [numbering.as_sent(slot_step)])
            # A node may first sync its configuration to disk, or wait for its replicas.
            actual = self._without_password(self.clients.reply(step.client, PATIENT_SECONDS))
        except Broken as broken:
            hang = Mismatch("hang", broken.how.value)
            yield Difference(hang, step.command, expected, broken, step.client)
            return
        if isinstance(slot_step, Migrate):
            self.timing.migrated(began_ms)
        if is_atomic and not isinstance(actual, Error):
            if failure := self._failure_of_migration(earlier):
                yield Difference(
                    _NOT_DONE, step.command, "a migration that completes", failure, step.client
                )
                return
            actual = OK  # in place of Redis's id for it
        self.tally.slot_move_steps[slot_step.kind] += 1
        yield from self.judge.judge(step, Prediction(expected), actual)
        owner = move.owner
        if owner is None or owner == old_owner:
            return
        if numbering.cluster.agrees(move.slot, numbering.primaries[owner], GOSSIP_SECONDS):
            numbering.cluster.wait_for_one_epoch()
            self.tally.slot_moves += 1
        else:
            wanted = f"every primary names node {owner} as the slot's owner"
            late = Broken(Breakage.SILENT, f"some still do not after {GOSSIP_SECONDS:.0f} s")
            yield Difference(_NOT_SPREAD, step.command, wanted, late, step.client)

    def _failure_of_migration(self, earlier: set[bytes]) -> Broken | None:
        """Waits for the one that is not among `earlier`."""
        cluster = self.model.numbering.cluster
        cluster.migrations_end(GOSSIP_SECONDS)
        ours = [each for each in cluster.migrations() if each.id not in earlier]
        if not ours or any(each.has_succeeded for each in ours):  # then the owner will tell
            return None
        return Broken(Breakage.SILENT, f"its state is {ours[0].state} {ours[0].error}".strip())

    def _without_password(self, reply: Reply) -> Reply:
        """An error may repeat MIGRATE's arguments, even cut short."""
        if isinstance(reply, Error) and self.model.numbering.address_of(0).password is not None:
            return Error(reply.message.partition("AUTH")[0] or reply.code)
        return reply
