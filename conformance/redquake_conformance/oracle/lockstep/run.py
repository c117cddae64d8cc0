"""Runs steps on the target and on the model, on fresh keys and fresh connections."""

import time
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from redquake_conformance.execute.clients import ClusterClients
from redquake_conformance.execute.session import Session, can_follow
from redquake_conformance.oracle.compare import WRONG_VALUE, Mismatch
from redquake_conformance.oracle.difference import Difference, NotJudged
from redquake_conformance.oracle.engine.cluster_model import ClusterModel
from redquake_conformance.oracle.engine.meter import SEARCH_DATA_BYTES, Meter
from redquake_conformance.oracle.engine.oracle import EngineOracle
from redquake_conformance.oracle.engine.predictability import SENT_ALONE, is_predictable
from redquake_conformance.oracle.engine.throttle_keys import ThrottleKeys, throttled_keys
from redquake_conformance.oracle.lockstep.listening import Listening
from redquake_conformance.oracle.lockstep.mover import Mover
from redquake_conformance.oracle.lockstep.reader import Reader
from redquake_conformance.oracle.lockstep.router import Router
from redquake_conformance.oracle.lockstep.stepper import Stepper
from redquake_conformance.story.steps import (
    LAST_DUMP,
    PING,
    REPLICA,
    Setup,
    Step,
    Words,
    keys_of,
    may_block,
    may_write,
    name_of,
)
from redquake_conformance.tally import Tally
from redquake_conformance.target.numbering import Numbering
from redquake_conformance.target.safety import refusal
from redquake_conformance.target.target import Target
from redquake_worlds.external.connection import Broken
from redquake_worlds.external.footprint import CONNECTION_BYTES, HISTOGRAM_BYTES

_WRITES_ALL_THE_SAME = Mismatch("state", "changes the data although it answers 0")


class ReadBack(Enum):
    """Which keys are read after a write."""

    NONE = auto()  # reads can hide a bug, and they cost time
    NAMED = auto()
    ALL = auto()


class Patience(NamedTuple):
    reply_s: float
    settle_s: float  # for a client to become blocked, or to show that it was woken


