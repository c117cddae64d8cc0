"""Keeps any client's commands under a prefix, of which the client sees nothing."""

import re
from collections.abc import Callable, Sequence

from redquake_core.text import printable
from redquake_reference.engine import COMMANDS, Command, Flag, find_command
from redquake_worlds.external.naming import name_positions
from redquake_worlds.external.scripts import Scripts
from redquake_worlds.world import WorldError

# They name no key, and change nothing but the connection that they come on.
_HARMLESS = frozenset(
    {
        *("PING", "ECHO", "TIME", "INFO", "ROLE", "QUIT", "HELLO", "WAIT"),
        *("MULTI", "EXEC", "DISCARD", "UNWATCH", "UNSUBSCRIBE", "PUNSUBSCRIBE"),
        *("CLIENT ID", "CLIENT SETNAME", "CLIENT GETNAME", "CLIENT INFO"),
        *("SCRIPT LOAD", "SCRIPT EXISTS", "EVAL", "EVAL_RO", "EVALSHA", "EVALSHA_RO"),
    }
)
_NEWER_AND_HARMLESS = ([b"CLIENT", b"SETINFO"], [b"CLIENT", b"MAINT_NOTIFICATIONS"])
_REACHING_FURTHER = frozenset(
    {"KEYS", "SCAN", "MOVE", "MIGRATE", "RESTORE-ASKING", "FCALL", "FCALL_RO"}
)
_OTHER_STORES = frozenset({"RENAME", "RENAMENX", "SMOVE", "EVAL", "EVALSHA"})
_OPTIONS_REACHING_FURTHER = {"COPY": b"DB", "HELLO": b"AUTH"}


class Confinement:
    """For one run. `on_key` is called with each key before a command that names it is sent."""

    def __init__(self, prefix: bytes, on_key: Callable[[bytes], None]) -> None:
        self._prefix = prefix
        self._on_key = on_key
        self._scripts = Scripts()
        self._is_throttled: dict[bytes, bool] = {}  # of each key that was written
        self._prefixed_string = re.compile(rb"\$(\d+)\r\n" + re.escape(prefix))

    def outward(self, command: Sequence[bytes]) -> Sequence[bytes]:
        """Raises `WorldError` for a command that could reach what is not ours."""
        if [word.upper() for word in command[:2]] in _NEWER_AND_HARMLESS:
            return command
        entry = find_command(command)
        if entry is None or not _stays_within(entry, command):
            name = entry.name if entry else printable(command[0][:40].decode("latin-1").upper())
            raise WorldError(
                f"a client sent {name}, which cannot be kept under a key prefix, so it did not "
                "go to the target; try --on local"
            )
        self._keep_throttles_apart(entry, command)
        names = name_positions(entry, command)
        words = [self._prefix + word if at in names else word for at, word in enumerate(command)]
        for at in entry.key_positions(command):
            self._on_key(words[at])
        return self._scripts.outward(entry.name, words)

    def _keep_throttles_apart(self, entry: Command, command: Sequence[bytes]) -> None:
        """redis-cell 0.5 aborts on a key that it did not write, or a word that is not UTF-8."""
        throttles = entry.name == "CL.THROTTLE"
        stores = Flag.GROWS in entry.flags or entry.name in _OTHER_STORES
        keys = entry.keys(command) if stores else []
        is_mixed = any(self._is_throttled.setdefault(key, throttles) != throttles for key in keys)
        if is_mixed or (throttles and not all(map(is_utf8, command))):
            raise WorldError(
                "a client used CL.THROTTLE with a key that another command writes, or a word that "
                f"is not UTF-8. That can crash redis-cell, so {entry.name} did not go to the "
                "target; try --on local"
            )

    def inward(self, replies: bytes) -> bytes:
        """Whole replies. The prefix is random, so wherever it stands we put it there."""
        unprefixed = self._prefixed_string.sub(
            lambda found: b"$%d\r\n" % (int(found[1]) - len(self._prefix)), replies
        )
        return self._scripts.inward(unprefixed)


def is_utf8(word: bytes) -> bool:
    return word.decode(errors="ignore").encode() == word


def confinable_commands() -> frozenset[str]:
    """The names of all that a client could get through."""
    entries = (each for top in COMMANDS.values() for each in (top, *top.subcommands.values()))
    return frozenset(
        entry.name
        for entry in entries
        if _stays_within(entry, [*entry.name.encode().split(), *[b"1"] * 8])
        or entry.group == "stream"  # XREAD names keys only after a keyword
    )


def _stays_within(entry: Command, command: Sequence[bytes]) -> bool:
    options = [word.upper() for word in command[1:]]
    if entry.name in _REACHING_FURTHER or _OPTIONS_REACHING_FURTHER.get(entry.name) in options:
        return False
    if entry.group == "server" and entry.name not in _HARMLESS:
        return False
    return entry.name in _HARMLESS or bool(name_positions(entry, command))
