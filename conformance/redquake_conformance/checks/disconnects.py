"""Clients that leave while they wait, watch, subscribe, queue or are halfway through a request.

Connection 1 is the one that leaves, at its step QUIT, and in the way that the settings name. It has
changed nothing, so the others must get the same replies as in the story without it. Both stories
are run on the target, so a command that is always wrong is not blamed here.
"""

import re
import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Literal

import msgspec

from redquake_conformance.checks.story_check import (
    BulkSession,
    Story,
    StoryCheck,
    Unanswered,
    blaming,
    session_for,
)
from redquake_conformance.generate.templates import steps_of
from redquake_conformance.oracle.compare import Mismatch
from redquake_conformance.oracle.difference import Difference, NotJudged
from redquake_conformance.oracle.lockstep.run import Patience
from redquake_conformance.replies import describe, plain
from redquake_conformance.story.bulk import step_of
from redquake_conformance.story.prefixing import under_prefix
from redquake_conformance.story.steps import Step, Words, may_block, may_write, name_of
from redquake_conformance.target.target import Target
from redquake_core.conformance import CheckSettings
from redquake_reference.wire import Error, Reply, encode_command
from redquake_worlds.external.connection import Breakage, Broken

_LEAVER, _WAITER = 1, 2
_LAPS = 4  # what else varies in a story is drawn anew in each
_LEAVE = Step(_LEAVER, (b"QUIT",))
_NO_CLOSE = Mismatch("value", "does not close the connection")
_CLOSED, _OPEN = "that connection 1 is closed", b"it stays open"
_COUNT = re.compile(rb"^((?:blocked|pubsub|watching|tracking|connected)_clients):(\d+)", re.M)

Way = Literal["close", "abort", "cut", "quit", "kill", "unblock", "unblock-error"]
_WAYS: dict[Way, str] = {
    "close": "close the connection",
    "abort": "abort the connection (TCP RST)",
    "cut": "close the connection, with the last {} bytes of its last command unsent",
    "quit": "send QUIT",
    "kill": "send CLIENT KILL ID for it on connection 0",
    "unblock": "send CLIENT UNBLOCK for it on connection 0",
    "unblock-error": "send CLIENT UNBLOCK .. ERROR for it on connection 0",
}

_ON_LISTS = "RPUSH k1 a b; LRANGE k1 0 -1; LRANGE k2 0 -1"
_ON_SCORES = "ZADD k1 1 a 2 b; ZRANGE k1 0 -1"
_ON_STREAMS = "XADD k1 1-1 f v; XPENDING k1 g; XREADGROUP GROUP g other STREAMS k1 >"
_GROUP = "XGROUP CREATE k1 g $ MKSTREAM"
_ON_STRINGS = "GET k1; SET k1 b; GET k1"

# The group, what comes first, what the leaver sends, and what the others then do.
_Situation = tuple[str, str, str, str]
_SITUATIONS = (
    *(
        ("list", "", wait, _ON_LISTS)
        for wait in (
            *("BLPOP k1 0", "BRPOP k3 k1 100", "BLPOP k1 k1 0", "BRPOPLPUSH k1 k2 0"),
            *("BLMOVE k1 k2 LEFT RIGHT 0", "BLMPOP 0 2 k3 k1 LEFT"),
        )
    ),
    *(
        ("sorted-set", "", wait, _ON_SCORES)
        for wait in ("BZPOPMIN k1 0", "BZPOPMAX k3 k1 100", "BZMPOP 0 1 k1 MIN")
    ),
    ("stream", _GROUP, "XREADGROUP GROUP g c BLOCK 0 STREAMS k1 >", _ON_STREAMS),
    ("stream", _GROUP, "XREAD BLOCK 0 STREAMS k1 $", _ON_STREAMS),
    ("transactions", "", "MULTI; SET k1 a", _ON_STRINGS),
    ("transactions", "", "WATCH k1 k2; MULTI; INCR k1; INCR k1", _ON_STRINGS),
    ("transactions", "SET k1 a", "WATCH k1", f"{_ON_STRINGS}; WATCH k1; MULTI; DEL k1; EXEC"),
    ("pubsub", "", "SUBSCRIBE ch1; SUBSCRIBE ch2", "PUBSUB NUMSUB ch1 ch2; PUBLISH ch1 a"),
    ("pubsub", "", "SUBSCRIBE ch1; SUBSCRIBE ch1", "PUBSUB CHANNELS ch*; PUBLISH ch1 a"),
    ("pubsub", "", "PSUBSCRIBE ch*", "PUBLISH ch1 a; PUBSUB NUMPAT"),
    ("pubsub", "", "SUBSCRIBE ch1; PSUBSCRIBE ch?", "PUBLISH ch1 a; PUBSUB NUMSUB ch1"),
    ("pubsub", "", "SSUBSCRIBE ch1", "PUBSUB SHARDNUMSUB ch1; SPUBLISH ch1 a"),
    ("pubsub", "", "SSUBSCRIBE ch1; SSUBSCRIBE ch1", "PUBSUB SHARDCHANNELS ch*"),
    ("pubsub", "", "HELLO 3; SUBSCRIBE ch1; SELECT DB2", "PUBSUB NUMSUB ch1; PUBLISH ch1 a"),
    ("transactions", "SET k1 a", "WATCH k1; SELECT DB2; WATCH k1", _ON_STRINGS),
    ("connection", "SET k1 a", "HELLO 3; CLIENT TRACKING ON; GET k1", _ON_STRINGS),
)
_CUT_SHORT = (
    ("string", "", "SET k1 abcdef", _ON_STRINGS),
    ("string", "SET k1 a", "APPEND k1 <20000 bytes>", "STRLEN k1"),
    ("list", "", "RPUSH k1 x y z", _ON_LISTS),
    ("transactions", "", "MULTI; SET k1 a; EXEC", _ON_STRINGS),
)


