"""One set of rules on commands, keys and channels. A command must satisfy one selector whole."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from redquake_reference.engine.acl.categories import CATEGORIES, categories_of
from redquake_reference.engine.acl.needs import Access, channel_needs, key_needs
from redquake_reference.engine.errors import full_name
from redquake_reference.engine.glob import matcher
from redquake_reference.engine.table import Command, Flag, Table
from redquake_reference.engine.versions import Release

SPACE_OR_NULL = re.compile(rb"[\s\0]")

_KEY_RULE = re.compile(rb"~(.*)|%(R|W|RW|WR)(?:~(.*))?", re.IGNORECASE | re.DOTALL)
_SIGILS = {Access.BOTH: b"~", Access.READ: b"%R~", Access.WRITE: b"%W~"}
_ALIASES = {
    b"allkeys": b"~*",
    b"allchannels": b"&*",
    b"allcommands": b"+@all",
    b"nocommands": b"-@all",
}
# Rules that were written for a real server name these too.
_COMMANDS_THAT_WE_LACK = (
    *(b"slowlog", b"module", b"monitor", b"sync", b"memory", b"failover", b"latency", b"lolwut"),
    *(b"pfdebug", b"pfselftest", b"cluster"),
)
_UNKNOWN = "Unknown command or category name in ACL"
_SYNTAX = "Syntax error"


class RuleError(ValueError):
    pass


class Reason(IntEnum):
    """Of several selectors' refusals, the highest is told."""

    COMMAND = 1
    KEY = 2
    AUTH = 3
    CHANNEL = 4


class Denial(NamedTuple):
    reason: Reason
    position: int  # among the command's keys, or its channels
    name: bytes


@dataclass(slots=True)
class Selector:
    commands: list[bytes] = field(default_factory=lambda: [b"-@all"])  # the last that fits holds
    keys: dict[bytes, Access] = field(default_factory=dict)
    channels: dict[bytes, None] = field(default_factory=dict)
    has_all_keys: bool = False
    has_all_channels: bool = False

    @property
    def allows_everything(self) -> bool:
        return self.has_all_keys and self.has_all_channels and self.commands == [b"+@all"]

    def apply(self, rule: bytes, table: Table) -> None:
        rule = _ALIASES.get(rule.lower(), rule)
        if rule.lower() in (b"~*", b"resetkeys"):
            self.keys, self.has_all_keys = {}, rule == b"~*"
        elif rule.lower() in (b"&*", b"resetchannels"):
            self.channels, self.has_all_channels = {}, rule == b"&*"
        elif rule.startswith((b"~", b"%")):
            _check_pattern(rule, self.has_all_keys, "keys", "patterns")
            self._add_keys(rule)
        elif rule.startswith(b"&"):
            _check_pattern(rule, self.has_all_channels, "channels", "channels")
            self.channels[rule[1:]] = None
        elif rule.startswith((b"+", b"-")):
            self._add_commands(rule.lower(), table)
        else:
            raise RuleError(_SYNTAX)

    def _add_keys(self, rule: bytes) -> None:
        match = _KEY_RULE.fullmatch(rule)
        if match is None:
            raise RuleError(_SYNTAX)
        pattern = match[1] or match[3] or b""
        access = {b"R": Access.READ, b"W": Access.WRITE}.get((match[2] or b"").upper(), Access.BOTH)
        self.keys[pattern] = self.keys.get(pattern, Access.ANY) | access

    def _add_commands(self, rule: bytes, table: Table) -> None:
        name = rule[1:]
        if name == b"@all":
            self.commands = [rule]
            return
        _check_name(name, table, allows=rule.startswith(b"+"))
        kept = (old for old in self.commands if name not in (old[1:], old[1:].partition(b"|")[0]))
        self.commands = [*kept, rule]

    def denial(
        self, command: Command, arguments: Sequence[bytes], release: Release
    ) -> Denial | None:
        name = full_name(command.name).encode()
        if Flag.NO_AUTH not in command.flags:
            names = {b"@all", name, name.partition(b"|")[0], b"|".join(arguments[:2]).lower()}
            names.update(f"@{each}".encode() for each in categories_of(command, release))
            if next(rule for rule in reversed(self.commands) if rule[1:] in names)[:1] == b"-":
                return Denial(Reason.COMMAND, 0, name)
        for at, (key, access) in enumerate(key_needs(command, arguments)):
            if not self._allows_key(key, access):
                return Denial(Reason.KEY, at, key)
        for at, channel in enumerate(channel_needs(command, arguments)):
            if not self.allows_channel(channel, is_pattern=command.name == "PSUBSCRIBE"):
                return Denial(Reason.CHANNEL, at, channel)
        return None

    def _allows_key(self, key: bytes, access: Access) -> bool:
        return self.has_all_keys or any(
            access in given and _matches(pattern, key) for pattern, given in self.keys.items()
        )

    @property
    def reads_every_key(self) -> bool:
        return self.has_all_keys or Access.READ in self.keys.get(b"*", Access.ANY)

    def allows_channel(self, name: bytes, *, is_pattern: bool) -> bool:
        """A pattern must be one of the selector's own, to the letter."""
        if self.has_all_channels or is_pattern:
            return self.has_all_channels or name in self.channels
        return any(_matches(pattern, name) for pattern in self.channels)

    @property
    def key_rules(self) -> list[bytes]:
        rules = [_SIGILS[access] + pattern for pattern, access in self.keys.items()]
        return [b"~*"] if self.has_all_keys else rules

    @property
    def channel_rules(self) -> list[bytes]:
        return [b"&*"] if self.has_all_channels else [b"&" + each for each in self.channels]

    def describe(self) -> bytes:
        reset = [] if self.has_all_channels else [b"resetchannels"]
        return b" ".join([*self.key_rules, *reset, *self.channel_rules, *self.commands])


def _matches(pattern: bytes, name: bytes) -> bool:
    return bool(matcher(pattern)(name)) if name else not pattern


def _check_pattern(rule: bytes, has_all: bool, what: str, listed: str) -> None:
    if has_all:
        raise RuleError(
            f"Adding a pattern after the * pattern (or the 'all{what}' flag) is not valid and does "
            f"not have any effect. Try 'reset{what}' to start with an empty list of {listed}"
        )
    if SPACE_OR_NULL.search(rule):
        raise RuleError(_SYNTAX)


def _check_name(name: bytes, table: Table, *, allows: bool) -> None:
    """A category, a command, a subcommand, or (only to allow it) a command's first argument."""
    if name.startswith(b"@"):
        if name[1:].decode("latin-1") not in CATEGORIES:
            raise RuleError(_UNKNOWN)
        return
    first, bar, rest = name.partition(b"|")
    entry = table.get(first.upper())
    if SPACE_OR_NULL.search(name) or (entry is None and first not in _COMMANDS_THAT_WE_LACK):
        raise RuleError(_UNKNOWN)
    if entry is None or not bar or first in _COMMANDS_THAT_WE_LACK:
        return
    if allows and not rest:
        raise RuleError(_SYNTAX)
    if rest.upper() not in entry.subcommands and (entry.subcommands or b"|" in rest or not allows):
        raise RuleError(_UNKNOWN)
