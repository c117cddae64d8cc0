"""Data after DEBUG RELOAD, after a restart, and on a replica.

A story's writes are sent, and the target's own answers about the keys are then the oracle. So its
random choices need no prediction, and a command that is always wrong is not blamed here.
"""

import re
import time
from abc import abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from contextlib import closing, suppress
from random import Random
from typing import ClassVar

import msgspec

from redquake_conformance.checks.check import Search
from redquake_conformance.checks.story_check import (
    BulkSession,
    Story,
    StoryCheck,
    Unanswered,
    blaming,
    session_for,
)
from redquake_conformance.generate.command_set import TYPED_GROUPS
from redquake_conformance.generate.composer import Composer
from redquake_conformance.generate.draw import Draw
from redquake_conformance.generate.moves import with_short_timeout
from redquake_conformance.generate.naming import Naming
from redquake_conformance.generate.writes import (
    WAITER,
    WHOLE_SERVER_NUMBER,
    next_write,
    odd_data,
    short_lives,
    systematic_writes,
    whole_server_writes,
)
from redquake_conformance.oracle.compare import Mismatch
from redquake_conformance.oracle.difference import CRASH, Difference, NotJudged
from redquake_conformance.oracle.engine.throttle_keys import throttled_keys
from redquake_conformance.oracle.lockstep.run import Patience, ReadBack, Run
from redquake_conformance.oracle.snapshot import (
    Change,
    Held,
    Snapshots,
    changes,
    wait_out_deadlines,
)
from redquake_conformance.replies import describe
from redquake_conformance.story.bulk import expanded, step_of
from redquake_conformance.story.prefixing import under_prefix
from redquake_conformance.story.steps import Step, keys_of, may_block, may_write, name_of
from redquake_conformance.tally import Tally
from redquake_conformance.target.safety import called_command
from redquake_conformance.target.target import Target, ask_at
from redquake_conformance.triage.reproducer import Reproducer
from redquake_core.conformance import CheckSettings
from redquake_core.errors import UsageError
from redquake_reference.slots import key_slot
from redquake_reference.wire import OK
from redquake_reference.wire.inline import quote
from redquake_worlds.external.address import Address
from redquake_worlds.external.connection import (
    PATIENT_SECONDS,
    Breakage,
    Broken,
    TargetConnection,
    Unreachable,
)
from redquake_worlds.external.footprint import request_bytes
from redquake_worlds.external.naming import new_prefix

_WRITES_IN_A_STORY = 30
_STORY_OF_SHORT_LIVES = 3
_STORY_BYTES = 2_000_000  # on a target that is not disposable
_OF_LIBRARIES = b"FUNCTION"  # in a snapshot, it stands in a key's place
_ON_EVERY_KEY = ("FLUSHALL", "FLUSHDB", "SWAPDB")
_BRACKETS = ("MULTI", "EXEC")
_MAKERS = ("SET", "RPUSH", "SADD", "HSET", "ZADD", "XADD", "PFADD", "GEOADD", "SETBIT", "EXPIRE")
_PLAINEST = step_of("SET k1 a")
_MARKER = step_of("SET k0 written")
_RECOVERY_SECONDS = 30.0
_AGE_S = 0.06  # a TTL that begins anew is then off by more than the slack

Snapshot = dict[tuple[int, bytes], Held]  # by database and bare key


class _Settings(msgspec.Struct):
    rewrites_log: bool = False