class Run:
    def __init__(
        self,
        target: Target,
        tally: Tally,
        read_back: ReadBack,
        patience: Patience,
        prefix: bytes,
        home_slot: int,
    ) -> None:
        """On a cluster, the owner of `home_slot` is the steps' node 0."""
        self.target = target
        self.prefix = prefix
        self.read_back = read_back
        self.differences: list[Difference] = []
        self.over = False
        self.judged = True  # False if it ended because nothing could be concluded
        self.disturbed = False  # by somebody else's resharding
        self._tally = tally
        self._router = router = _router_for(target, patience, prefix, home_slot)
        clients = router.clients if router else None
        self._session = session = Session(target, patience.reply_s, prefix, clients)
        oracle = EngineOracle(target, prefix, tally, router.model if router else None)
        self.model = model = oracle.model
        self._clients, self._timing, self._judge = session.clients, oracle.timing, oracle.replies
        mover = (
            Mover(router.model, self._clients, self._judge, self._timing, tally) if router else None
        )
        self._stepper = Stepper(session, oracle, mover, patience.settle_s)
        self.steps = self._stepper.steps
        self._reader = Reader(session, oracle, tally, router)
        self._listening = Listening(self._stepper, self._reader, tally)
        self._throttle_keys = ThrottleKeys(model, prefix, target.databases)
        memory = target.memory
        self._meter = Meter(target) if memory.protects and memory.has_limit else None
        self._unsent: list[Step] = []
        self._batch_bytes = 0  # of the unsent steps' words
        self._unsent_bytes = 0  # that they may add to the target's data
        self._seen: set[tuple[Mismatch, Words]] = set()
        self._had_keys: dict[Words, bool | None] = {}
        self._has_waited = False

    @property
    def steps_judged(self) -> int:
        """Of those that it was given."""
        added = self._router.askings_added if self._router else 0
        return len(self.steps) - added if self.judged else 0

    def close(self) -> None:
        self.over = True
        try:
            self._clients.close_all()
            is_excused = self._router is not None and self._router.finish(self.differences)
        finally:
            self._listening.put_back()
            self._session.close()
        if is_excused:
            self.differences, self.disturbed = [], True
            self._tally.disturbed_runs += 1
        if self.differences:  # an evicted key would explain them
            self.target.memory.check()

    def execute(self, steps: Iterable[Step]) -> None:
        """Skips what is unsafe or cannot be predicted. Stops once target and model have parted."""
        for step in steps:
            if self._router is None:
                self._offer(step)
            else:
                if not self._router.stays(step):
                    self._flush()
                for routed in self._router.route(step):
                    self._offer(routed)
            if self.over:
                return
        self._flush()

    def _offer(self, step: Step) -> None:
        name = name_of(step.command)
        silent = self.model.client(step.client).silence is not None
        alone = (
            name in SENT_ALONE
            or self._listening.is_on
            or silent
            or self.target.hangs_up_after_errors
        )
        alone |= not self.target.disposable and bool(throttled_keys(step.command))
        if self._unsent and (alone or not can_follow(self._unsent[-1], self._batch_bytes, step)):
            self._flush()
        if not self.over and self._may_send(step, name) and self._fits(step):
            self._unsent.append(step)
            if alone or not step.pipelined:
                self._flush()
            else:
                self._batch_bytes += sum(map(len, step.command))

    def _fits(self, step: Step) -> bool:
        """A run that outgrows both its allowance and the target's room ends here."""
        if self._meter is None:
            return True
        growth_bytes = self._meter.add(step)
        self._unsent_bytes += growth_bytes
        is_large = growth_bytes and self._meter.peak_bytes > SEARCH_DATA_BYTES
        if is_large and not self.target.memory.can_spend(self._meter.peak_bytes):
            self.over, self._unsent = True, []
            self._tally.outgrown_runs += 1
        return not self.over

    def _flush(self) -> None:
        batch, self._unsent, self._batch_bytes = self._unsent, [], 0
        if batch:
            self._execute_batch(batch)

    def finish(self) -> None:
        """Make sure that nothing more is coming on any connection, and read every key."""
        self.execute(
            Step(client, PING) for client in sorted(self._clients.open) if client < REPLICA
        )
        writes = [step.command for step in self.steps if may_write(step.command)]
        if writes and not self.over:
            self._read_state(self._session.keys, writes)

    def _may_send(self, step: Step, name: str) -> bool:
        return (
            self.target.can_send(name)
            # Where we send a PING after each error, a replayed story would gain one each time.
            and not (
                self.target.hangs_up_after_errors
                and self.steps[-1:] == [step] == [Step(step.client, PING)]
            )
            and (step.client != REPLICA or self.target.replica is not None)
            and (self._stepper.has_dump or LAST_DUMP not in step.command)
            and refusal(step.command, self.target) is None
            and is_predictable(step, self.model, self.steps, self.prefix)
            and self._listening.admits(step, name)
            and (self._router is None or self._router.has_one_outcome(step))
            and (self.target.disposable or self._throttle_keys.admit(step))
        )

    def _execute_batch(self, batch: list[Step]) -> None:
        if batch[-1].pipelined:
            batch[-1] = batch[-1]._replace(pipelined=False)
        if batch[0].gap_ms:
            time.sleep(batch[0].gap_ms / 1000)
            self._has_waited = True
        self.target.memory.spend(self._unsent_bytes + CONNECTION_BYTES + HISTOGRAM_BYTES)
        self._unsent_bytes = 0
        for step in batch:
            self._session.prepare_for(step.command)
        writes = [] if self.read_back is ReadBack.NONE else self._writes(batch)
        began_ms = self._timing.begin()
        for step in batch:
            self._had_keys[step.command] = self._has_keys(step) if len(batch) == 1 else None
        exchange = self._stepper.execute(batch, began_ms)
        self._collect(self._listening.around(batch[0], exchange, began_ms), began_ms)

        # A wrong value is often only the visible part of wrong data, which is the better finding.
        wrong_value = self.judged and self.over and self.differences[-1].mismatch == WRONG_VALUE
        if writes and (wrong_value or not self.over) and not self._listening.would_hear_reads:
            if wrong_value and may_block(woken := self.differences[-1].culprit):
                writes += [woken] * may_write(woken)  # it ran after the write that woke it
            named = [key for write in writes for key in keys_of(write)]
            everything = self.read_back is ReadBack.ALL or not named
            seen = len(self.differences)
            self._read_state(self._session.keys if everything else named, writes)
            if wrong_value and any(found.aspect for found in self.differences[seen:]):
                del self.differences[seen - 1]
        if self.target.hangs_up_after_errors:
            failed = self._clients.just_failed
            self.execute([Step(client, PING) for client in failed if failed[client] != PING])

    def _has_keys(self, step: Step) -> bool | None:
        client = self.model.client(step.client)
        keys = keys_of(self._session.prefixed(step.command))
        if not keys or client.transaction is not None:
            return None
        database = client.database.number
        if self._has_waited and any(self.model.deadline_ms(database, key) for key in keys):
            return None  # they may have expired
        return any(self.model.value(database, key) is not None for key in keys)

    def _writes(self, batch: list[Step]) -> list[Words]:
        """The commands that may change data when `batch` runs."""
        with_setup = self.read_back is ReadBack.ALL
        commands = [step.command for step in batch if with_setup or type(step) is not Setup]
        if self.model.client(batch[0].client).transaction is not None:
            if not any(name_of(command) in ("EXEC", "DISCARD", "RESET") for command in commands):
                return []
            commands = [*self._judge.queued[batch[0].client], *commands]
        return list(filter(may_write, commands))

    def _read_state(self, keys: Iterable[bytes], writes: Sequence[Words]) -> None:
        began_ms = self._timing.begin()
        self._collect(self._reader.compare(keys, writes, self.steps, began_ms), began_ms)

    def _collect(self, differences: Iterator[Difference], began_ms: int) -> None:
        found = []
        try:
            for difference in differences:
                if self._is_news(difference):
                    difference.steps = list(self.steps)
                    difference.prefix = self.prefix
                    difference.protocol = self.model.client(difference.client).protocol
                    difference.had_keys = self._had_keys.get(difference.culprit)
                    if difference.aspect and difference.culprit in self._stepper.declined:
                        difference.mismatch = _WRITES_ALL_THE_SAME
                    found.append(difference)
                if difference.ends_run:
                    self.over = True
                    break
            broke = bool(found) and isinstance(found[-1].actual, Broken)
            ended_ms = self.target.clock.now_ms()
            if (
                self._timing.was_ambiguous(began_ms, self.model.deadlines_ms, ended_ms)
                and not broke
            ):
                raise NotJudged
        except NotJudged:
            self.over, self.judged = True, False
        else:
            self.differences += found

    def _is_news(self, difference: Difference) -> bool:
        """A target that gets every reply's type wrong would otherwise fill the memory."""
        if difference.ends_run or difference.mismatch.severity == "value":
            return True
        kind = (difference.mismatch, difference.blamed[:1])
        is_new = kind not in self._seen
        self._seen.add(kind)
        return is_new


def _router_for(target: Target, patience: Patience, prefix: bytes, home_slot: int) -> Router | None:
    if target.cluster is None:
        return None
    numbering = Numbering(target.cluster, home_slot)
    clients = ClusterClients(target, patience.reply_s, numbering)
    is_redis_7_0 = not target.identity.is_lenient and target.profile.is_among("redis 7.0 to 7.2")
    return Router(ClusterModel(numbering, target.profile), clients, prefix, is_redis_7_0)
