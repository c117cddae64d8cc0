"""Turns steps into exchanges, on fresh keys and connections, and leaves nothing behind."""

import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import compress, islice
from operator import attrgetter, ne
from typing import NamedTuple

from redquake_conformance.execute.clients import Clients
from redquake_conformance.execute.scans import SCANS, whole_scan
from redquake_conformance.replies import plain
from redquake_conformance.story.notices import LAST_ID
from redquake_conformance.story.prefixing import key_under_prefix, under_prefix
from redquake_conformance.story.steps import LAST_DUMP, Step, Words, filled_in, name_of
from redquake_conformance.target.admission import check_allowed, refused
from redquake_conformance.target.safety import THROTTLE, called_command, selects_in_a_script
from redquake_conformance.target.server_state import ServerState
from redquake_conformance.target.target import Target
from redquake_reference.wire import Reply
from redquake_worlds.external.connection import PATIENT_SECONDS, Breakage, Broken, Unreachable
from redquake_worlds.external.footprint import CONNECTION_BYTES, HISTOGRAM_BYTES, request_bytes
from redquake_worlds.external.naming import new_prefix

MAX_PIPELINE_BYTES = 1 << 16  # we read nothing until all of it is written

_COMMAND = attrgetter("command")
_CROSS_DATABASES = {"SELECT", "MOVE", "COPY", "SWAPDB", "RESET"}


class Exchange(NamedTuple):
    """One step, and what came back. The target ran it between the two times."""

    step: Step
    command: Words  # under the prefix; LAST_DUMP and LAST_ID are each server's own, so they stay
    reply: Reply | Broken
    began_ms: int  # by the target's clock
    sent_ns: int  # by time.monotonic_ns, which all processes of a machine share
    replied_ns: int

    @property
    def took_ms(self) -> int:
        return (self.replied_ns - self.sent_ns) // 1_000_000 + 1