class _Settings(msgspec.Struct):
    way: Way
    unsent_bytes: Annotated[int, msgspec.Meta(ge=1)] = 1


class Disconnects(StoryCheck):
    name = "disconnects"
    subject = "clients that leave"
    weight = 10.0
    depends_on_timing = True

    @cached_property
    def _cases(self) -> list[tuple[_Situation, Way]]:
        """In a lap, each situation meets each way of leaving. The last is the next."""
        groups = self.search.command_set.groups
        situations = [each for each in _SITUATIONS + _CUT_SHORT if each[0] in groups]
        cases: list[tuple[_Situation, Way]] = []
        for _ in range(_LAPS):
            turns = [(at, each, way) for each in situations for at, way in self._ways_out(each)]
            self.random.shuffle(turns)
            cases += [(each, way) for _, each, way in sorted(turns, key=lambda turn: turn[0])]
        return cases[::-1]

    def _ways_out(self, situation: _Situation) -> list[tuple[int, Way]]:
        """Each with its place in the lap."""
        if situation in _CUT_SHORT:
            return list(enumerate(("cut", "cut", "cut")))
        waits, target = may_block(step_of(situation[2]).command), self.target
        has_ids = target.disposable and target.can_send("CLIENT ID")
        ways: list[Way] = ["close"]
        if not waits:
            ways.append("quit")
        elif has_ids and target.can_send("CLIENT UNBLOCK"):
            ways += ["unblock-error", "unblock"]
        if has_ids and target.can_send("CLIENT KILL"):
            ways.append("kill")
        ways.append("abort")
        return list(enumerate(ways))

    @property
    def has_work(self) -> bool:
        return bool(self._cases)

    def kind_of(self, found: Difference) -> Hashable:
        """What goes wrong for one wait, or one subscription, mostly does so for all."""
        return found.mismatch, _sort_of(found.culprit)

    def compared_in(self, steps: list[Step]) -> list[str]:
        return super().compared_in(steps[steps.index(_LEAVE) + 1 :])

    def sibling_stories(self, found: Difference) -> Iterator[Story]:
        if isinstance(found.actual, Broken) or found.settings["way"] == "cut":
            return
        for first, own, later in (_parts_of(each, self.target) for each in _SITUATIONS):
            other = _what_holds_state([*own, _LEAVE]).command
            is_kin = _sort_of(other) == _sort_of(found.culprit) and name_of(other) != found.command
            if is_kin and all(map(self.can_send, [*first, *own])):
                yield [*first, *own, _LEAVE, *filter(self.can_send, later)], found.settings

    def draw(self) -> Story | None:
        pick, (situation, way) = self.random.choice, self._cases.pop()
        first, own, later = _parts_of(situation, self.target)
        waits = may_block(own[-1].command)
        settings: CheckSettings = {"way": way}
        if way == "cut":
            settings["unsent_bytes"] = pick((1, 2, 3, 4, 7, 9, 14))
        if not all(map(self.can_send, [*first, *own])):
            return None
        if waits and pick((True, False)):
            own.insert(pick((0, 1)), own[0]._replace(client=_WAITER))
        if waits and not way.startswith("unblock") and pick((True, False, False)):
            own.append(step_of("SET k4 a", _LEAVER))
            later.append(step_of("GET k4"))
        return [*first, *own, _LEAVE, *filter(self.can_send, later)], settings

    @classmethod
    def run(
        cls, target: Target, steps: Sequence[Step], settings: CheckSettings, patience: Patience
    ) -> list[Difference]:
        how = msgspec.convert(settings, _Settings)
        own = [step for step in steps if step.client == _LEAVER]
        if len(own) < 2 or own[-1] != _LEAVE or _LEAVE in own[:-1]:
            raise NotJudged
        culprit = own[-2] if how.way == "cut" else _what_holds_state(own)
        remarks = [f"QUIT stands for this: {_WAYS[how.way].format(how.unsent_bytes)}"]
        others = [step for step in steps if step.client != _LEAVER]
        try:
            with session_for(target, others, patience) as (session, full):
                usual = _Attempt(session, how, patience, culprit).outcomes(full, None)
        except Unanswered as unanswered:
            if target.is_alive():
                raise NotJudged from None
            return [unanswered.difference]  # the story before may have done it
        try:
            with session_for(target, steps, patience) as (session, full):
                seen = _Attempt(session, how, patience, culprit).outcomes(full, usual)
        except Unanswered as unanswered:
            unanswered.difference.remarks = remarks
            raise
        for what, (text, reply) in seen.items():
            expected, usual_reply = usual.get(what, (text, reply))
            is_count = what.startswith("INFO")
            if text != expected and not (is_count and plain(reply) < plain(usual_reply)):
                trace = "is still counted" if is_count else "has an effect"
                mismatch = Mismatch("state", f"{trace} {_situation(how.way)}")
                expected = f"{expected} for {what}, as if connection 1 had never been there"
                found = Difference(mismatch, culprit.command, expected, reply, steps[-1].client)
                found.prefix, found.remarks = session.prefix, remarks
                return [found]
        return []


