"""Compares the notices that each step causes, while any connection of a run listens for them.

Steps then go one at a time. After each, a PING on every listening connection shows that all
that the step caused has arrived. Keys whose time is up are made to expire between steps.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from redquake_conformance.execute.scans import SCANS
from redquake_conformance.oracle.compare import Mismatch
from redquake_conformance.oracle.difference import Difference, NotJudged
from redquake_conformance.oracle.lockstep.reader import Reader
from redquake_conformance.oracle.lockstep.stepper import Stepper
from redquake_conformance.oracle.notices import (
    DROPS_INVALIDATION,
    EVERY_KEY,
    INVALIDATES_EARLY,
    NOT_A_PUSH,
    OF_EVENTS,
    Leeway,
    Verdict,
    compare_notices,
    invalidated,
    is_miss,
)
from redquake_conformance.story.fixtures import FIXTURES
from redquake_conformance.story.notices import (
    CHANNELS,
    LAST_ID,
    asks_for_notices,
    sets_classes,
    subscribes_to,
)
from redquake_conformance.story.steps import (
    PING,
    RECOVERIES,
    REPLICA,
    Step,
    Words,
    keys_of,
    may_block,
    may_write,
    name_of,
)
from redquake_conformance.tally import Tally
from redquake_conformance.target.safety import called_command
from redquake_reference.engine import Client, find_command
from redquake_reference.engine.hash import Hash
from redquake_reference.engine.notifications import KEYEVENT, KEYSPACE
from redquake_reference.engine.tracking import BCAST, NOLOOP
from redquake_reference.engine.values import Sketch
from redquake_reference.wire import Push
from redquake_worlds.external.connection import Broken

_SETTLES_FOR_A_LATE_NOTICE = 5  # other servers than Redis may send them from another thread
_POLL_S = 0.01
_LOOK_UP_TWICE = ("XREAD", "SORT", "SORT_RO", "PFCOUNT", "PFMERGE")
_TELL_THE_REDIRECT = ("CLIENT GETREDIR", "CLIENT TRACKINGINFO", "CLIENT INFO")
_PLAIN_WRITES = {lines[0].split()[0] for lines in FIXTURES.values()}


@dataclass
class Listening:
    stepper: Stepper
    reader: Reader
    tally: Tally

    def __post_init__(self) -> None:
        self.target, self.model = self.stepper.target, self.stepper.model
        self.clients, self.prefix = self.stepper.clients, self.stepper.prefix
        self.is_on = False
        self._has_set_classes = False
        self._first_deadline_ms: int | None = None
        self._field_holders: dict[tuple[int, bytes], list[bytes]] = {}
        self._expiring: Words | None = None  # what to blame for a notice of this exchange's expiry
        self._leeway: defaultdict[int, Leeway] = defaultdict(lambda: Leeway.NONE)
        self._reported: set[tuple[Mismatch, str]] = set()
        self.model.set_event_classes(self.target.notifications.classes or "")

    def admits(self, step: Step, name: str) -> bool:
        """Whether the model can tell what notices the step causes."""
        command = step.command
        if name == "CONFIG SET":
            is_queued = self.model.client(step.client).transaction is not None
            return not is_queued and self.target.notifications.can_set(command[3])
        if LAST_ID in command:
            return name == "CLIENT TRACKING" and self._can_redirect(step.client)
        if name.endswith("SUBSCRIBE") and subscribes_to(command, KEYSPACE, KEYEVENT):
            return self.target.notifications.classes is not None
        if command in RECOVERIES:
            return not (self.is_on or self._has_set_classes)
        return not self.is_on or self._admits_while_on(step, called_command(command) or command)

    def _can_redirect(self, number: int) -> bool:
        """On another node, the id could be a stranger's."""
        known = self.stepper.last_identified
        engine = self.model.engine_of(number)
        return known is not None and engine.clients.get(known.id) is known

    def _admits_while_on(self, step: Step, command: Words) -> bool:
        entry, tracking = find_command(command), self.model.client(step.client).tracking
        if entry is None:
            return True
        if step.client == REPLICA or entry.group in ("bloom", "throttle"):
            return False  # modules choose their own events
        if entry.name == "PFCOUNT" and len(command) == 2 and self._has_trackers:
            return False  # only a server that caches the count invalidates the key
        if tracking and tracking.redirect_id and entry.name in _TELL_THE_REDIRECT:
            return False
        if tracking and tracking.excepts_next and entry.name in SCANS:
            return False
        return not (self._may_wait(step) and step.client in self._listeners())

    def _may_wait(self, step: Step) -> bool:
        words = step.command
        waits = may_block(words) and (
            words[0][:1] not in b"xX" or b"BLOCK" in map(bytes.upper, words)
        )
        return waits and self.model.client(step.client).transaction is None

    @property
    def _has_trackers(self) -> bool:
        return any(client.tracking for client in self.model.clients.values())

    @property
    def would_hear_reads(self) -> bool:
        """Whether reading keys back could cause notices."""
        if not self.is_on:
            return False
        engines = self.model.engines
        values = (v for each in engines for db in each.databases for v in db.values.values())
        has_cached_counts = self._has_trackers and any(type(value) is Sketch for value in values)
        return has_cached_counts or any("m" in each.config.event_classes for each in engines)

    def around(
        self, step: Step, exchange: Iterator[Difference], now_ms: int
    ) -> Iterator[Difference]:
        """Run `exchange`, which is of this step alone if anyone listens."""
        self._has_set_classes |= sets_classes(step.command)
        if not self.is_on and not asks_for_notices(step.command):
            return self._unheard(exchange, now_ms)
        return self._around(step, exchange, now_ms)

    def _unheard(self, exchange: Iterator[Difference], now_ms: int) -> Iterator[Difference]:
        """Only while a connection listens do we wait until expired fields are reclaimed."""
        if self.model.has_lapsed_hash(now_ms):
            raise NotJudged
        yield from exchange

    def _around(
        self, step: Step, exchange: Iterator[Difference], now_ms: int
    ) -> Iterator[Difference]:
        self._expiring = None
        if not self.is_on:
            self._note_deadlines()
        self._expire(now_ms, surely=not self.is_on)
        self._forget_misses()
        is_exec = name_of(step.command) == "EXEC"
        ran = list(self.stepper.judge.queued.get(step.client, ())) if is_exec else [step.command]
        waited = list(self.stepper.blocked_in.values())
        heard, expired = len(self.clients.notices[step.client]), self.model.expired_keys
        is_alone = not self.model.notices.get(step.client)  # else older ones are on their way
        may_begin = name_of(step.command) == "CLIENT TRACKING" and not self._tracks(step.client)
        yield from exchange
        if self.target.cluster is not None and self.target.cluster.has_borrowed:
            raise NotJudged  # what a moving key causes on each node is not modelled
        # Newer servers flush in the background, and reply when that is done.
        early = set(invalidated(self.clients.notices[step.client][heard:])) - {EVERY_KEY}
        if self.model.expired_keys != expired:
            self._expiring = (b"EXPIRE",)
        self._note_deadlines()
        self._expire(now_ms)
        listeners = self._listeners()
        self.is_on = bool(listeners)
        leeway = self._leeway_after(step, [*ran, *waited])
        for number in {*listeners, *self.model.notices, *self.clients.notices}:
            self._leeway[number] |= leeway
            # Our PING would use up a CLIENT CACHING that the target wrongly kept from before.
            has_begun = may_begin and number == step.client and self._tracks(number)
            if not self._is_free(number) or has_begun:
                self._leeway[number] |= Leeway.MISSES
            else:
                is_own = number == step.client and not self._expiring
                is_early = is_own and is_alone and bool(early)
                yield from self._compare(number, [*waited, *ran], is_early, number in listeners)

    def _tracks(self, number: int) -> bool:
        client = self.model.clients.get(number)
        return client is not None and client.tracking is not None

    def _forget_misses(self) -> None:
        """Generators look into the model between steps, where the target is asked nothing."""
        for number, notices in self.model.notices.items():
            if number not in self._leeway:
                notices[:] = [each for each in notices if not is_miss(each)]

    def _listeners(self) -> set[int]:
        numbers = {client: number for number, client in self.model.clients.items()}
        found = {number for client, number in numbers.items() if _listens(client)}
        for client, number in numbers.items():
            clients = self.model.engine_of(number).clients
            if client.tracking and (receiver := clients.get(client.tracking.redirect_id)):
                if receiver not in numbers:
                    raise NotJudged  # it has gone on to another node
                found.add(numbers[receiver])
        return found

    def _is_free(self, number: int) -> bool:
        """Whether a PING would be answered now, and use nothing up."""
        client = self.model.clients.get(number)
        if client is None or number not in self.clients.open:
            self.model.notices.pop(number, None)
            self.clients.notices.pop(number, None)
            return False
        is_armed = client.asking or (client.tracking and client.tracking.excepts_next)
        return not (is_armed or client.wait or client.transaction or client.silence)

    def _leeway_after(self, step: Step, ran: Sequence[Words]) -> Leeway:
        leeway = Leeway.EXPIRY | Leeway.MISSES if self._expiring else Leeway.NONE
        if self.stepper.has_failed:  # which keys it looked up before it failed is anyone's guess
            leeway |= Leeway.MISSES
        if any(name_of(called_command(each) or each) in _LOOK_UP_TWICE for each in ran):
            leeway |= Leeway.MISSES if self.stepper.blocked_in else Leeway.REPEATED_MISSES
        if any(map(_sorts_by_pattern, ran)):
            leeway |= Leeway.MISSES  # Redis spares itself some lookups, and we do not
        if any(map(may_block, ran)) and step.command not in ran[-1:]:
            leeway |= Leeway.MISSES  # a woken command may look its keys up again
        writer = self.model.clients.get(step.client)
        if writer and _skips_own_broadcasts(writer) and any(map(_is_script, ran)):
            leeway |= Leeway.INVALIDATIONS  # to Redis, a script is another client
        return leeway

    def _compare(
        self, number: int, ran: Sequence[Words], is_early: bool, listens: bool
    ) -> Iterator[Difference]:
        expected, leeway = self.model.notices.pop(number, []), self._leeway.pop(number)
        actual, last = self.clients.notices[number], self.stepper.steps[-1].command
        grace_s = _SETTLES_FOR_A_LATE_NOTICE * self.stepper.settle_s
        try:
            if listens or expected:
                self.clients.send([Step(number, PING)], [PING])
                self.clients.reply(number)
            while (verdict := compare_notices(expected, actual, leeway)) and verdict.may_be_late:
                if not self.clients.await_notice(number, grace_s):
                    break
        except Broken as broken:
            yield Difference(Mismatch("hang", broken.how.value), last, "PONG", broken, number)
            return
        del self.clients.notices[number]
        invalidations = sum(any(invalidated([each])) for each in expected)
        self.tally.invalidations += invalidations
        self.tally.events += len(expected) - invalidations
        if verdict is None and is_early:
            verdict = Verdict(INVALIDATES_EARLY, b"")
        is_resp3 = self.model.client(number).protocol == 3 and name_of(last) != "HELLO"
        if verdict is None and is_resp3 and not all(isinstance(each, Push) for each in actual):
            verdict = Verdict(NOT_A_PUSH, b"")
        if verdict is None:
            return
        culprit, guessed = self._blame(verdict, ran or [last])
        if (
            kind := (verdict.mismatch, name_of(called_command(culprit) or culprit))
        ) not in self._reported:
            self._reported.add(kind)
            # After a wrong invalidation, the target may be tracking other keys than the model.
            ends_run = verdict.mismatch not in OF_EVENTS
            yield Difference(
                verdict.mismatch, culprit, expected, actual, number, ends_run, guessed=guessed
            )

    def _blame(self, verdict: Verdict, ran: Sequence[Words]) -> tuple[Words, bool]:
        """The command, and whether that is a guess. Shrinking leaves only one that is not plain."""
        key = verdict.key.removeprefix(self.prefix)
        naming = [each for each in ran if key in each]
        writes = list(filter(may_write, naming))
        if self._expiring and not writes:
            return self._expiring, True
        culprit = (writes or naming or ran)[-1]
        if verdict.mismatch == DROPS_INVALIDATION and name_of(culprit) in _PLAIN_WRITES:
            read = self._last_read_of(key)
            culprit = culprit if read is None or name_of(read) == "GET" else read
        return culprit, bool(self._expiring) or len(ran) > 1 or verdict.mismatch not in OF_EVENTS

    def _last_read_of(self, key: bytes) -> Words | None:
        """By a client that tracks what it reads."""
        for step in reversed(self.stepper.steps):
            client = self.model.clients.get(step.client)
            if client and client.tracking and BCAST not in client.tracking.modes:
                read = called_command(step.command) or step.command
                if key in keys_of(read) and not may_write(read):
                    return step.command
        return None

    def _note_deadlines(self) -> None:
        deadlines_ms, self._field_holders = self.model.deadlines_ms, {}
        databases = (each for engine in self.model.engines for each in engine.databases)
        for database in databases if deadlines_ms else ():
            for key, deadline_ms in database.field_deadlines_ms.items():
                fields = database.values[key]
                assert isinstance(fields, Hash)
                self._field_holders[database.number, key] = list(fields.deadlines_ms)
                deadlines_ms.add(deadline_ms)
        self._first_deadline_ms = min(deadlines_ms, default=None)

    def _expire(self, now_ms: int, *, surely: bool = False) -> None:
        """A server deletes what has expired when it likes, but at the latest when it is asked."""
        is_due = self._first_deadline_ms is not None and self._first_deadline_ms < now_ms
        if not (is_due or surely):
            return
        expired = self.model.expired_keys
        for engine in self.model.engines:
            engine.expire_due(now_ms, len(self.stepper.session.keys) + len(self.stepper.steps))
        if not surely:
            is_of_fields = self._field_holders and self.model.expired_keys == expired
            self._expiring = (b"HEXPIRE",) if is_of_fields else (b"EXPIRE",)
        for database in self.stepper.session.databases:
            self.reader.ask(
                database, [(b"EXISTS", self.prefix + key) for key in self.stepper.session.keys]
            )
        for (database, key), fields in self._field_holders.items():
            self._await_fields(database, key, fields)
        self._note_deadlines()

    def _await_fields(self, database: int, key: bytes, fields: list[bytes]) -> None:
        """Valkey deletes fields only in the background. Until then, HLEN counts them."""
        left = self.model.value(database, key)
        length = len(left) if isinstance(left, Hash) else 0
        end_s = time.monotonic() + self.clients.timeout_s
        # Redis sends no event if HMGET is what finds that the last field has expired.
        reads = [*((b"HGET", key, field) for field in fields), (b"HLEN", key)]
        while self.reader.ask(database, reads)[-1] != length:
            if time.monotonic() > end_s:
                raise NotJudged
            time.sleep(_POLL_S)

    def put_back(self) -> None:
        if self._has_set_classes:
            self.target.tidy([self.target.notifications.restoring])


def _sorts_by_pattern(command: Words) -> bool:
    command = called_command(command) or command
    return name_of(command).startswith("SORT") and any(b"*" in word for word in command)


def _is_script(command: Words) -> bool:
    entry = find_command(command)
    return entry is not None and entry.group == "scripting"


def _skips_own_broadcasts(client: Client) -> bool:
    return client.tracking is not None and client.tracking.modes >= {BCAST, NOLOOP}


def _listens(client: Client) -> bool:
    if client.tracking is not None or not client.subscriptions:
        return client.tracking is not None
    names = (name for names in client.subscriptions.values() for name in names)
    return any(name.startswith(CHANNELS) for name in names)
