"""Cases in which a key or a field really expires."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from redquake_conformance.generate.command_set import CommandSet
from redquake_conformance.generate.contents import Keys, setup_of
from redquake_conformance.generate.naming import KEYS
from redquake_conformance.generate.templates import can_send, steps_of
from redquake_conformance.generate.varied_forms import Form, varied_forms
from redquake_conformance.story.steps import Words, about, filled_in
from redquake_conformance.target.target import Target

_SOON, _NEXT = b"SOON", b"NEXT"  # stand for the short lifetime, and one a little longer

_CASES_IN_A_BATCH = 40
# A hash whose fields have all expired may linger, so one field stays.
_STAYING_FIELD = "HSET @ stays 1"
_KEY_EXPIRES = ("PEXPIRE @ SOON",)
# A server may index a hash by its earliest field TTL, and must update that when the TTL goes.
_FIELDS_EXPIRE = ("HPEXPIRE @ SOON FIELDS 1 a", "HPEXPIRE @ NEXT FIELDS 1 b")
# Redis and Valkey leave it open whether these count a field that has expired.
_MAY_COUNT_EXPIRED_FIELDS = ("HLEN", "DUMP")
# These meet such a field only in the versions that are known to get it right. Until Redis has
# reclaimed the field, its writes take it for a live one, and HEXPIRE even brings it back.
_RIGHT_IN = {
    "HRANDFIELD": "redis 7.4, valkey 9.1",
    **dict.fromkeys(
        ("HDEL", "HSET", "HEXPIRE", "HPEXPIRE", "HEXPIREAT", "HPEXPIREAT"), "valkey 9.1"
    ),
}
# Each has a run of its own: what comes before the deadline, and what comes after it.
_ALONE = (
    ("", "SCAN 0 MATCH k*"),
    ("", "KEYS k*"),
    ("DUMP k1; RESTORE k2 SOON DUMPED; RESTORE k3 0 DUMPED", ""),
    ("SWAPDB DB1 DB2", ""),
    ("WATCH k1", "MULTI; PING; EXEC"),
    ("", "WATCH k1; EXISTS k1; MULTI; PING; EXEC"),
    ("", "RANDOMKEY"),
    ("", "HSCAN k1 0"),
)


class ExpiryCase(NamedTuple):
    setup: tuple[Words, ...]
    before: tuple[Words, ...]  # these set the deadline, and come before it
    after: tuple[Words, ...] = ()

    def lasting(self, lifetime_ms: int) -> "ExpiryCase":
        timed = {_SOON: b"%d" % lifetime_ms, _NEXT: b"%d" % (lifetime_ms * 11 // 10)}
        return self._replace(before=tuple(filled_in(each, timed) for each in self.before))


def expiry_batches(command_set: CommandSet) -> list[list[ExpiryCase]]:
    """The cases of a batch share one wait."""
    forms = sorted(varied_forms(command_set), key=lambda form: form.rank)
    of_hashes = [form for form in forms if form.kind == "hash"]
    on_fields = [form for form in of_hashes if _hides_expired_fields(form, command_set.target)]
    few = [form for form in forms if form.rank < 2 and form.never_waits]

    def cases(some: list[Form], lines: Sequence[str], *, is_early: bool) -> Iterator[ExpiryCase]:
        for form in some:
            for state in (Keys.RICH, Keys.ONLY_FIRST)[: 1 + (is_early and len(form.keys) > 1)]:
                setup = _setup(form.keys, form.kind, state, command_set)
                keys = form.keys[: 1 + form.rank % 2] if is_early else form.keys
                deadlines = tuple(about(key, line) for key in keys for line in lines)
                if is_early:
                    yield ExpiryCase(setup, (*deadlines, form.command))
                else:
                    yield ExpiryCase(setup, deadlines, (form.command,))

    sorts = (
        cases([f for f in of_hashes if f.writes and f.rank < 8], _FIELDS_EXPIRE, is_early=True),
        cases(few, _KEY_EXPIRES, is_early=False),
        _short_lifetimes(forms, command_set),
        cases(on_fields, _FIELDS_EXPIRE, is_early=False),
        cases([form for form in few if form.writes], _KEY_EXPIRES, is_early=True),
    )
    batches = [_in_batches([case for case in sort if _fits(case, command_set)]) for sort in sorts]
    batches.append([[case] for case in _alone(command_set) if _fits(case, command_set)])
    return [batch for turn in zip_longest(*batches) for batch in turn if batch]


def _hides_expired_fields(form: Form, target: Target) -> bool:
    if versions := _RIGHT_IN.get(form.syntax.name):
        return not target.identity.is_lenient and target.profile.is_among(versions)
    return form.syntax.name not in _MAY_COUNT_EXPIRED_FIELDS


def _setup(keys: list[bytes], kind: str, state: Keys, command_set: CommandSet) -> tuple[Words, ...]:
    held = keys[: 1 if state is Keys.ONLY_FIRST else None] if kind == "hash" else []
    return (*setup_of(keys, kind, state, command_set), *(about(k, _STAYING_FIELD) for k in held))


def _short_lifetimes(forms: Iterable[Form], command_set: CommandSet) -> Iterator[ExpiryCase]:
    """Each way to give a lifetime, in place of a longer one and of none."""
    for form in forms:
        if lifetimes := {at: _SOON for at, pool in form.pools if pool == "milliseconds"}:
            command = form.with_words(lifetimes).command
            for state in (Keys.RICH, Keys.MISSING):
                yield ExpiryCase(_setup(form.keys, form.kind, state, command_set), (command,))


def _alone(command_set: CommandSet) -> Iterator[ExpiryCase]:
    if "generic" not in command_set.groups or "hash" not in command_set.typed_groups:
        return
    setup = _setup([KEYS[0]], "hash", Keys.RICH, command_set)
    for texts in _ALONE:
        before, after = ([s.command for s in steps_of(text, command_set.target)] for text in texts)
        # Only a server that has reclaimed a field tells WATCH.
        for lines in (_KEY_EXPIRES, _FIELDS_EXPIRE)[: 1 if "WATCH" in "".join(texts) else 2]:
            deadlines = (about(KEYS[0], line) for line in lines)
            yield ExpiryCase(setup, (*deadlines, *before), tuple(after))


def _fits(case: ExpiryCase, command_set: CommandSet) -> bool:
    return all(can_send(command, command_set) for command in (*case.before, *case.after))


def _in_batches(cases: list[ExpiryCase]) -> list[list[ExpiryCase]]:
    return [cases[at : at + _CASES_IN_A_BATCH] for at in range(0, len(cases), _CASES_IN_A_BATCH)]
