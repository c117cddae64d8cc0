"""The command table: all that is known of a command without running it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, TypeVar

from redquake_reference.engine.errors import text, wrong_arity
from redquake_reference.engine.versions import Release, is_among, parse_spans
from redquake_reference.wire import Error

Function = TypeVar("Function", bound=Callable[..., Any])

# From a whole command, its name included, to the positions of its keys. It never raises.
KeyFinder = Callable[[Sequence[bytes]], Sequence[int]]


class Flag(StrEnum):
    """The values are the names that COMMAND INFO gives."""

    WRITE = "write"
    READ = "readonly"
    GROWS = "denyoom"
    BLOCKS = "blocking"
    NO_SCRIPT = "noscript"
    PUBSUB = "pubsub"
    ADMIN = "admin"
    NO_AUTH = "no_auth"
    NO_MULTI = "no_multi"
    NOT_QUEUED = "not_queued"  # runs at once inside MULTI
    WHILE_SUBSCRIBED = "while_subscribed"  # allowed on a subscribed RESP2 connection


READS = frozenset({Flag.READ})
WRITES = frozenset({Flag.WRITE})
GROWS = frozenset({Flag.WRITE, Flag.GROWS})
BLOCKS = frozenset({Flag.BLOCKS})
NO_SCRIPT = frozenset({Flag.NO_SCRIPT})
NO_MULTI = frozenset({Flag.NO_MULTI})
ADMIN = frozenset({Flag.ADMIN, Flag.NO_SCRIPT})

_REPLICATED_WITHOUT_WRITING = frozenset(
    {"EVAL", "EVALSHA", "FCALL", "PFCOUNT", "PUBLISH", "SPUBLISH"}
)


@dataclass(frozen=True, slots=True)
class KeyRange:
    """Keys from `first` to `last`, which counts from the end when it is negative."""

    first: int
    last: int
    step: int = 1

    def __call__(self, arguments: Sequence[bytes]) -> Sequence[int]:
        count = len(arguments)
        end = self.last + 1 if self.last >= 0 else count + self.last + 1
        return range(self.first, end if end < count else count, self.step)


@dataclass(frozen=True, slots=True)
class CountedKeys:
    """As many keys as the argument at `count_at` says, after a destination if there is one."""

    count_at: int
    destination: bool = False

    def __call__(self, arguments: Sequence[bytes]) -> Sequence[int]:
        first = self.count_at + 1
        digits = arguments[self.count_at] if first <= len(arguments) else b""
        count = int(digits) if digits.isdigit() and len(digits) < 20 else 0
        destination = FIRST_KEY(arguments) if self.destination else ()
        return [*destination, *range(first, min(first + count, len(arguments)))]


NO_KEYS = KeyRange(1, 0)
FIRST_KEY = KeyRange(1, 1)
TWO_KEYS = KeyRange(1, 2)
ALL_KEYS = KeyRange(1, -1)


@dataclass(frozen=True, slots=True)
class Command:
    name: str  # "GET", or "OBJECT ENCODING"
    group: str
    arity: int  # words, the name included; a negative arity is a minimum
    flags: frozenset[Flag]
    key_positions: KeyFinder
    since: str  # the releases that have it, as `versions` writes them
    run: Callable[..., Any] | None  # None for a name that needs a subcommand
    name_words: int = 1
    subcommands: dict[bytes, "Command"] = field(default_factory=dict)
    differs: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # fields, by releases

    @property
    def may_replicate(self) -> bool:
        return Flag.WRITE in self.flags or self.name in _REPLICATED_WITHOUT_WRITING

    def takes(self, word_count: int) -> bool:
        return word_count == self.arity or 0 < -self.arity <= word_count

    def keys(self, arguments: Sequence[bytes]) -> list[bytes]:
        return [arguments[position] for position in self.key_positions(arguments)]


Table = dict[bytes, Command]

COMMANDS: Table = {}  # of every release


@dataclass(frozen=True)
class Group:
    """`command = Group("list")`, then `@command("LLEN", 2, READS, since="1.0.0")`.

    The function takes the context, and then each argument after the command's name.
    `differs={"7.0 to 7.2": {"arity": 3}}` gives the entry other fields in some releases.
    """

    name: str
    default_keys: KeyFinder = FIRST_KEY
    table: Table = field(default_factory=lambda: COMMANDS)

    def __call__(
        self,
        name: str,
        arity: int,
        flags: frozenset[Flag] = frozenset(),
        keys: KeyFinder | None = None,
        *,
        since: str,
        differs: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> Callable[[Function], Function]:
        parse_spans(since)

        def register(run: Function) -> Function:
            *parents, word = name.encode().split()
            table = self.table
            for parent in parents:
                container = table.get(parent) or Command(
                    parent.decode(), self.name, -2, frozenset(), NO_KEYS, since, None
                )
                table[parent] = replace(container, since=f"{container.since}, {since}")
                table = container.subcommands
            finder = keys or self.default_keys
            subcommands = table[word].subcommands if word in table else {}
            entry = Command(name, self.name, arity, flags, finder, since, run, len(parents) + 1)
            table[word] = replace(entry, subcommands=subcommands, differs=differs or {})
            return run

        return register


def table_of(release: Release, table: Table) -> Table:
    """The commands that one release has, as it has them."""
    return {
        word: _entry_of(release, entry)
        for word, entry in table.items()
        if is_among(release, entry.since)
    }


def _entry_of(release: Release, entry: Command) -> Command:
    for versions, fields in entry.differs.items():
        if is_among(release, versions):
            entry = replace(entry, **fields)
    return replace(entry, subcommands=table_of(release, entry.subcommands))


def find_command(arguments: Sequence[bytes], table: Table = COMMANDS) -> Command | None:
    """The entry that `arguments` name, whatever their number."""
    command = table.get(arguments[0]) or table.get(arguments[0].upper())
    if command is not None and command.subcommands and len(arguments) > 1:
        return command.subcommands.get(arguments[1].upper())
    return command


def resolve(arguments: Sequence[bytes], table: Table = COMMANDS) -> Command:
    """The entry to run, or Redis's error for an unknown name or a wrong number of arguments."""
    command = find_command(arguments, table)
    if command is None:
        raise _unknown(arguments, table)
    if not command.takes(len(arguments)):
        raise wrong_arity(command.name)
    return command


def _unknown(arguments: Sequence[bytes], table: Table) -> Error:
    name = text(arguments[0])
    if arguments[0].upper() in table:
        return Error(f"ERR unknown subcommand '{text(arguments[1])}'. Try {name.upper()} HELP.")
    shown = ""
    for argument in arguments[1:]:
        if len(shown) >= 128:
            break
        shown += f"'{text(argument)[: 128 - len(shown)]}' "
    return Error(f"ERR unknown command '{name}', with args beginning with: {shown}")
