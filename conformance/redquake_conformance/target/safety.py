"""Which commands may go to a target.

Every command passes here, whether a generator drew it, the reducer made it or a file held it.
"""

import re
import sys
from collections.abc import Iterator
from itertools import pairwise

from redquake_conformance.story.notices import LAST_ID, sets_classes, subscribes_to
from redquake_conformance.story.prefixing import OUR_NAME
from redquake_conformance.story.requests import REQUESTS, merges_no_source, stores_twice
from redquake_conformance.story.slot_steps import slot_step
from redquake_conformance.story.steps import ASKING, EMPTY_KEY, RECOVERIES, Words, keys_of
from redquake_conformance.target.server_state import USERS
from redquake_conformance.target.target import Target
from redquake_reference.engine import COMMANDS, Command, find_command
from redquake_reference.engine.notifications import KEYEVENT
from redquake_reference.engine.quirks.bugs import BugQuirk
from redquake_worlds.external.confining import is_utf8

NO_SUCH_COMMAND = b"REDQUAKE-NO-SUCH-COMMAND"
NO_SUCH_DATABASE = 1_000_000
THROTTLE = "CL.THROTTLE"

MAX_STRING_BYTES = 70_000
MAX_RANDOM_PICKS = 1000
MAX_FILTER_SIZE = 10_000

# These scripts run any command on one key: EVAL SCRIPT 1 KEY NAME ARGUMENT..
CALLING_SCRIPTS = tuple(
    b"return redis.%b(ARGV[1], KEYS[1], unpack(ARGV, 2))" % call for call in (b"call", b"pcall")
)
CALLING_FUNCTIONS = (b"call", b"pcall", b"call_read_only")  # FCALL takes them as EVAL does those
_CALLERS = (*CALLING_SCRIPTS, *CALLING_FUNCTIONS)
# It writes in another database: EVAL SCRIPT 1 KEY DATABASE. FCALL takes the function likewise.
SELECTING_SCRIPT = b"redis.call('SELECT', ARGV[1]); return redis.call('APPEND', KEYS[1], 'a')"
SELECTING_FUNCTION = b"append_in_database"

# Redis refuses this script, but in some servers it breaks every later one.
SETS_A_GLOBAL = b"x = 1"

WHOLE_SERVER = frozenset(
    {
        *("FLUSHALL", "FLUSHDB", "SWAPDB", "DBSIZE", "KEYS", "RANDOMKEY", "PUBSUB NUMPAT", "AUTH"),
        *("FCALL", "FCALL_RO"),
        *(
            each.name
            for name in (b"FUNCTION", b"ACL")
            for each in COMMANDS[name].subcommands.values()
        ),
        *("SCRIPT FLUSH", "SCRIPT KILL", "SCRIPT DEBUG"),
        *("CLIENT KILL", "CLIENT LIST", "CLIENT PAUSE", "CLIENT UNPAUSE", "CLIENT UNBLOCK"),
    }
)
_NEVER = "is never sent"
_TOO_BIG = "could exhaust or stall the server"
_COULD_CRASH = "could crash a server that has redis-cell, so it needs --disposable"
_COULD_FAIL_SORT = "could make other clients' SORT fail on this server, so it needs --disposable"
_COULD_STRAND_A_KEY = "could leave a key on a node that does not own it, so it needs --disposable"
NEEDS_DISPOSABLE = "reaches beyond our own keys, so it needs --disposable"

_LOOSE_INTEGER = re.compile(rb"\s*#?([+-]?[\d_]{1,40}(\.\d*)?(e\d{1,2})?)\s*")
_EXTREME_FLOAT = re.compile(rb"\(?([+-]?\d{1,40}(?:\.\d*)?e[+-]?\d{3,9})", re.IGNORECASE)
_BIT_TYPE = re.compile(rb"[iu]\d+", re.IGNORECASE)


