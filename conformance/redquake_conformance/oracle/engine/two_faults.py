"""A command with two faults may fail for either: servers make their checks in different orders."""

import re

from redquake_conformance.oracle.engine.cluster_model import ClusterModel
from redquake_conformance.oracle.engine.model import Model
from redquake_conformance.story.fixtures import FIXTURES
from redquake_conformance.story.steps import Words, about, keys_of, name_of
from redquake_reference.engine import find_command
from redquake_reference.redirects import ROUTING_CODES
from redquake_reference.wire import Error

_STATE_CODES = {"WRONGTYPE", "NOGROUP", "BUSYGROUP", "BUSYKEY", "NOSCRIPT"}
_ABOUT_A_MISSING_KEY = re.compile("no such key|to exist")
_ABOUT_THE_WORDS = re.compile(
    "syntax|is not a|not valid|invalid|need numeric|unsupported unit", re.I
)
_TYPE_CHECKS = {
    "string": b"STRLEN",
    "bitmap": b"STRLEN",
    "hyperloglog": b"PFCOUNT",
    "list": b"LLEN",
    "hash": b"HLEN",
    "set": b"SCARD",
    "sorted-set": b"ZCARD",
    "geo": b"ZCARD",
    "stream": b"XLEN",
}


def could_fail_so(command: Words, expected: Error, actual: Error, model: Model, db: int) -> bool:
    """Whether `command` has a second fault, for which Redis would answer with `actual`'s code."""
    entry = find_command(command)
    codes = {expected.code, actual.code}
    if entry is None or not codes <= {"ERR", *_STATE_CODES} or _STATE_CODES.isdisjoint(codes):
        return False
    keys = keys_of(command)
    match actual.code:
        case "WRONGTYPE" if check := _TYPE_CHECKS.get(entry.group):
            replies = (model.peek(db, check, key) for key in keys)
            return any(isinstance(each, Error) and each.code == "WRONGTYPE" for each in replies)
        case "NOGROUP":
            return any(_lacks_group(model, db, key, command) for key in keys)
        case "NOSCRIPT":
            return bool(model.peek(db, b"SCRIPT", b"EXISTS", *command[1:2]) != [1])
        case "ERR":
            texts = (_error_text(command, model, filled) for filled in (False, True))
            return any(text and not _ABOUT_A_MISSING_KEY.search(text) for text in texts)
    return False


def is_misplaced_and_faulty(
    command: Words, expected: Error, actual: Error, model: ClusterModel, number: int
) -> bool:
    """Whether one error is for the node that `command` went to, and the other for its words."""
    if expected.code == "ERR":
        return actual in model.refusals_of(number, keys_of(command))
    if actual.code != "ERR" or expected.code not in ROUTING_CODES or name_of(command)[:4] == "EVAL":
        return False
    if name_of(command) == "WATCH":
        return model.client(number).transaction is not None
    return all(_error_text(command, model, filled) for filled in (False, True))


def is_spared_by_a_missing_key(command: Words, model: Model, db: int) -> bool:
    """Whether Redis takes a malformed command only because it looks for the key first."""
    is_missing = any(model.value(db, key) is None for key in keys_of(command))
    return is_missing and bool(_ABOUT_THE_WORDS.search(_error_text(command, model, filled=True)))


def _lacks_group(model: Model, db: int, key: bytes, command: Words) -> bool:
    groups = model.peek(db, b"XINFO", b"GROUPS", key)
    return isinstance(groups, Error) or not any(group[1] in command for group in groups)


def _error_text(command: Words, like: Model, filled: bool) -> str:
    """Redis's plain error, if any, on keys that are missing, or else all that the command wants."""
    entry, scratch = find_command(command), Model(0, like.profile)
    assert entry is not None
    for key in keys_of(command) if filled else ():
        setup = [about(key, line) for line in FIXTURES.get(entry.group, ())]
        if entry.group == "stream" and entry.name != "XGROUP CREATE":
            setup += [(b"XGROUP", b"CREATE", key, word, b"0") for word in command[1:4]]
        for step in setup:
            scratch.predict(0, step, like.engine.now_ms)
    reply = scratch.predict(0, command, like.engine.now_ms).reply
    return reply.message if isinstance(reply, Error) and reply.code == "ERR" else ""
