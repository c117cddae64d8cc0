"""COMMAND: the command table, as clients and proxies read it."""

from collections.abc import Iterator, Sequence

from redquake_reference.engine import errors
from redquake_reference.engine.acl.categories import categories_of
from redquake_reference.engine.arguments import one_of
from redquake_reference.engine.context import Context
from redquake_reference.engine.glob import matcher
from redquake_reference.engine.help import add_help
from redquake_reference.engine.routed_keys import routed_keys
from redquake_reference.engine.table import (
    NO_KEYS,
    Command,
    CountedKeys,
    Flag,
    Group,
    KeyRange,
    find_command,
)
from redquake_reference.engine.versions import first_version
from redquake_reference.wire import Error, Loose, Map, Members, Reply, Status, Unordered

command = Group("server", NO_KEYS)

_OUR_OWN_FLAGS = {Flag.NOT_QUEUED, Flag.WHILE_SUBSCRIBED}


def _name(entry: Command) -> bytes:
    return errors.full_name(entry.name).encode()


def _every_entry(ctx: Context) -> Iterator[Command]:
    for entry in ctx.engine.commands.values():
        yield entry
        yield from entry.subcommands.values()


def _look_up(ctx: Context, names: Sequence[bytes]) -> list[Command | None]:
    entries = {_name(entry): entry for entry in _every_entry(ctx)}
    return (
        [entries.get(name.lower()) for name in names] if names else [*ctx.engine.commands.values()]
    )


def _varies(reply: Reply) -> Loose:
    """Each version has its own commands, and says more or less about them."""
    return Loose(reply, lambda seen: isinstance(seen, list if isinstance(reply, list) else int))


def _fixed_keys(entry: Command) -> KeyRange:
    """The keys whose places are known without reading the arguments."""
    if isinstance(entry.key_positions, KeyRange):
        return entry.key_positions
    positions = entry.key_positions([b"word"] * abs(entry.arity))
    return KeyRange(positions[0], positions[0]) if positions else NO_KEYS


def _key_flags(entry: Command) -> Members:
    if entry.group == "pubsub":
        return Members([Status(b"not_key")])
    return Members([Status(b"RO" if Flag.READ in entry.flags else b"RW")])


def _key_specs(entry: Command) -> Iterator[Map]:
    def step(kind: bytes, spec: dict[bytes, int]) -> Map:
        return Map.of({b"type": kind, b"spec": Map.of(spec)})

    def key_spec(begin: Map, find: Map) -> Map:
        return Map.of({b"flags": _key_flags(entry), b"begin_search": begin, b"find_keys": find})

    finder, fixed = entry.key_positions, _fixed_keys(entry)
    if fixed != NO_KEYS:
        last = fixed.last if fixed.last < 0 else fixed.last - fixed.first
        yield key_spec(
            step(b"index", {b"index": fixed.first}),
            step(b"range", {b"lastkey": last, b"keystep": fixed.step, b"limit": 0}),
        )
    if isinstance(finder, CountedKeys):
        yield key_spec(
            step(b"index", {b"index": finder.count_at}),
            step(b"keynum", {b"keynumidx": 0, b"firstkey": 1, b"keystep": 1}),
        )
    elif finder != fixed:
        yield key_spec(step(b"unknown", {}), step(b"unknown", {}))


def _describe(ctx: Context, entry: Command) -> Reply:
    keys = _fixed_keys(entry)
    flags = [flag.value for flag in Flag if flag in entry.flags - _OUR_OWN_FLAGS]
    if keys != entry.key_positions:
        flags.append("movablekeys")
    return [
        _name(entry),
        entry.arity,
        Members(Status(flag.encode()) for flag in flags),
        *((0, 0, 0) if keys == NO_KEYS else (keys.first, keys.last, keys.step)),
        Members(
            Status(f"@{category}".encode())
            for category in categories_of(entry, ctx.engine.profile.release)
        ),
        Members(),
        Members(_key_specs(entry)),
        [_describe(ctx, each) for each in entry.subcommands.values()] or Members(),
    ]


@command("COMMAND", -1, since="2.8.13")
@command("COMMAND INFO", -2, since="2.8.13")
def info(ctx: Context, *names: bytes) -> Reply:
    return _varies([entry and _describe(ctx, entry) for entry in _look_up(ctx, names)])


@command("COMMAND COUNT", 2, since="2.8.13")
def count(ctx: Context) -> Reply:
    return _varies(len(ctx.engine.commands))


@command("COMMAND DOCS", -2, since="7.0.0")
def docs(ctx: Context, *names: bytes) -> Reply:
    entries = filter(None, _look_up(ctx, names))
    return _varies(Map.of({_name(entry): _document(ctx, entry) for entry in entries}))


def _document(ctx: Context, entry: Command) -> Map:
    fields: dict[bytes, Reply] = {
        b"summary": f"A command of the {entry.group} group".encode(),
        b"since": first_version(ctx.engine.profile.release, entry.since).encode(),
        b"group": b"server" if entry.group == "acl" else entry.group.encode(),
    }
    if subcommands := entry.subcommands.values():
        fields[b"subcommands"] = Map.of({_name(each): _document(ctx, each) for each in subcommands})
    return Map.of(fields)


@command("COMMAND LIST", -2, since="7.0.0")
def list_(ctx: Context, *words: bytes) -> Reply:
    entries = list(_every_entry(ctx))
    if words:
        if len(words) != 3 or words[0].upper() != b"FILTERBY":
            raise Error(errors.SYNTAX)
        by, wanted = one_of(words[1], b"MODULE", b"ACLCAT", b"PATTERN"), words[2].lower()
        entries = [
            entry
            for entry in entries
            if (by == b"PATTERN" and matcher(wanted)(_name(entry)))
            or (
                by == b"ACLCAT"
                and errors.text(wanted) in categories_of(entry, ctx.engine.profile.release)
            )
        ]
    return _varies(Unordered(map(_name, entries)))


@command("COMMAND GETKEYS", -4, since="2.8.13")
def getkeys(ctx: Context, *arguments: bytes) -> list[bytes]:
    entry = find_command(arguments, ctx.engine.commands)
    if entry is None:
        raise Error("ERR Invalid command specified")
    if entry.key_positions == NO_KEYS or entry.group == "pubsub":
        raise Error("ERR The command has no key arguments")
    if not entry.takes(len(arguments)):
        raise Error("ERR Invalid number of arguments specified for command")
    # Of several STOREs only the last is written.
    keys = list(routed_keys(entry, arguments)) if entry.group == "geo" else entry.keys(arguments)
    if not keys and entry.group != "scripting":
        raise Error("ERR Invalid arguments specified for command")
    return keys


@command("COMMAND GETKEYSANDFLAGS", -4, since="7.0.0")
def getkeysandflags(ctx: Context, *arguments: bytes) -> Reply:
    keys, entry = getkeys(ctx, *arguments), find_command(arguments, ctx.engine.commands)
    assert entry is not None
    return [[key, _varies(_key_flags(entry))] for key in keys]


add_help(command, "COMMAND", since="5.0.0")