def refusal(command: Words, target: Target) -> str | None:
    """Why `command` must not be sent, if it must not."""
    if command in RECOVERIES:
        return None if target.replica is not None else "is only for --bundled"
    if EMPTY_KEY in command and (target.is_sharded or not target.disposable):
        return "names a key with no hash tag" if target.disposable else NEEDS_DISPOSABLE
    if command == ASKING or slot_step(command):
        # After ASKING, a node that imports somebody else's slot would take a key that DEL misses.
        if target.cluster is None:
            return "is only for a cluster"
        return None if target.disposable else NEEDS_DISPOSABLE
    if sets_classes(command) or subscribes_to(command, KEYEVENT):
        return None if target.disposable else NEEDS_DISPOSABLE
    entry = find_command(command)
    if entry is None:
        return None if NO_SUCH_COMMAND in command[:2] else "is not a command that the model knows"
    if entry.name == "COMMAND GETKEYS":
        return _refusal_as_mishandled(command[2:], target) if command[2:] else None
    if target.avoided_requests and (reason := _refusal_as_mishandled(command, target)):
        return reason
    if entry.name in WHOLE_SERVER:
        if not target.disposable:
            return NEEDS_DISPOSABLE
    elif entry.group in ("server", "cluster") or entry.name == "MIGRATE":
        return _NEVER
    if entry.group == "acl":
        return _refusal_of_acl(entry, command, target)
    if entry.group == "scripting" and any(caller in command for caller in _CALLERS):
        return _refusal_of_call(command, target)
    if not target.disposable and _reaches_others(entry, command):
        return NEEDS_DISPOSABLE
    if not target.disposable and _could_fail_others_sort(command, target):
        return _COULD_FAIL_SORT
    if not target.disposable and _could_crash_redis_cell(entry, command):
        return _COULD_CRASH
    if not target.disposable and entry.name == "HSETEX" and _repeats_a_field(command):
        return "names a field twice, which some servers mishandle, so it needs --disposable"
    if not target.disposable and target.cluster and _could_strand_a_key(command):
        return _COULD_STRAND_A_KEY
    if target.address.password is not None and _logs_in_or_out(entry, command):
        return "would change who is logged in"
    if any(
        0 <= number < NO_SUCH_DATABASE and number not in target.databases
        for number in _database_numbers(entry, command)
    ):
        return f"may name only database {' or '.join(map(str, target.databases))}"
    return _TOO_BIG if _is_too_big(entry, command, target.disposable) else None


def called_command(command: Words) -> Words | None:
    """The command that one of the calling scripts runs."""
    if len(command) >= 5 and command[1] in _CALLERS and command[2] == b"1":
        return (command[4], command[3], *command[5:])
    return None


def selects_in_a_script(command: Words) -> bool:
    return command[1:2] in ((SELECTING_SCRIPT,), (SELECTING_FUNCTION,))


def _refusal_as_mishandled(command: Words, target: Target) -> str | None:
    for name in target.avoided_requests:
        if REQUESTS[name](command):
            return "meets a known bug of this server"
    return None


def _refusal_of_call(command: Words, target: Target) -> str | None:
    called = called_command(command)
    if called is None or not all(map(OUR_NAME.match, keys_of(called))):
        return _NEVER
    return refusal(called, target) if keys_of(called) else _NEVER


def _refusal_of_acl(entry: Command, command: Words, target: Target) -> str | None:
    if entry.name in ("ACL LOAD", "ACL SAVE"):
        return _NEVER
    if entry.name == "ACL WHOAMI" and target.address.user:
        return "would name a user that the model lacks"
    names = command[2 : None if entry.name == "ACL DELUSER" else 3]
    if entry.name.endswith(("USER", "DRYRUN")) and not {*names} <= {*USERS}:
        return f"may name only the users {b' and '.join(USERS).decode()}"
    return refusal(command[3:], target) if entry.name == "ACL DRYRUN" and command[3:] else None


