"""Commands that change or block their connection, sent in one write with others.

They must get the same replies as when each waits for the one before it. Both ways are run on the
target, so a command that is always wrong is not blamed here. Connection 1 sends them. Each step of
connection 0 gives data to the next of them that waits, once the earlier replies have come.
"""

import time
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property

from redquake_conformance.checks.story_check import Story, StoryCheck, session_for
from redquake_conformance.generate.templates import steps_of
from redquake_conformance.oracle.compare import Mismatch
from redquake_conformance.oracle.difference import Difference, NotJudged
from redquake_conformance.oracle.lockstep.run import Patience
from redquake_conformance.replies import describe
from redquake_conformance.story.prefixing import under_prefix
from redquake_conformance.story.rounds import may_wait
from redquake_conformance.story.steps import Step, name_of
from redquake_conformance.target.target import Target
from redquake_core.conformance import CheckSettings
from redquake_reference.wire import Error, Reply
from redquake_worlds.external.connection import Broken, Unreachable

_SENDER = 1
_STORIES = 40
_REMARK = "send each step of connection 0 when connection 1 has begun to wait"
_PARTS = (
    *(("string", "1> INCR k1; 1> GET k1"), ("string", "1> INCR k1 x; 1> INCR k1")),
    ("pubsub", "1> SUBSCRIBE ch1; 1> PING; 1> UNSUBSCRIBE ch1; 1> GET k1"),
    ("pubsub", "1> PSUBSCRIBE ch*; 1> GET k1; 1> PUNSUBSCRIBE ch*"),
    ("connection", "1> HELLO 3; 1> CLIENT TRACKING ON; 1> GET k2; 1> CLIENT TRACKING OFF"),
    ("connection", "1> GET k2; 1> HELLO 3; 1> GET k2; 1> HELLO 2; 1> GET k2"),
    ("connection", "1> SELECT DB2; 1> INCR k1; 1> SELECT DB1; 1> INCR k1"),
    ("connection", "1> CLIENT SETNAME a; 1> CLIENT GETNAME; 1> RESET; 1> CLIENT GETNAME"),
    ("transactions", "1> WATCH k1; 1> INCR k1; 1> MULTI; 1> INCR k1; 1> EXEC"),
    ("transactions", "1> MULTI; 1> INCR k1; 1> DISCARD; 1> GET k1"),
    ("scripting", "1> EVAL CALL 1 k1 INCR; 1> GET k1"),
    ("list", "1> DEL k3; 1> BLPOP k3 0; 1> LLEN k3; RPUSH k3 a b"),
    ("list", "1> LLEN k4; 1> BRPOPLPUSH k4 k5 0; 1> BLPOP k4 0; RPUSH k4 a; RPUSH k4 b"),
    ("sorted-set", "1> DEL k6; 1> BZPOPMIN k6 0; 1> ZCARD k6; ZADD k6 1 a 2 b"),
    ("stream", "1> DEL k7; 1> XREAD BLOCK 0 STREAMS k7 0; 1> XLEN k7; XADD k7 1-1 f a"),
)


class Pipelines(StoryCheck):
    name = "pipelines"
    subject = "pipelines"
    weight = 4.0
    hasty = Patience(2.0, 0.002)
    patient = Patience(StoryCheck.patient.reply_s, 0.1)
    depends_on_timing = True

    _drawn = 0

    @cached_property
    def _parts(self) -> list[list[Step]]:
        command_set = self.search.command_set
        parts = (steps_of(text, self.target) for g, text in _PARTS if g in command_set.groups)
        return [part for part in parts if all(map(self.can_send, part))]

    @property
    def has_work(self) -> bool:
        return bool(self._parts) and self._drawn < _STORIES

    def kind_of(self, found: Difference) -> Hashable:
        return found.mismatch

    def draw(self) -> Story | None:
        parts, self._drawn = self._parts, self._drawn + 1
        chosen = [parts[self._drawn % len(parts)], *self.random.choices(parts, k=2)]
        steps = [step for part in self.random.sample(chosen, 3) for step in part]
        if self._drawn % 2 and self.target.can_send("QUIT"):
            steps.append(Step(_SENDER, (b"QUIT",)))
        *first, last = (step for step in steps if step.client == _SENDER)
        feeds = [step for step in steps if step.client != _SENDER]
        return [*(step._replace(pipelined=True) for step in first), last, *feeds], {}

    @classmethod
    def run(
        cls, target: Target, steps: Sequence[Step], settings: CheckSettings, patience: Patience
    ) -> list[Difference]:
        own = [step for step in steps if step.client == _SENDER]
        if len(own) < 2 or sum(may_wait(step.command) for step in own) > len(steps) - len(own):
            raise NotJudged
        usual = list(_replies(target, steps, patience, at_once=False))
        if any(isinstance(reply, Broken) for _, reply in usual):
            raise NotJudged
        seen = list(_replies(target, steps, patience, at_once=True))
        for step, (expected, alone), (text, reply) in zip(own, usual, seen, strict=False):
            if text != expected and not _have_one_code(alone, reply):
                mismatch = Mismatch("value", "gives another reply in a pipeline")
                if isinstance(reply, Broken):
                    mismatch = Mismatch("hang", f"{reply.how} in a pipeline")
                found = Difference(mismatch, step.command, expected, reply, _SENDER)
                found.remarks = [_REMARK] * (len(steps) > len(own))
                return [found]
        return []


def _have_one_code(one: Reply | Broken, other: Reply | Broken) -> bool:
    """The rest of an error may name a connection, a backend or a slot."""
    return isinstance(one, Error) and isinstance(other, Error) and one.code == other.code


def _replies(
    target: Target, steps: Sequence[Step], patience: Patience, *, at_once: bool
) -> Iterator[tuple[str, Reply | Broken]]:
    """Each as text without what differs from run to run, and raw."""
    with session_for(target, steps, patience) as (session, full):
        own = [step for step in full if step.client == _SENDER]
        feeds = (step for step in full if step.client != _SENDER)
        commands = [under_prefix(step.command, session.prefix) for step in own]
        try:
            if at_once:
                session.clients.send(own, commands)
            for step, command in zip(own, commands, strict=True):
                if not at_once:
                    session.clients.send([step], [command])
                if may_wait(command):
                    if at_once:
                        time.sleep(patience.settle_s)
                    elif session.clients[_SENDER].replies_within(patience.settle_s):
                        raise NotJudged  # it did not wait, so later commands could race the data
                    session.reply_to(next(feeds))
                reply = session.clients.reply(_SENDER)
                has_an_id = name_of(command) == "HELLO" and not isinstance(reply, Error)
                yield "a greeting" if has_an_id else describe(reply, session.prefix), reply
        except Unreachable:
            raise NotJudged from None
        except Broken as broken:
            yield "", broken
