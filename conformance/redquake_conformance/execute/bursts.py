"""Sends rounds, so that the commands of a burst reach the target together, and times each reply."""

import math
import selectors
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from random import Random
from typing import NamedTuple

from redquake_conformance.execute.session import Session, note_stand_in
from redquake_conformance.story.barrier import release, wait_at_barrier
from redquake_conformance.story.rounds import READS_OF_TYPE, Operation, Round, may_wait
from redquake_conformance.story.steps import PING, Step, Words, about, filled_in, name_of
from redquake_conformance.target.target import Target
from redquake_reference.wire import Reply, encode_command
from redquake_worlds.external.connection import Breakage, Broken, Unreachable
from redquake_worlds.external.naming import new_prefix

_PAUSES_S = (0.0, 0.0, 0.00005, 0.0002, 0.0004)  # so that a reader falls inside another's command
_TIME_TO_BLOCK_S = 0.02
_ROUNDS_IN_A_SESSION = 50  # new keys may fall to other threads or shards


@dataclass(eq=False)
class Call:
    """An operation as it went. The target ran it between the two times."""

    steps: Operation
    commands: list[Words]  # under the prefix
    replies: list[Reply] = field(default_factory=list)
    sent_ns: int = 0
    replied_ns: float = math.inf

    def __post_init__(self) -> None:
        self.client = self.steps[0].client
        self.may_wait = may_wait(self.commands[0])

    @property
    def is_answered(self) -> bool:
        return len(self.replies) == len(self.steps)


@dataclass
class History:
    prefix: bytes
    began_ms: int  # by the target's clock
    ended_ms: int = 0
    setup: list[Call] = field(default_factory=list)
    burst: list[Call] = field(default_factory=list)
    read_back: list[Call] = field(default_factory=list)
    broken: tuple[Call, Broken] | None = None
    barrier: list[Call] = field(default_factory=list)  # its waits and pushes, which are not judged

    @property
    def unanswered(self) -> list[Call]:
        return [call for call in self.burst if not call.is_answered]


class Write(NamedTuple):
    operations: Sequence[Operation]  # of one client
    pause_s: float | None  # after it; with None, until its replies have come
    is_primed: bool = False  # if it begins a transaction, all but EXEC goes before the burst


def at_once(order: Sequence[Operation], random: Random) -> list[Write]:
    """Mostly back to back, in a write for each client; or else a little spread out."""
    is_primed = random.random() < 0.7
    if random.random() < 0.3:
        return [Write([operation], random.choice(_PAUSES_S)) for operation in order]
    pause_s = random.choice(_PAUSES_S)
    return [
        Write(write.operations, 0 if at else pause_s, is_primed)
        for at, write in enumerate(client_by_client(order))
    ]


def client_by_client(order: Sequence[Operation]) -> list[Write]:
    clients = dict.fromkeys(operation[0].client for operation in order)
    return [Write([each for each in order if each[0].client == client], 0) for client in clients]


def in_turn(order: Iterable[Operation]) -> list[Write]:
    return [Write([*own], None) for _, own in groupby(order, lambda each: each[0].client)]


def any_order(round_: Round, random: Random, *, first_leads: bool = False) -> list[Operation]:
    """Each client's operations keep their order."""
    queues: defaultdict[int, deque[Operation]] = defaultdict(deque)
    for operation in round_.burst:
        queues[operation[0].client].append(operation)
    # The others can fall inside a command only if it has begun.
    order = [queues[round_.burst[0][0].client].popleft()] if first_leads else []
    while clients := [client for client, queue in queues.items() if queue]:
        order.append(queues[random.choice(clients)].popleft())
    return order