def _reaches_others(entry: Command, command: Words) -> bool:
    words = [word.upper() for word in command]
    match entry.name:
        case "SCAN":
            return len(words) > 1 and b"MATCH" not in words[2::2]
        case "PUBSUB CHANNELS" | "PUBSUB SHARDCHANNELS":
            return len(words) == 2
        case "CLIENT TRACKING":
            ids = {after for word, after in pairwise(command) if word.upper() == b"REDIRECT"}
            return (b"BCAST" in words and not _has_prefix(words)) or bool(ids - {LAST_ID})
        case "HELLO":
            return b"AUTH" in words
    # Behind a proxy that maps databases, our DEL might never reach the one that a script selects.
    return SETS_A_GLOBAL in command or selects_in_a_script(command)


def _could_strand_a_key(command: Words) -> bool:
    """Some servers route these by other keys than the one that they write."""
    return merges_no_source(command) or stores_twice(command)


def _repeats_a_field(command: Words) -> bool:
    starts = (at + 2 for at, word in enumerate(command) if word.upper() == b"FIELDS")
    return any(len({*command[at::2]}) < len(command[at::2]) for at in starts)


def _has_prefix(words: list[bytes]) -> bool:
    return b"PREFIX" in words[:-1]


def _could_fail_others_sort(command: Words, target: Target) -> bool:
    """A number beyond a double's range leaves an error behind, which a later SORT takes up."""
    if BugQuirk.SORT_SEES_STALE_RANGE_ERROR not in target.profile:
        return False
    numbers = (match[1] for match in map(_EXTREME_FLOAT.fullmatch, command) if match)
    return any(not sys.float_info.min <= abs(float(word)) <= sys.float_info.max for word in numbers)


def _could_crash_redis_cell(entry: Command, command: Words) -> bool:
    """`ThrottleKeys` has the rule that turns on earlier steps. It cannot see into a script."""
    if entry.group == "scripting":
        return any(THROTTLE.encode() in word.upper() for word in command)
    return entry.name == THROTTLE and not all(map(is_utf8, command))


def _logs_in_or_out(entry: Command, command: Words) -> bool:
    if any(user in command for user in USERS):
        return False
    words = map(bytes.upper, command)
    return entry.name in ("AUTH", "RESET") or (entry.name == "HELLO" and b"AUTH" in words)


def _database_numbers(entry: Command, command: Words) -> list[float]:
    if entry.name in ("SELECT", "MOVE", "COPY", "SWAPDB"):
        return list(numbers_in(command[1:]))
    if selects_in_a_script(command):
        return list(numbers_in(command[4:]))
    return [0] if entry.name == "RESET" else []


def _is_too_big(entry: Command, command: Words, disposable: bool) -> bool:
    def allocates(offsets: Iterator[float], per_byte: float) -> bool:
        # Redis refuses an offset past 512 MiB, but a server set up otherwise would allocate it.
        refused = 2**32 if disposable else float("inf")
        return any(MAX_STRING_BYTES * per_byte < offset < refused for offset in offsets)

    match entry.name:
        case "SETRANGE":
            return allocates(numbers_in(command[2:3]), 1)
        case "SETBIT":
            return allocates(numbers_in(command[2:3]), 8)
        case "BITFIELD":
            after_types = pairwise(command)
            offsets = tuple(word for before, word in after_types if _BIT_TYPE.fullmatch(before))
            return allocates(numbers_in(offsets), 1 / 8)
        case "SRANDMEMBER" | "HRANDFIELD" | "ZRANDMEMBER":
            return any(count < -MAX_RANDOM_PICKS for count in numbers_in(command[2:3]))
        case "BF.RESERVE":
            return any(size > MAX_FILTER_SIZE for size in numbers_in(command[2:]))
        case "WAIT":
            return any(replicas > 0 for replicas in numbers_in(command[1:2]))
        case "WAITAOF":
            return any(copies > 0 for copies in numbers_in(command[1:3]))
        case "CLIENT PAUSE":
            return any(pause_ms > 1 for pause_ms in numbers_in(command[2:3]))
    return False


def numbers_in(words: Words) -> Iterator[float]:
    """What even a careless server could read as a number."""
    for word in words:
        if (match := _LOOSE_INTEGER.fullmatch(word)) and (text := match[1].replace(b"_", b"")):
            yield float(text) if text.strip(b"+-")[:1].isdigit() else 0.0
