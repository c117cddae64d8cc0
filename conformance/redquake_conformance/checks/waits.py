"""Each command that blocks meets each thing that can happen to its key meanwhile."""

from contextlib import closing
from functools import cached_property

from redquake_conformance.checks.check import Check
from redquake_conformance.oracle.lockstep.run import ReadBack, Run
from redquake_conformance.story.bulk import step_of
from redquake_conformance.story.steps import Step, name_of
from redquake_conformance.story.tags import PLAINEST_TAG
from redquake_reference.slots import key_slot
from redquake_worlds.external.naming import new_prefix

_CASES_IN_A_TURN = 20  # where the budget is a count
_WAITER = 1

# By group: what comes first, what gives k1 data, and the commands that wait for it.
_WAITS = {
    "list": (
        "",
        "RPUSH k1 a b",
        *("BLPOP k1 0", "BRPOP k3 k1 0", "BRPOPLPUSH k1 k3 0", "BLMOVE k1 k3 LEFT RIGHT 0"),
        "BLMPOP 0 2 k3 k1 LEFT",
    ),
    "sorted-set": ("", "ZADD k1 1 a 2 b", "BZPOPMIN k1 0", "BZPOPMAX k3 k1 0", "BZMPOP 0 1 k1 MIN"),
    "stream": (
        "XGROUP CREATE k1 g $ MKSTREAM",
        "XADD k1 5-1 f a",
        *("XREADGROUP GROUP g c BLOCK 0 STREAMS k1 >", "XREAD BLOCK 0 STREAMS k1 $"),
    ),
}
# FEED gives k1 data, and OTHER gives it to k2.
_EVENTS = (
    *("DEL k1", "SET k1 a; DEL k1", "OTHER; RENAME k2 k1", "MULTI; FEED; DEL k1; EXEC"),
    *("SET k3 a", "OTHER; COPY k2 k1 REPLACE", "MULTI; FEED; EXEC", "SET k2 a; RENAME k2 k1"),
)
_STREAM_EVENTS = (
    *("UNLINK k1", "RENAME k1 k2", "EXPIRE k1 -1", "XGROUP DESTROY k1 g"),
    *("XGROUP DELCONSUMER k1 g c", "XGROUP SETID k1 g 9-1", "XTRIM k1 MAXLEN 0"),
)


class Waits(Check):
    """The data comes in the end, which shows whether the client still waited."""

    name = "waits"
    weight = 12.0

    @cached_property
    def _cases(self) -> list[list[Step]]:
        """The last is the next."""
        cases = [
            self._steps(first, feed, wait, event)
            for event in (*_EVENTS, *_STREAM_EVENTS)
            for group, (first, feed, *waits) in _WAITS.items()
            if group in self.search.command_set.groups and (event in _EVENTS or group == "stream")
            for wait in waits
        ]
        has = self.search.command_set.has
        return [case for case in cases[::-1] if has(*(name_of(step.command) for step in case))]

    def _steps(self, first: str, feed: str, wait: str, event: str) -> list[Step]:
        later = event.replace("FEED", feed).replace("OTHER", feed.replace("k1", "k2"))
        steps = [*[step_of(first)] * bool(first), step_of(wait, _WAITER)]
        steps += map(step_of, [*later.split("; "), feed])
        keys = {key: key + self._tag for key in (b"k1", b"k2", b"k3")}
        return [Step(s.client, tuple(keys.get(word, word) for word in s.command)) for s in steps]

    @property
    def _tag(self) -> bytes:
        return PLAINEST_TAG if self.target.is_sharded else b""

    @property
    def has_work(self) -> bool:
        return bool(self._cases)

    def take_turn(self) -> None:
        search, slot = self.search, key_slot(self._tag)
        for _ in search.turn(_CASES_IN_A_TURN):
            run = Run(self.target, search.tally, ReadBack.NONE, search.patience, new_prefix(), slot)
            with closing(run):
                run.execute(self._cases.pop())
                run.finish()
            for candidate in search.triage.reproducer.differences_of(run, search.patience):
                self.consider(candidate)
            if not self._cases:
                return