class _CopyCheck(StoryCheck):
    situation: ClassVar[str]
    remark: ClassVar[str]
    is_exact: ClassVar[bool] = False
    slack_ms: ClassVar[int] = 40
    writes_in_a_part: ClassVar[int] = 200  # each story has one part of the systematic writes
    short_life_ms: ClassVar[int] = 300  # longer than it takes to make the copy
    depends_on_timing = True
    hasty = Patience(PATIENT_SECONDS, 0.1)
    patient = Patience(2 * PATIENT_SECONDS, 3.0)

    def __init__(self, search: Search) -> None:
        super().__init__(search)
        self._keeps_nothing = False
        self._parts = systematic_writes(search.command_set, self.random, self.writes_in_a_part)
        self._drawn = 0

    @classmethod
    @abstractmethod
    def compare(cls, session: BulkSession, patience: Patience) -> list[tuple[bytes, Change]]:
        """What differs in the copy, by bare key."""

    @property
    def has_work(self) -> bool:
        return self._is_wanted and self.target.can_send("TYPE") and not self._keeps_nothing

    @property
    def _is_wanted(self) -> bool:
        has_data = not {*TYPED_GROUPS, "generic"}.isdisjoint(self.search.command_set.groups)
        return has_data and self.is_for(self.target)

    def take_turn(self) -> None:
        is_first = not self.judged
        super().take_turn()
        if is_first and self.judged and self.has_work:  # that story was one SET
            super().take_turn()

    def kind_of(self, found: Difference) -> Hashable:
        return found.mismatch

    def compared_in(self, steps: list[Step]) -> list[str]:
        """What the other writes answer is not looked at, and they may have failed."""
        return [name for name in super().compared_in(steps) if name in _MAKERS]

    def keep(self, found: Difference) -> None:
        self._keeps_nothing |= list(found.steps) == [_PLAINEST] and self.judged == 1
        super().keep(found)

    def narrowed(self, steps: list[Step], found: Difference) -> list[Step]:
        """The keys of one write have the same number after their colon."""

        def numbers(command: Sequence[bytes]) -> set[bytes]:
            return {key.partition(b":")[2] for key in keys_of(command)}

        if found.culprit[0] == _OF_LIBRARIES:
            return [step for step in steps if step.command[0] == _OF_LIBRARIES]
        own = numbers(found.culprit)
        near = {at for at, step in enumerate(steps) if own & numbers(step.command)}
        for at, step in enumerate(steps):
            if name_of(step.command) == "MULTI" and at + 1 in near:
                near |= {at, at + 2}
        if WHOLE_SERVER_NUMBER in own:  # those writes come first, and need their SELECTs
            near = set(range(max(near) + 2))
        return [step for at, step in enumerate(steps) if at in near] or steps

    def rewrites(self, steps: list[Step]) -> Iterator[list[Step]]:
        yield [
            step._replace(command=called_command(step.command) or step.command) for step in steps
        ]
        yield from super().rewrites(steps)

    def draw(self) -> Story | None:
        if not self.judged and self.target.can_send("SET"):
            return [_PLAINEST], {}
        command_set, self._drawn = self.search.command_set, self._drawn + 1
        if self._drawn == _STORY_OF_SHORT_LIVES:
            return short_lives(command_set, self.short_life_ms), {}
        lap = self._drawn - 1 - (self._drawn > _STORY_OF_SHORT_LIVES)
        steps = [*whole_server_writes(command_set, lap), *next(self._parts), *self._generated()]
        for more in odd_data(self.random, command_set, lap):
            steps += more if all(map(self.can_send, more)) else []
        if not self.target.disposable:
            while sum(request_bytes(step.command) for step in expanded(steps)) > _STORY_BYTES:
                del steps[len(steps) * 3 // 4 :]
        return (steps, {}) if steps else None

    def _generated(self) -> list[Step]:
        """Generators aim by the model, which needs the target beside it for random choices."""
        target, reproducer = self.target, self.search.triage.reproducer
        tag = b"{a}" if target.is_sharded else b""
        patience = Patience(self.hasty.reply_s, 0.001)
        run = Run(target, Tally(), ReadBack.NONE, patience, new_prefix(), key_slot(tag))
        with closing(run):
            random = Random(self.random.getrandbits(64))
            draw = Draw(random, run.model, run.prefix, target.databases, Naming([], tag))
            composer = Composer(draw, self.search.command_set, 1)
            for number in range(_WRITES_IN_A_STORY):
                if not run.over:
                    run.execute(next_write(composer, number))
        for candidate in reproducer.differences_of(run, patience):
            self.consider(candidate)
        commands = [step.command for step in run.steps[: -1 if run.differences else None]]
        return [
            Step(0, with_short_timeout(command) if _has_timeout(command) else command)
            for command in commands
            if (may_write(command) or name_of(command) in _BRACKETS)
            and target.can_send(name_of(command))
            and not throttled_keys(command)
        ]

    @classmethod
    def run(
        cls, target: Target, steps: Sequence[Step], settings: CheckSettings, patience: Patience
    ) -> list[Difference]:
        if not cls.is_for(target):
            raise UsageError(f"the story is about data {cls.situation}, so it needs {cls.needs}")
        with session_for(target, steps, patience) as (session, full):
            _write(session, full)
            if rewrites_log := msgspec.convert(settings, _Settings).rewrites_log:
                _rewrite_log(session)
            try:
                with blaming(_last_write(steps), cls.situation):
                    changed = cls.compare(session, patience)
            except Unanswered as unanswered:
                unanswered.difference.remarks = [cls.remark]
                raise
        differences = []
        for key, (aspect, before, after) in changed:
            own = [s for s in steps if key in s.command or name_of(s.command) in _ON_EVERY_KEY]
            last = _last_write(own or steps).command
            mismatch = Mismatch("state", f"leaves a {aspect} that differs {cls.situation}")
            expected = f"{describe(before, session.prefix, other=after)} for {quote(key)}"
            found = Difference(mismatch, called_command(last) or last, expected, after, 0)
            found.prefix = session.prefix
            found.remarks = [*["let BGREWRITEAOF finish"] * rewrites_log, cls.remark]
            differences.append(found)
        return differences

    @classmethod
    def snapshot(cls, session: BulkSession, address: Address | None = None) -> Snapshot:
        target, keys = session.target, list(session.keys)
        snapshot: Snapshot = {}
        address = address or target.address_for(session.prefix)
        with closing(TargetConnection(address, session.clients.timeout_s)) as connection:
            for database in session.databases:
                if len(session.databases) > 1:
                    connection.call(b"SELECT", b"%d" % database)
                reader = Snapshots(target, connection, is_exact=cls.is_exact)
                helds = reader.of([session.prefix + key for key in keys])
                snapshot |= {(database, key): held for key, held in zip(keys, helds, strict=True)}
            if target.disposable and not target.is_sharded:
                snapshot[0, _OF_LIBRARIES] = reader.libraries()
        return snapshot

    @classmethod
    def changed_since(
        cls, before: Snapshot, session: BulkSession, address: Address | None = None
    ) -> list[tuple[bytes, Change]]:
        wait_out_deadlines(before.values())
        after = cls.snapshot(session, address)
        return [
            (place[1], change)
            for place, held in before.items()
            for change in changes(held, after[place], cls.slack_ms)
        ]


def _has_timeout(command: Sequence[bytes]) -> bool:
    is_read = name_of(command).startswith("X")
    return may_block(command) and len(command) > 2 and (not is_read or b"BLOCK" in command)


def _last_write(steps: Sequence[Step]) -> Step:
    waits = [step for step in steps if step.client == WAITER]
    writes = [step for step in steps if may_write(step.command)]
    return (waits if len(steps) <= 2 and waits else writes or steps)[-1]


def _write(session: BulkSession, steps: Sequence[Step]) -> None:
    """A write that gets no reply is for the sequences of commands to find."""
    try:
        for step in steps:
            if step.gap_ms:
                time.sleep(step.gap_ms / 1000)
            if step.client == WAITER:
                session.clients.send([step], [under_prefix(step.command, session.prefix)])
                time.sleep(0.003)
            else:
                session.reply_to(step)
        for _ in (step for step in steps if step.client == WAITER):
            session.clients.reply(WAITER)
    except (Broken, Unreachable):
        if session.target.is_alive():
            raise NotJudged from None
        gone = Broken(Breakage.CLOSED, "the server is gone")
        hang = Mismatch("hang", gone.how)
        raise Unanswered(Difference(hang, step.command, "a reply", gone, step.client)) from None
    session.clients.close_all()


def _log_state(target: Target) -> bytes:
    info = target.ask(b"INFO", b"persistence") if target.keeps_data and not target.cluster else b""
    return info if isinstance(info, bytes) and b"aof_enabled:1" in info else b""


def _rewrite_log(session: BulkSession) -> None:
    target, deadline_s = session.target, time.monotonic() + _RECOVERY_SECONDS
    if not _log_state(target):
        raise NotJudged
    target.ask(b"BGREWRITEAOF")
    while re.search(rb"aof_rewrite_(in_progress|scheduled):1", _log_state(target)):
        if time.monotonic() > deadline_s:
            raise NotJudged
        time.sleep(0.02)


class Reload(_CopyCheck):
    name = "reload"
    subject = "data after DEBUG RELOAD"
    situation = "after DEBUG RELOAD"
    remark = "after the last step, send DEBUG RELOAD and read the keys again"
    is_exact = True
    weight = 16.0
    writes_in_a_part = 50  # it matters what they leave, and not how
    needs = "--disposable"

    def __init__(self, search: Search) -> None:
        super().__init__(search)
        self._is_refused = False

    @classmethod
    def is_for(cls, target: Target) -> bool:
        return target.disposable

    @property
    def has_work(self) -> bool:
        return super().has_work and not self._is_refused

    @property
    def notes(self) -> list[str]:
        refused = "Data after DEBUG RELOAD was not tested, as the target refuses that command."
        return [refused] if self._is_refused else super().notes

    def take_turn(self) -> None:
        self._is_refused = not self.judged and self.target.ask(b"DEBUG", b"RELOAD") != OK
        if not self._is_refused:
            super().take_turn()

    @classmethod
    def compare(cls, session: BulkSession, patience: Patience) -> list[tuple[bytes, Change]]:
        before = cls.snapshot(session)
        time.sleep(_AGE_S)
        address = session.target.address_for(session.prefix)
        with closing(TargetConnection(address, _RECOVERY_SECONDS)) as connection:
            reply = connection.call(b"DEBUG", b"RELOAD")
            if reply != OK:
                if ask_at(address, b"FLUSHALL") != OK or connection.call(b"DEBUG", b"RELOAD") != OK:
                    raise NotJudged  # it is not our data that it fails on
                return [(b"", Change("dump", OK, reply))]
        return cls.changed_since(before, session)


class _AskedFor(_CopyCheck):
    weight = 110.0

    @property
    def doubt(self) -> str | None:
        is_untested = self._is_wanted and self.judged < 2
        return f"too little {self.subject} was compared" if is_untested else None


class Restart(_AskedFor):
    name = "restart"
    needs = "--restart"
    short_life_ms = 2000
    subject = "data after a restart"
    situation = "after a restart"
    remark = "after the last step, stop the server, start it, and read the keys again"

    @classmethod
    def is_for(cls, target: Target) -> bool:
        return target.keeps_data

    def draw(self) -> Story | None:
        story = super().draw()
        if story and self.judged % 3 == 2 and _log_state(self.target):
            story[1]["rewrites_log"] = True
        return story

    @classmethod
    def compare(cls, session: BulkSession, patience: Patience) -> list[tuple[bytes, Change]]:
        target, before = session.target, cls.snapshot(session)
        assert target.process is not None
        time.sleep(_AGE_S)
        is_stopping = False
        if target.cluster is None:
            answer = ask_at(target.address, b"SHUTDOWN", timeout_s=_RECOVERY_SECONDS)
            is_stopping = answer in (Breakage.CLOSED, OK)
        has_ended = target.process.let_end(_RECOVERY_SECONDS, is_stopping=is_stopping)
        try:
            target.restart()
        except (UsageError, Unreachable) as error:
            failure = Broken(Breakage.CLOSED, f"it does not start again: {error}")
            found = Difference(CRASH, (b"SHUTDOWN",), "that it starts again", failure, 0)
            found.output = target.process.output()
            raise Unanswered(found) from None
        if not has_ended:  # we killed it, which may lose data
            raise NotJudged
        return cls.changed_since(before, session)


class Replica(_AskedFor):
    name = "replica"
    needs = "--replica"
    subject = "data on the replica"
    situation = "on the replica"
    remark = "after the last step, read the keys on the primary and on its replica"
    slack_ms = 1000  # a server may pass on a TTL, and not its deadline
    tries = 4

    def __init__(self, search: Search) -> None:
        super().__init__(search)
        self._has_stalled = False

    @classmethod
    def is_for(cls, target: Target) -> bool:
        return target.given_replica is not None

    @property
    def has_work(self) -> bool:
        return super().has_work and not self._has_stalled

    @property
    def doubt(self) -> str | None:
        stalled = f"a write did not reach the replica in {_RECOVERY_SECONDS:.0f} s"
        return stalled if self._has_stalled else super().doubt

    def kind_of(self, found: Difference) -> Hashable:
        """Commands are passed on one by one, so each may have a fault of its own."""
        return found.mismatch, found.command

    def take_turn(self) -> None:
        try:
            super().take_turn()
        except _Stalled:
            self._has_stalled = True

    @classmethod
    def replay(
        cls, steps: Sequence[Step], settings: CheckSettings, reproducer: Reproducer
    ) -> Difference | None:
        try:
            return super().replay(steps, settings, reproducer)
        except _Stalled:
            raise NotJudged from None

    @classmethod
    def compare(cls, session: BulkSession, patience: Patience) -> list[tuple[bytes, Change]]:
        replica = session.target.given_replica
        assert replica is not None
        _catch_up(session, replica)
        # A server with many threads may pass on other keys' writes later than the marker.
        deadline_s = time.monotonic() + patience.settle_s
        while True:
            is_last = time.monotonic() > deadline_s
            changed = cls.changed_since(cls.snapshot(session), session, replica)
            if is_last or not changed:
                return changed
            time.sleep(patience.settle_s / 5)


class _Stalled(Exception):
    """The replica does not follow, so nothing can be said of its data."""


def _catch_up(session: BulkSession, replica: Address) -> None:
    session.admit([_MARKER])
    session.reply_to(_MARKER)
    _, key, value = under_prefix(_MARKER.command, session.prefix)
    deadline_s, pause_s = time.monotonic() + _RECOVERY_SECONDS, 0.001
    while time.monotonic() < deadline_s:
        with suppress(Unreachable):
            if ask_at(replica, b"GET", key) == value:
                return
        time.sleep(pause_s := min(2 * pause_s, 0.1))
    raise _Stalled