class Sender:
    """Close it. Its connections outlast a round, as a new one is slow to get its first reply."""

    def __init__(self, target: Target, *, tagged: bool, unread: Collection[str] = ()) -> None:
        """The commands in `unread` are not used to read keys back."""
        self._target, self._tagged, self._unread = target, tagged, unread
        self._session: Session | None = None
        self._selector: selectors.BaseSelector | None = None
        self._awaited: defaultdict[int, deque[Call]] = defaultdict(deque)
        self._rounds_left = 0

    def run(
        self, round_: Round, writes: Sequence[Write], patience_s: float, *, at_barrier: bool = False
    ) -> History:
        """Clients that block may still wait afterwards. Raises UsageError if a step is unsafe."""
        session = self._fresh_session()
        session.admit(round_.steps)
        self._rounds_left -= 1
        leaves_a_library = any(step.command[0] == b"FUNCTION" for step in round_.setup)
        if _leaves_a_watch(round_) or leaves_a_library or len(session.databases) > 1:
            self._rounds_left = 0
        self._history = history = History(session.prefix, self._target.clock.now_ms())
        self._patience_s = patience_s
        self._connect(round_.clients)
        history.setup = self._send(in_turn((step,) for step in round_.setup))
        for call in history.setup:
            if call.is_answered:
                note_stand_in(session.stand_ins, call.commands[0], call.replies[0])
        history.burst = self._send_at_barrier(writes) if at_barrier else self._send(writes)
        self._read_back(round_)
        history.ended_ms = self._target.clock.now_ms()
        return history

    def await_blocked(self, seconds: float) -> None:
        """For the last round. A target that stands still meanwhile gets the time again."""
        history = self._history
        self._receive_until(history.unanswered, seconds)
        if history.unanswered:
            self._target.is_alive()
            self._receive_until(history.unanswered, seconds / 4)
        history.ended_ms = self._target.clock.now_ms()

    def _fresh_session(self) -> Session:
        session = self._session
        if session and self._rounds_left and not any(self._awaited.values()):
            session.stand_ins.clear()
            if self._target.tidy([(b"DEL", session.prefix + key) for key in session.keys]):
                return session
        self.close()
        self._session = Session(self._target, prefix=new_prefix(as_tag=self._tagged))
        self._selector = selectors.DefaultSelector()
        self._rounds_left = _ROUNDS_IN_A_SESSION
        return self._session

    def _connect(self, clients: Iterable[int]) -> None:
        assert self._session and self._selector
        new = [client for client in clients if client not in self._session.clients.open]
        for client in new:
            try:
                self._selector.register(self._session.clients[client], selectors.EVENT_READ, client)
            except Unreachable as error:
                broken = Broken(Breakage.CLOSED, f"no connection: {error}")
                return self._break(Call((Step(client, PING),), [PING]), broken)
        if self._target.can_send("PING"):
            self._send([Write([(Step(client, PING),)], 0) for client in new])
        return None

    def _send(self, writes: Sequence[Write]) -> list[Call]:
        """All the bytes are made first, so that nothing but system calls lies between writes."""
        assert self._session
        if self._history.broken:
            return []
        session, prepared = self._session, []
        for operations, pause_s, is_primed in writes:
            calls = [
                Call(steps, [session.prefixed(step.command) for step in steps])
                for steps in operations
            ]
            sent = (filled_in(each, session.stand_ins) for call in calls for each in call.commands)
            requests = list(map(encode_command, sent))
            early = len(calls[0].steps) - 1 if is_primed else 0
            if early:
                self._prime(calls[0], b"".join(requests[:early]))
            data = b"".join(requests[early:])
            prepared.append((calls, session.clients[calls[0].client], data, pause_s))
        every = [call for calls, *_ in prepared for call in calls]
        for calls, connection, data, pause_s in prepared:
            sent_ns = time.monotonic_ns()
            connection.send(data)
            for call in calls:
                call.sent_ns = sent_ns
            awaited = self._awaited[calls[0].client]
            awaited += [call for call in calls if call not in awaited]
            if pause_s is None:
                self._await_replies(calls)
                self._receive_until(calls, _TIME_TO_BLOCK_S)
            elif pause_s:
                time.sleep(pause_s)
                self._receive(0)
        self._await_replies(every)
        return every

    def _send_at_barrier(self, writes: Sequence[Write]) -> list[Call]:
        """Writes that go in turn each have a barrier of their own."""
        assert self._session
        if writes[1:] and writes[0].pause_s is None:
            return [call for write in writes for call in self._send_at_barrier([write])]
        waits = [(wait_at_barrier(write.operations[0][0].client),) for write in writes]
        push = (release(len(writes)),)
        self._session.admit([*waits[0], *push])
        held = (Write([w, *write.operations], 0) for w, write in zip(waits, writes, strict=True))
        calls = self._send([*held, Write([push], 0)])
        barrier = [call for call in calls if call.steps in (*waits, push)]
        self._await_due(barrier)
        self._history.barrier += barrier
        burst = [call for call in calls if call not in barrier]
        self._await_replies(burst)
        return burst

    def _prime(self, call: Call, data: bytes) -> None:
        assert self._session
        self._session.clients[call.client].send(data)
        self._awaited[call.client].append(call)
        self._wait_for(lambda: len(call.replies) >= len(call.steps) - 1, self._patience_s)

    def _await_replies(self, calls: Iterable[Call]) -> None:
        """Of those that are not behind a command which may block."""
        due, blocking = [], set()
        for call in calls:
            if call.may_wait:
                blocking.add(call.client)
            elif call.client not in blocking:
                due.append(call)
        self._await_due(due)

    def _await_due(self, due: Sequence[Call]) -> None:
        self._receive_until(due, self._patience_s)
        if late := [call for call in due if not call.is_answered]:
            self._break(late[0], Broken(Breakage.SILENT, f"no reply in {self._patience_s:.1f} s"))

    def _receive_until(self, calls: Sequence[Call], seconds: float) -> None:
        if left := [call for call in calls if not call.is_answered]:
            self._wait_for(lambda: all(call.is_answered for call in reversed(left)), seconds)

    def _wait_for(self, is_done: Callable[[], bool], seconds: float) -> None:
        deadline_s = time.monotonic() + seconds
        while not (self._history.broken or is_done()):
            left_s = deadline_s - time.monotonic()
            self._receive(max(0, left_s))
            if left_s <= 0:
                return

    def _receive(self, timeout_s: float) -> None:
        assert self._session and self._selector
        for key, _ in self._selector.select(timeout_s):
            awaited = self._awaited[key.data]
            try:
                for reply in self._session.clients[key.data].arrived():
                    if not awaited:
                        raise Broken(Breakage.GARBLED, "a reply that nothing asked for")
                    awaited[0].replies.append(reply)
                    if awaited[0].is_answered:
                        awaited.popleft().replied_ns = time.monotonic_ns()
            except Broken as broken:
                idle = Call((Step(key.data, PING),), [PING])
                self._break(awaited[0] if awaited else idle, broken)

    def _break(self, call: Call, broken: Broken) -> None:
        self._history.broken = self._history.broken or (call, broken)
        self._rounds_left = 0

    def _read_back(self, round_: Round) -> None:
        """What a key holds turns on the order, so the target is first asked for its type."""
        first = self._read(about(key, read) for key in round_.keys for read in ("TYPE @", "PTTL @"))
        types = {
            call.steps[0].command[1]: call.replies[0].decode("latin-1")
            for call in first
            if call.replies and isinstance(call.replies[0], bytes)
        }
        self._read(read for key, kind in types.items() for read in _reads_of(key, kind, round_))

    def _read(self, reads: Iterable[Words]) -> list[Call]:
        operations = [
            (Step(0, read),)
            for read in reads
            if self._target.can_send(name := name_of(read)) and name not in self._unread
        ]
        calls = self._send(in_turn(operations))
        self._history.read_back += calls
        return calls

    def close(self) -> None:
        session, self._session = self._session, None
        self._awaited.clear()
        if session and self._selector:
            self._selector.close()
            session.close()


def _reads_of(key: bytes, kind: str, round_: Round) -> Iterator[Words]:
    yield from (about(key, read) for read in READS_OF_TYPE.get(kind, ()))
    commands = [step.command for step in round_.steps]
    if kind == "string" and any(command[0].startswith(b"PF") for command in commands):
        yield (b"PFCOUNT", key)
    lists = (each[each.index(b"FIELDS") + 2 :] for each in commands if b"FIELDS" in each)
    if kind == "hash" and (fields := sorted({field for each in lists for field in each})):
        yield (b"HPTTL", key, b"FIELDS", b"%d" % len(fields), *fields)


def _leaves_a_watch(round_: Round) -> bool:
    names = ((step.client, name_of(step.command)) for step in round_.steps)
    return "WATCH" in {client: name for client, name in names if name in ("WATCH", "EXEC")}.values()
