"""Scans of what changes meanwhile.

The steps before a story's scan make the data. Each step after it is sent between two pages.

1. Whatever was there throughout, and fits MATCH and TYPE, comes back.
2. Nothing comes back that was not there at some time during the scan, with that value.
3. Once the changes are over, the scan ends.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from fnmatch import fnmatchcase
from typing import Annotated

import msgspec

from redquake_conformance.checks.story_check import (
    BulkSession,
    Story,
    StoryCheck,
    blaming,
    session_for,
)
from redquake_conformance.execute.scans import SCANS
from redquake_conformance.generate.scans import DATA_COMMANDS, draw_changes
from redquake_conformance.oracle.compare import Mismatch
from redquake_conformance.oracle.difference import Difference, NotJudged
from redquake_conformance.oracle.lockstep.run import Patience
from redquake_conformance.replies import MISSHAPEN, plain
from redquake_conformance.story.bulk import step_of
from redquake_conformance.story.prefixing import under_prefix
from redquake_conformance.story.steps import Step, Words, name_of
from redquake_conformance.target.target import Target
from redquake_core.conformance import CheckSettings
from redquake_reference.wire import Error, Reply
from redquake_reference.wire.inline import quote

MISSES = Mismatch("value", "misses what was there throughout")
INVENTS = Mismatch("value", "gives what was not there, or was not asked for")
ENDLESS = Mismatch("hang", "never comes to its end")
FAILS = Mismatch("error", "fails on a cursor that it gave")

_NAMES_ALONE = {"HSCAN": "NOVALUES", "ZSCAN": "NOSCORES"}
_REPEATS_OF_A_CURSOR = 200
_PAGES_WITH_A_SECOND_SCAN = 5
_SPARE_PAGES = 20_000
_PAGES_FOR_EACH_NAME = 20


class _Settings(msgspec.Struct):
    pages_between: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 1
    has_second_scan: bool = False  # before each page, another connection begins the same scan


class Scans(StoryCheck):
    name = "scans"
    subject = "scans of changing data"
    weight = 12.0
    tries = 6

    @property
    def _scans(self) -> list[str]:
        groups = self.search.command_set.groups
        return [
            n
            for n, kind in DATA_COMMANDS.items()
            if kind.group in groups and self.target.can_send(n)
        ]

    @property
    def has_work(self) -> bool:
        return bool(self._scans)

    def kind_of(self, found: Difference) -> Hashable:
        return found.command  # one fault shows now as a gap, and now as an error

    def compared_in(self, steps: list[Step]) -> list[str]:
        return [name for name in super().compared_in(steps) if name in SCANS]

    def draw(self) -> Story | None:
        pick, name = self.random.choice, self.random.choice(self._scans)
        of_keys = name == "SCAN"
        most = 1500 if self.target.disposable else 100 if of_keys else 600
        size, before, during = draw_changes(self.random, name, most)
        count = max(pick((1, 2, 10, 10, 50)), size // 60)
        match = pick(("*", "*1", "*[05]", "*m*"))
        scan = f"SCAN 0 MATCH k1:{match}" if of_keys else f"{name} k1 0"
        scan += f" MATCH {match}" * (not of_keys and pick((0, 0, 1)))
        scan += f" COUNT {count}" * (count != 10)
        scan += pick(("", "", " TYPE string", " TYPE set")) * of_keys
        if self._takes(name, option := _NAMES_ALONE.get(name, "")) and pick((0, 0, 1)):
            scan += f" {option}"
        steps = [step for step in map(step_of, [*before, scan, *during]) if self.can_send(step)]
        pages_between = pick((1, 1, 2, max(1, size // count // 3)))
        return steps, {
            "pages_between": pages_between,
            "has_second_scan": pick((False, False, True)),
        }

    def _takes(self, name: str, option: str) -> bool:
        since = {"NOVALUES": "redis 7.4, valkey 8.0", "NOSCORES": "valkey 8.0"}.get(option)
        is_lacking = option in self.search.command_set.lacking(name)
        return since is not None and self.target.profile.is_among(since) and not is_lacking

    @classmethod
    def run(
        cls, target: Target, steps: Sequence[Step], settings: CheckSettings, patience: Patience
    ) -> list[Difference]:
        how = msgspec.convert(settings, _Settings)
        places = [at for at, step in enumerate(steps) if name_of(step.command) in SCANS]
        if len(places) != 1 or len(steps[places[0]].command) < 3:
            raise NotJudged
        (at,) = places
        with (
            session_for(target, steps, patience) as (session, full),
            blaming(steps[at], "while the data changes"),
        ):
            scan = _Scan(session, full[at])
            for step in full[:at]:
                scan.change(step)
            found = scan.follow(full[at + 1 :], how)
        if found is None:
            return []
        found.prefix = session.prefix
        adds = {name_of(step.command).endswith(("ADD", "SET")) for step in steps[at + 1 :]}
        found.way = " and ".join(sorted("data grows" if each else "data shrinks" for each in adds))
        if steps[at + 1 :]:
            pages = how.pages_between
            found.remarks = [f"send each step after the scan when {pages} more pages came"]
        if how.has_second_scan:
            found.remarks = [*found.remarks, "between pages, send the scan on another connection"]
        return [found]


class _Scan:
    def __init__(self, session: BulkSession, step: Step) -> None:
        self._session, self._step, self._name = session, step, name_of(step.command)
        self._cursor_at = 1 if self._name == "SCAN" else 2
        options = step.command[self._cursor_at + 1 :]
        self._options = dict(zip(map(bytes.upper, options[::2]), options[1::2], strict=False))
        self._has_values = self._name in _NAMES_ALONE and len(options) % 2 == 0
        # Each name has a field's value, a member's score or a key's type.
        self._present: dict[bytes, object] = {}
        self._throughout: set[bytes] = set()
        self._ever: set[tuple[bytes, object]] = set()

    def change(self, step: Step) -> None:
        if isinstance(self._session.reply_to(step), Error):
            raise NotJudged
        name, words, present = name_of(step.command), step.command[1:], self._present
        of_keys = self._name == "SCAN"
        if not words or not (of_keys or words[0] == self._step.command[1]):
            raise NotJudged
        match name, self._name:
            case "MSET", "SCAN":
                present |= dict.fromkeys(words[::2], b"string")
            case "SADD", "SCAN":
                present[words[0]] = b"set"
            case "SADD", "SSCAN":
                present |= dict.fromkeys(words[1:])
            case "HSET", "HSCAN":
                present |= dict(zip(words[1::2], words[2::2], strict=False))
            case "ZADD", "ZSCAN" if all(word.lstrip(b"-").isdigit() for word in words[1::2]):
                present |= dict(zip(words[2::2], map(float, words[1::2]), strict=False))
            case ("DEL" | "UNLINK", "SCAN") | (
                "SREM" | "HDEL" | "ZREM",
                "SSCAN" | "HSCAN" | "ZSCAN",
            ):
                for word in words if of_keys else words[1:]:
                    present.pop(word, None)
            case "DEL" | "UNLINK", _:
                present.clear()
            case _:
                raise NotJudged
        self._throughout &= present.keys()
        self._ever.update(present.items())

    def follow(self, changes: list[Step], how: _Settings) -> Difference | None:
        self._throughout, self._ever = set(self._present), set(self._present.items())
        first = under_prefix(self._step.command, self._session.prefix)
        command = list(first)
        returned: set[tuple[bytes, object]] = set()
        cursors: Counter[bytes] = Counter()
        pages = 0
        while True:
            page = self._session.call(self._step, tuple(command))
            try:
                cursor = self._read(page, returned)
            except MISSHAPEN:
                if not pages:
                    raise NotJudged from None  # sequences of commands find that
                return self._difference(FAILS, "a page", page)
            pages += 1
            if cursor == b"0":
                return self._judge(returned)
            if how.has_second_scan and pages <= _PAGES_WITH_A_SECOND_SCAN:
                self._session.call(self._step._replace(client=self._step.client + 1), first)
            command[self._cursor_at] = cursor
            cursors[cursor] += not changes
            if changes and pages % how.pages_between == 0:
                self.change(changes.pop(0))
            is_long = pages > _SPARE_PAGES + _PAGES_FOR_EACH_NAME * len(self._ever)
            if is_long and self._name == "SCAN" and not self._session.target.disposable:
                raise NotJudged  # others may be adding keys
            if is_long or cursors[cursor] > _REPEATS_OF_A_CURSOR:
                return self._difference(ENDLESS, f"the cursor 0 within {pages:,} pages", page)

    def _read(self, page: Reply, returned: set[tuple[bytes, object]]) -> bytes:
        cursor, items = plain(page)
        if not (isinstance(cursor, bytes) and isinstance(items, list)):
            raise TypeError
        names = items[::2] if self._has_values else items
        if not all(isinstance(name, bytes) for name in names):
            raise TypeError
        if self._has_values and self._name == "HSCAN":
            returned.update(zip(names, items[1::2], strict=True))
        elif self._has_values:
            returned.update(zip(names, map(float, items[1::2]), strict=True))
        else:
            returned.update((name.removeprefix(self._session.prefix), None) for name in names)
        return cursor

    def _fits(self, name: bytes, value: object) -> bool:
        pattern = self._options.get(b"MATCH")
        is_of_type = self._options.get(b"TYPE", value) == value
        return is_of_type and (pattern is None or fnmatchcase(name, pattern))

    def _judge(self, returned: set[tuple[bytes, object]]) -> Difference | None:
        allowed = {each for each in self._ever if self._fits(*each)}
        if not self._has_values:
            allowed = {(name, None) for name, _ in allowed}
        names = {name for name, _ in returned}
        missed = sorted(n for n in self._throughout - names if self._fits(n, self._present[n]))
        if missed and self._exists(missed[0]):
            expected = f"{quote(missed[0])} among them; {len(missed):,} of those that stayed lack"
            return self._difference(MISSES, expected, [*sorted(names)])
        for name, value in sorted(returned - allowed, key=repr)[:1]:
            if name not in self._present and self._exists(name):
                raise NotJudged  # it is the removal that went wrong
            pair: list[Reply] = [name, value] if isinstance(value, bytes | float) else [name]
            return self._difference(INVENTS, "no such element", pair)
        return None

    def _exists(self, name: bytes) -> bool:
        read: Words = (*DATA_COMMANDS[self._name].find.encode().split(), name)
        return plain(self._session.reply_to(Step(0, read))) not in (0, None)

    def _difference(self, mismatch: Mismatch, expected: str, actual: Reply) -> Difference:
        return Difference(mismatch, self._step.command, expected, actual, self._step.client)
