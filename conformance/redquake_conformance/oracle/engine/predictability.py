"""Steps that are safe, but whose outcome the model cannot tell from what this run has done."""

import re

from redquake_conformance.execute.scans import SCANS
from redquake_conformance.oracle.engine.model import Model
from redquake_conformance.story.steps import (
    LAST_DUMP,
    RECOVERIES,
    REPLICA,
    Step,
    keys_of,
    may_write,
    name_of,
)
from redquake_conformance.target.safety import called_command
from redquake_reference.engine import COMMANDS, Client, Flag

_SUBSCRIPTIONS = frozenset(name.decode() for name in COMMANDS if name.endswith(b"SUBSCRIBE"))
_BLOCKING = frozenset(entry.name for entry in COMMANDS.values() if Flag.BLOCKS in entry.flags)

# For these the model runs first, to say how many replies to wait for.
MODEL_FIRST = _SUBSCRIPTIONS | _BLOCKING | {"CLIENT REPLY", "QUIT", "RESET"}

NOT_IN_MULTI = (
    _SUBSCRIPTIONS
    | SCANS
    | {"CLIENT REPLY", "CLIENT TRACKING", "HELLO", "LCS", "SCRIPT DEBUG", "AUTH"}
)
_NAMES_SCRIPTS = frozenset({"EVALSHA", "EVALSHA_RO", "SCRIPT EXISTS", "SCRIPT SHOW"})

# These depend on the steps before them, so they are never pipelined. AUTH is one only because
# Valkey 8.0 gives no reply to a wrong password while an earlier reply is unsent.
SENT_ALONE = (
    MODEL_FIRST
    | NOT_IN_MULTI
    | _NAMES_SCRIPTS
    | {"FUNCTION DUMP", "FUNCTION RESTORE", "ACL SETUSER", "ACL DELUSER", "CLIENT ID", "CONFIG SET"}
    | {"DUMP", "RESTORE", "CLUSTER", "MIGRATE", *map(name_of, RECOVERIES)}
)

_WHILE_SILENT = frozenset({"PING", "ECHO", "CLIENT REPLY"})

NO_SUCH_SCRIPT = b"0" * 40
_SHA1 = re.compile(rb"[0-9a-fA-F]{40}")
_MAX_LCS_BYTES = 700  # it takes the product of two lengths in time and memory


def is_predictable(step: Step, model: Model, earlier: list[Step], prefix: bytes) -> bool:
    client, name = model.client(step.client), name_of(step.command)
    if client.wait is not None:
        return False
    # With no reply, nothing tells when a command ran.
    if client.silence is not None:
        return name in _WHILE_SILENT
    if step.command in RECOVERIES:
        return not any(map(is_in_the_middle, model.clients.values()))
    if step.client == REPLICA and (may_write(step.command) or not keys_of(step.command)):
        return False
    if (called := called_command(step.command)) is not None:
        return name_of(called) not in NOT_IN_MULTI and LAST_DUMP not in called
    if name not in SENT_ALONE:
        return LAST_DUMP not in step.command
    if name in NOT_IN_MULTI and client.transaction is not None:
        return False
    if name in SCANS:
        cursor = step.command[1 if name == "SCAN" else 2 :][:1]
        # ASKING would hold for the first page alone.
        return not client.asking and (cursor in ((), (b"0",)) or cursor[0].isalpha())
    if name == "LCS":
        values = (
            model.value(client.database.number, prefix + key) for key in keys_of(step.command)
        )
        return all(
            len(value) <= _MAX_LCS_BYTES for value in values if isinstance(value, bytes | bytearray)
        )
    if name in _NAMES_SCRIPTS:
        # The target keeps the scripts of earlier runs.
        hashes = [word for word in step.command if _SHA1.fullmatch(word) and word != NO_SUCH_SCRIPT]
        return (
            not hashes
            or all(word.lower() in model.engine_of(step.client).scripts for word in hashes)
            or (not client.transaction and _follows_flush(step, earlier, model))
        )
    return True


def _follows_flush(step: Step, earlier: list[Step], model: Model) -> bool:
    flushed = [each.command for each in earlier[-1:]] == [(b"SCRIPT", b"FLUSH")]
    return flushed and model.engine is model.engine_of(step.client)


def is_in_the_middle(client: Client) -> bool:
    return bool(client.wait or client.transaction or client.watched or client.subscriptions)
