"""A command with bad arguments and a key of the wrong type may fail for either reason."""

from collections.abc import Sequence

from redquake_conformance.generators.fixtures import FIXTURES
from redquake_conformance.oracle.model import Model
from redquake_conformance.steps import Words, about, keys_of
from redquake_reference.engine import find_command
from redquake_reference.wire import Error

_STATE_CODES = {"WRONGTYPE", "NOGROUP", "BUSYGROUP", "BUSYKEY", "NOSCRIPT"}


def could_fail_so(command: Words, expected: Error, actual: Error, model: Model, db: int) -> bool:
    """Whether `command` has a second fault, for which Redis would answer with `actual`'s code."""
    entry = find_command(command)
    codes = {expected.code, actual.code}
    if entry is None or not codes <= {"ERR", *_STATE_CODES} or _STATE_CODES.isdisjoint(codes):
        return False
    keys = keys_of(command)
    if actual.code == "WRONGTYPE":
        check = _TYPE_CHECKS.get(entry.group)
        return check is not None and any(
            _code(model.peek(db, check[0], key, *check[1:])) == "WRONGTYPE" for key in keys
        )
    if actual.code == "NOGROUP":
        return any(_lacks_group(model, db, key, command) for key in keys)
    return actual.code == "ERR" and any(
        _fails_on(fixture, command, keys, model) for fixture in ((), FIXTURES.get(entry.group, ()))
    )


_TYPE_CHECKS = {
    "string": (b"STRLEN",),
    "bitmap": (b"STRLEN",),
    "hyperloglog": (b"PFCOUNT",),
    "list": (b"LLEN",),
    "hash": (b"HLEN",),
    "set": (b"SCARD",),
    "sorted-set": (b"ZCARD",),
    "geo": (b"ZCARD",),
    "stream": (b"XLEN",),
}


def _code(reply: object) -> str | None:
    return reply.code if isinstance(reply, Error) else None


def _lacks_group(model: Model, db: int, key: bytes, command: Words) -> bool:
    groups = model.peek(db, b"XINFO", b"GROUPS", key)
    return isinstance(groups, Error) or not any(group[1] in command for group in groups)


def _fails_on(fixture: Sequence[str], command: Words, keys: list[bytes], like: Model) -> bool:
    """Whether the arguments alone are at fault, on keys that are missing or of the right type."""
    now_ms = like.engine.now_ms
    scratch = Model(0, like.profile.quirks)
    for key in keys:
        for step in fixture:
            scratch.predict(0, about(key, step), now_ms)
    reply = scratch.predict(0, command, now_ms).reply
    return _code(reply) == "ERR" and not _is_about_a_missing_key(reply)


def _is_about_a_missing_key(reply: object) -> bool:
    return isinstance(reply, Error) and (
        "no such key" in reply.message or "to exist" in reply.message
    )