def _parts_of(situation: _Situation, target: Target) -> list[list[Step]]:
    return [
        [step._replace(client=client) for step in steps_of(lines, target)]
        for lines, client in zip(situation[1:], (0, _LEAVER, 0), strict=True)
    ]


def _sort_of(command: Words) -> str:
    name = name_of(command)
    return "wait" if may_block(command) else "subscription" if "SUBSCRIBE" in name else name


def _what_holds_state(own: list[Step]) -> Step:
    holds = (s for s in own if may_block(s.command) or name_of(s.command) == "MULTI")
    others = (s for s in reversed(own[:-1]) if name_of(s.command) != "SELECT")
    return next(holds, None) or next(others, own[-2])


def _situation(way: Way) -> str:
    if way.startswith("unblock"):
        return "after CLIENT UNBLOCK"
    special = {"cut": "when only a part of it was sent", "kill": "after CLIENT KILL"}
    return special.get(way, "after its client has gone")


_Outcomes = dict[str, tuple[str, Reply]]  # by what was asked: the reply without its prefix, and raw


class _Attempt:
    def __init__(
        self, session: BulkSession, how: _Settings, patience: Patience, culprit: Step
    ) -> None:
        self._session, self._how, self._patience, self._culprit = session, how, patience, culprit
        self._clients = session.clients
        self._is_waiting = False
        self._id = b""

    def outcomes(self, steps: list[Step], usual: _Outcomes | None) -> _Outcomes:
        replies: dict[str, Reply] = {}
        own = [at for at, step in enumerate(steps) if step.client == _LEAVER]
        with blaming(self._culprit, _situation(self._how.way)):
            self._settle(0)
            if own and self._how.way.startswith(("kill", "unblock")):
                self._learn_id()
            for at, step in enumerate(steps):
                if step == _LEAVE:
                    self._leave()
                elif step.client == _LEAVER:
                    self._send_own(step, is_last=at == own[-2])
                elif step.client == _WAITER:
                    self._write(step)
                    self._settle(self._patience.settle_s / 4)
                else:
                    what = f"{name_of(step.command)} (step {len(replies) + 1} of connection 0)"
                    replies[what] = self._session.reply_to(step)
            if _WAITER in self._clients.open:
                what = "the wait of connection 2"
                is_due = usual is None or usual[what][1] is not None
                wait_s = self._patience.reply_s if is_due and usual else self._patience.settle_s
                replies[what] = next(iter(self._clients[_WAITER].replies_within(wait_s)), None)
                if not is_due:
                    del replies[what]
        # The two stories have different keys, so with shards they may meet different nodes.
        if self._session.target.disposable and not self._session.target.is_sharded:
            replies |= self._counts()
        prefix = self._session.prefix
        return {what: (describe(reply, prefix), reply) for what, reply in replies.items()}

    def _counts(self) -> dict[str, Reply]:
        info: Reply = None
        with suppress(Broken):  # a proxy may hang up on what it lacks
            info = plain(self._clients[0].call(b"INFO", b"clients"))
        counts = _COUNT.findall(info) if isinstance(info, bytes) else []
        return {
            f"INFO's {name.decode()}": int(count)
            for name, count in counts
            if name != b"connected_clients" or _LEAVER not in self._clients.open
        }

    def _settle(self, seconds: float) -> None:
        """The round trips let the target see what was sent or closed before them."""
        time.sleep(seconds)
        for _ in range(2):
            self._clients[0].call(b"PING")

    def _write(self, step: Step, unsent_bytes: int = 0) -> None:
        request = encode_command(under_prefix(step.command, self._session.prefix))
        self._clients[step.client].send(request[: max(1, len(request) - unsent_bytes)])

    def _learn_id(self) -> None:
        """Behind a proxy, an id may be that of a connection which others share."""
        target = self._session.target
        ids = [self._clients[client].call(b"CLIENT", b"ID") for client in (_LEAVER, 0, _LEAVER)]
        is_own = type(ids[0]) is int and ids[0] == ids[2] != ids[1]
        if not (target.disposable and is_own) or (target.is_sharded and not target.cluster):
            raise NotJudged
        self._id = str(ids[0]).encode()

    def _send_own(self, step: Step, is_last: bool) -> None:
        if is_last and self._how.way == "cut":
            self._write(step, self._how.unsent_bytes)
            self._settle(0.002)
        elif self._is_waiting:
            if self._how.way.startswith("unblock"):
                raise NotJudged
            self._write(step)
        elif may_block(step.command):
            self._write(step)
            self._settle(0)
            if self._clients[_LEAVER].replies_within(self._patience.settle_s / 4):
                raise NotJudged
            self._is_waiting = True
        else:
            reply = self._session.reply_to(step)
            has_effect = may_write(step.command) or name_of(step.command) == "EXEC"
            if isinstance(reply, Error) or (has_effect and reply != b"QUEUED"):
                raise NotJudged

    def _leave(self) -> None:
        leaver, way = self._clients[_LEAVER], self._how.way
        if way.startswith("unblock"):
            return self._unblock()
        if way == "abort":
            leaver.abort()
        elif way == "quit":
            if self._is_waiting:
                raise NotJudged
            with suppress(Broken):
                if not isinstance(leaver.call(b"QUIT"), Error) and self._stays_open():
                    raise Unanswered(Difference(_NO_CLOSE, _LEAVE.command, _CLOSED, _OPEN, _LEAVER))
        elif way == "kill":
            killed = self._clients[0].call(b"CLIENT", b"KILL", b"ID", self._id)
            if isinstance(killed, Error):
                raise NotJudged
            self._expect(killed == 1, "1 for CLIENT KILL", killed)
            self._expect(not self._stays_open(), _CLOSED, _OPEN)
        self._clients.close(_LEAVER)
        return self._settle(self._patience.settle_s)

    def _stays_open(self) -> bool:
        try:
            while self._clients[_LEAVER].replies_within(self._patience.reply_s):
                pass
        except Broken:
            return False
        return True

    def _unblock(self) -> None:
        if not self._is_waiting:
            raise NotJudged
        with_error = self._how.way == "unblock-error"
        command = (b"CLIENT", b"UNBLOCK", self._id, *[b"ERROR"] * with_error)
        deadline_s = time.monotonic() + self._patience.reply_s
        while (count := self._clients[0].call(*command)) == 0 and time.monotonic() < deadline_s:
            time.sleep(0.005)  # it may not have begun to wait
        if isinstance(count, Error):
            raise NotJudged
        self._expect(count == 1, "1 for CLIENT UNBLOCK", count)
        reply = self._clients[_LEAVER].receive()
        if with_error:
            is_right = isinstance(reply, Error) and reply.code == "UNBLOCKED"
            self._expect(is_right, "an UNBLOCKED error", reply, _LEAVER)
        else:
            self._expect(plain(reply) is None, "(nil)", reply, _LEAVER)
        pong = self._clients[_LEAVER].call(b"PING")
        if pong != b"PONG":
            raise Broken(Breakage.GARBLED, f"a later PING got {describe(pong)}")
        self._settle(self._patience.settle_s)

    def _expect(self, is_right: bool, expected: str, actual: Reply, client: int = 0) -> None:
        if not is_right:
            mismatch = Mismatch("value", f"does not end as it should {_situation(self._how.way)}")
            raise Unanswered(Difference(mismatch, self._culprit.command, expected, actual, client))
