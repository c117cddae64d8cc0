"""Which commands may go to a server when all that we know of them is what it says itself."""

import math
import re
from collections.abc import Sequence

from redquake_conformance.story.prefixing import OUR_NAME
from redquake_conformance.story.steps import Words, keys_of
from redquake_conformance.target.command_specs import CommandSpec, Specs, spec_for
from redquake_conformance.target.safety import numbers_in, refusal
from redquake_conformance.target.target import Target
from redquake_reference.engine import Flag, find_command
from redquake_worlds.external.footprint import ITEM_BYTES, request_bytes

RESP3 = (b"HELLO", b"3")
WAITING_TOKENS = frozenset({b"BLOCK", b"WAIT", b"SLEEP"})
# Any other large number could be a size.
LONG_TIMES = (b"100000", b"4102444800", b"4102444800000")
MAX_NUMBER = 100

_NOT_ON_DATA = {
    *("server", "cluster", "sentinel", "connection", "acl", "pubsub"),
    *("scripting", "transactions", "throttle"),
}
_HARMFUL_MARKS = {
    *("admin", "blocking", "pubsub", "no_auth", "asking", "protected"),
    *("@admin", "@blocking", "@pubsub", "@dangerous", "@connection", "@scripting", "@transaction"),
}
# Modules often leave such commands unmarked.
_HARMFUL_NAME = re.compile(
    r"CONFIG|DEBUG|CLUSTER|SHUTDOWN|RESTART|REPLICA|REPLCONF|SLAVE|SYNC|FAILOVER|MIGRATE|MONITOR"
    r"|SUBSCRIBE|SLEEP|WAIT|PAUSE|KILL|CRASH|SAVE|FLUSH|EVAL|EXEC|SCRIPT|FUNCTION|^_|\._"
    r"|(^|\.)B[LRZ]?M?(POP|MOVE)"
)
_UNPLACED = "has keys that we cannot place, so both servers must be disposable"


def is_harmless(spec: CommandSpec) -> bool:
    """Whether it works on data, and cannot stop, block, reconfigure or replicate a server."""
    return (
        spec.group not in _NOT_ON_DATA
        and not spec.marks.isdisjoint({"readonly", "write"})
        and spec.marks.isdisjoint(_HARMFUL_MARKS)
        and not _HARMFUL_NAME.search(spec.name)
    )


def spec_refusal(
    command: Words, servers: Sequence[Target], listings: Sequence[Specs]
) -> str | None:
    """Why `command` must not go to these servers. Each listing that has it must allow it."""
    if command == RESP3:
        return None
    entry = find_command(command)
    specs = [spec for listing in listings if (spec := spec_for(command, listing))]
    if entry is not None:
        if entry.group in _NOT_ON_DATA or Flag.BLOCKS in entry.flags or not keys_of(command):
            return "is not a plain command on keys"
        if reason := next(filter(None, (refusal(command, each) for each in servers)), None):
            return reason
    elif not specs:
        return "is not a command that the model or the server knows"
    elif not all(map(is_harmless, specs)):
        return "is never sent"
    if not WAITING_TOKENS.isdisjoint(map(bytes.upper, command)):
        return "could block"
    if any(size > MAX_NUMBER for size in _sizes(command)):
        return "could exhaust or stall the server"
    if all(each.disposable and not each.is_sharded for each in servers):
        return None
    for positions in (spec.key_positions(command) for spec in specs):
        if not positions or not all(OUR_NAME.match(command[at]) for at in positions):
            return _UNPLACED
    return None


def likely_bytes(command: Words) -> int:
    """Two of its numbers may be the sides of a table."""
    sides = sorted(max(size, 1) for size in _sizes(command))[-2:]
    return request_bytes(command) + ITEM_BYTES * int(math.prod(sides))


def _sizes(command: Words) -> list[float]:
    return list(map(abs, numbers_in(tuple(word for word in command if word not in LONG_TIMES))))
