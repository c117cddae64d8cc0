"""A conformance story in memory."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from redquake_core.conformance import MAX_CLIENTS, CommandStep
from redquake_reference.engine import COMMANDS, Flag, find_command

Words = tuple[bytes, ...]

# The last three connections are set apart.
OPERATOR = MAX_CLIENTS - 3  # for moving a cluster's slots
REPLICA = MAX_CLIENTS - 2  # to the target's replica, once that has caught up
READER = MAX_CLIENTS - 1  # for reading keys back

PING = (b"PING",)
ASKING = (b"ASKING",)
RELOAD = (b"DEBUG", b"LOADAOF")
RESTART = (b"SHUTDOWN", b"NOSAVE")  # as a step: the process is killed, and started again
RECOVERIES = (RELOAD, RESTART)

# As RESTORE's payload, this stands for the last DUMP's reply, which each server makes its own way.
LAST_DUMP = b"<the last DUMP's reply>"

# This stands for the key whose name is empty, which no prefix can keep apart from a target's own.
EMPTY_KEY = b"k0<the key with an empty name>"

_ONE_WORD_NAMES = {word: each.name for word, each in COMMANDS.items() if not each.subcommands}
SPLIT = "commands split across two writes"  # a name under which a search leaves them out

_WRITING_SCRIPTS = ("EVAL", "EVALSHA", "FCALL")


class Step(NamedTuple):
    """The fields are those of `CommandStep`."""

    client: int
    command: Words
    gap_ms: int = 0
    pipelined: bool = False
    split_at: int = 0
    inline: bool = False
    node: int | None = None


class Setup(Step):
    """A step that only makes a key. A search does not read back after it: other steps test that."""


def name_of(command: Sequence[bytes]) -> str:
    """Such as "GET" or "XINFO GROUPS"."""
    if name := _ONE_WORD_NAMES.get(command[0]):
        return name
    entry = find_command(command)
    return command[0].upper().decode("latin-1") if entry is None else entry.name


def keys_of(command: Sequence[bytes]) -> list[bytes]:
    entry = find_command(command)
    return [] if entry is None else entry.keys(command)


def may_write(command: Sequence[bytes]) -> bool:
    entry = find_command(command)
    writes = entry is not None and (Flag.WRITE in entry.flags or entry.name in _WRITING_SCRIPTS)
    return writes or command in RECOVERIES or command[0] == b"CLUSTER"


def may_block(command: Sequence[bytes]) -> bool:
    entry = find_command(command)
    return entry is not None and Flag.BLOCKS in entry.flags


@lru_cache(maxsize=4096)
def about(key: bytes, template: str) -> Words:
    """The command in which `@` stands for the key."""
    return tuple([key if word == b"@" else word for word in template.encode().split()])


def inquiry_start(command: Words) -> int | None:
    """Where another command begins, in one that asks about it and does not run it."""
    start = {"COMMAND GETKEYS": 2, "ACL DRYRUN": 3}.get(name_of(command))
    return start if start and command[start:] else None


def filled_in(command: Words, stand_ins: Mapping[bytes, bytes]) -> Words:
    """With one server's own words in place of such as LAST_DUMP."""
    return tuple(map(stand_ins.get, command, command)) if stand_ins else command


def to_records(steps: Iterable[Step]) -> list[CommandStep]:
    return [
        CommandStep(step.client, [word.decode("latin-1") for word in step.command], *step[2:])
        for step in steps
    ]


def from_records(records: Iterable[CommandStep]) -> list[Step]:
    return [
        Step(
            record.client,
            tuple(word.encode("latin-1") for word in record.command),
            record.gap_ms,
            record.pipelined,
            record.split_at,
            record.inline,
            record.node,
        )
        for record in records
    ]