class Session:
    """Close it. By default, all its keys are in one slot, and its clients on that slot's node."""

    def __init__(
        self,
        target: Target,
        timeout_s: float = PATIENT_SECONDS,
        prefix: bytes | None = None,
        clients: Clients | None = None,
    ) -> None:
        self.target = target
        self.prefix = prefix = prefix or new_prefix(as_tag=target.is_sharded)
        self.clients = clients or Clients(target, timeout_s, self.prefix)
        self.keys: dict[bytes, None] = {}  # bare, in the order of their first mention
        self.databases = [target.address.database]
        self.stand_ins: dict[bytes, bytes] = {}  # for LAST_DUMP and LAST_ID
        # Most commands are asked for more than once.
        self.prefixed = cache(lambda command: under_prefix(command, prefix))
        self._prepared: set[Words] = set()
        self._server_state = ServerState(target)
        if target.disposable and target.can_send("FLUSHALL"):
            target.tidy([(b"FLUSHALL",)])

    def run(self, steps: Sequence[Step]) -> list[Exchange]:
        """Steps that each have one reply, in order, until a connection breaks."""
        self.admit(steps)
        exchanges: list[Exchange] = []
        for batch in _batches(steps):
            if batch[0].gap_ms:
                time.sleep(batch[0].gap_ms / 1000)
            exchanges += self.send(batch, self.target.clock.now_ms())
            if isinstance(exchanges[-1].reply, Broken):
                break
        return exchanges

    def admit(self, steps: Sequence[Step]) -> None:
        """Raises UsageError if a step must not go to the target. Else all are ready for `send`."""
        for number, step in enumerate(steps, 1):
            check_allowed(number, step, self.target)
            is_throttle = name_of(called_command(step.command) or step.command) == THROTTLE
            if is_throttle and not self.target.disposable:  # only a model knows who wrote its key
                raise refused(number, step, "could crash the server, so it needs --disposable")
        size_bytes = sum(request_bytes(step.command) for step in steps)
        self.target.memory.spend(size_bytes + CONNECTION_BYTES + HISTOGRAM_BYTES)
        for step in steps:
            self.prepare_for(step.command)

    def prepare_for(self, command: Words) -> None:
        """Call this before `command` is sent, so that nothing it makes can be left behind."""
        if command in self._prepared:
            return
        name, before = name_of(command), (len(self.keys), len(self.databases))
        sent = self.prefixed(command)
        if not name.endswith(("SUBSCRIBE", "PUBLISH", "TRACKING")):
            for bare in compress(command, map(ne, command, sent)):
                self.keys[bare] = None
        called = name_of(called_command(command) or command)
        if called in _CROSS_DATABASES or selects_in_a_script(command):
            self.databases = self.target.databases
        if (len(self.keys), len(self.databases)) != before:
            noted = before[0] if len(self.databases) == before[1] else 0
            keys = [self.prefix + key for key in islice(self.keys, noted, None)]
            self.target.note(keys, self.databases)
        self._server_state.prepare_for(command)
        self._prepared.add(command)

    def send(self, batch: Sequence[Step], began_ms: int) -> list[Exchange]:
        """One write by one client. A broken connection ends the list. A scan is sent alone."""
        commands = [*map(self.prefixed, map(_COMMAND, batch))]
        exchanges: list[Exchange] = []
        sent_ns = time.monotonic_ns()
        for at, reply in enumerate(self._replies(batch, commands)):
            step, command = batch[at], commands[at]
            exchanges.append(Exchange(step, command, reply, began_ms, sent_ns, time.monotonic_ns()))
            if not isinstance(reply, Broken):
                note_stand_in(self.stand_ins, command, reply)
        return exchanges

    def _replies(self, batch: Sequence[Step], commands: list[Words]) -> Iterator[Reply | Broken]:
        try:
            if name_of(commands[0]) in SCANS:
                yield whole_scan(commands[0], lambda words: self.call(batch[0], words))
                return
            if self.stand_ins:
                commands = [filled_in(each, self.stand_ins) for each in commands]
            self.clients.send(batch, commands)
            for step in batch:
                yield self.clients.reply(step.client)
        except Unreachable as error:
            yield Broken(Breakage.CLOSED, f"no connection: {error}")
        except Broken as broken:
            yield broken

    def call(self, step: Step, command: Words) -> Reply:
        """Sends `command`, as it is, in the manner of `step`. Raises Broken."""
        self.clients.send([step], [command])
        return self.clients.reply(step.client)

    def close(self) -> None:
        self.clients.close_all()
        keys = [key_under_prefix(key, self.prefix) for key in self.keys]
        self.target.delete(keys, self.databases, self.clients.timeout_s)
        self._server_state.put_back()


def note_stand_in(stand_ins: dict[bytes, bytes], command: Words, reply: Reply) -> None:
    """Keeps what later steps mean by LAST_DUMP or LAST_ID, if this reply says so."""
    name = name_of(command)
    if name in ("DUMP", "FUNCTION DUMP"):
        stand_ins.pop(LAST_DUMP, None)
        if isinstance(payload := plain(reply), bytes) and payload != b"QUEUED":
            stand_ins[LAST_DUMP] = payload
    elif name == "CLIENT ID" and type(client_id := plain(reply)) is int:
        stand_ins[LAST_ID] = b"%d" % client_id


def can_follow(last: Step, batch_bytes: int, step: Step) -> bool:
    """Whether it can go in the same write as a batch that ends in `last`."""
    return step.client == last.client and not step.gap_ms and batch_bytes < MAX_PIPELINE_BYTES


def _batches(steps: Iterable[Step]) -> list[list[Step]]:
    batches: list[list[Step]] = []
    batch_bytes = 0
    for step in steps:
        last = batches[-1][-1] if batches else None
        follows = last and last.pipelined and can_follow(last, batch_bytes, step)
        if not (last and follows and SCANS.isdisjoint(map(name_of, (last.command, step.command)))):
            batches.append([])
            batch_bytes = 0
        batches[-1].append(step)
        batch_bytes += sum(map(len, step.command))
    return batches
