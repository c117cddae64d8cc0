"""FUNCTION, and the commands that call a function."""

from msgspec import DecodeError, msgpack

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import Options, integer
from redquake_reference.engine.commands.scripting import split_keys
from redquake_reference.engine.context import Context
from redquake_reference.engine.glob import matcher
from redquake_reference.engine.help import add_help
from redquake_reference.engine.libraries import ENGINE, Function, Libraries, Library
from redquake_reference.engine.payload import PayloadError, seal, unseal
from redquake_reference.engine.scripts import FLAGS, ScriptRun, version_services
from redquake_reference.engine.table import (
    GROWS,
    NO_KEYS,
    NO_SCRIPT,
    READS,
    WRITES,
    CountedKeys,
    Flag,
    Group,
)
from redquake_reference.wire import OK, Error, Fields, Loose, Map, Members, Reply, Status, Unordered

command = Group("scripting", NO_KEYS)

_KEYS = CountedKeys(2)
_POLICIES = (b"APPEND", b"REPLACE", b"FLUSH")


@command("FCALL", -3, NO_SCRIPT, _KEYS, since="7.0.0")
@command("FCALL_RO", -3, NO_SCRIPT | READS, _KEYS, since="7.0.0")
def fcall(ctx: Context, name: bytes, count_word: bytes, *words: bytes) -> Reply:
    function = ctx.engine.libraries.function(name)
    if function is None:
        raise Error("ERR Function not found")
    keys, arguments = split_keys(
        integer(count_word, error="ERR Bad number of keys provided"), words
    )
    run = ScriptRun(ctx, function.flags, read_only=Flag.READ in ctx.command.flags)
    return run.call_function(function, keys, arguments)


@command("FUNCTION LOAD", -3, NO_SCRIPT | GROWS, since="7.0.0")
def load(ctx: Context, *words: bytes) -> bytes:
    *options, code = words
    for option in options:
        if option.upper() != b"REPLACE":
            raise Error(f"ERR Unknown option given: {errors.text(option)}")
    name = _load_into(ctx, ctx.engine.libraries, code, replaces=bool(options))
    ctx.engine.changes += 1
    return name


def _load_into(ctx: Context, libraries: Libraries, code: bytes, *, replaces: bool) -> bytes:
    library = Library.named_in(code)
    if library.name in libraries and not replaces:
        raise Error(f"ERR Library '{errors.text(library.name)}' already exists")
    libraries.add([library.register(version_services(ctx))])
    return library.name


@command("FUNCTION DELETE", 3, NO_SCRIPT | WRITES, since="7.0.0")
def delete(ctx: Context, name: bytes) -> Reply:
    if not ctx.engine.libraries.remove(name):
        raise Error("ERR Library not found")
    ctx.engine.changes += 1
    return OK


@command("FUNCTION FLUSH", -2, NO_SCRIPT | WRITES, since="7.0.0")
def flush(ctx: Context, *modes: bytes) -> Reply:
    if len(modes) > 1:
        raise errors.wrong_subcommand_arity(ctx.arguments)
    if modes and modes[0].upper() not in (b"SYNC", b"ASYNC"):
        raise Error("ERR FUNCTION FLUSH only supports SYNC|ASYNC option")
    ctx.engine.libraries = Libraries()
    ctx.engine.changes += 1
    return OK


@command("FUNCTION LIST", -2, NO_SCRIPT, since="7.0.0")
def list_(ctx: Context, *words: bytes) -> Reply:
    with_code, pattern = False, None
    options = Options(words)
    for option in options:
        if option == b"WITHCODE" and not with_code:
            with_code = True
        elif option == b"LIBRARYNAME" and pattern is None:
            if not options.left:
                raise Error("ERR library name argument was not given")
            pattern = options.value()
        else:
            raise Error(f"ERR Unknown argument {errors.text(options.last)}")
    matches = matcher(b"*" if pattern is None else pattern.lower())
    listed = (each for each in ctx.engine.libraries if matches(each.name.lower()))
    return Unordered(_describe_library(library, with_code) for library in listed)


def _describe_library(library: Library, with_code: bool) -> Map:
    fields = {
        b"library_name": library.name,
        b"engine": ENGINE,
        b"functions": Unordered(map(_describe_function, library.functions)),
    }
    return Map.of(fields | ({b"library_code": library.code} if with_code else {}))


def _describe_function(function: Function) -> Map:
    flags = Members(Status(flag) for flag in FLAGS if flag in function.flags)
    return Fields.of(
        {b"name": function.name, b"description": function.description, b"flags": flags}
    )


@command("FUNCTION STATS", 2, NO_SCRIPT, since="7.0.0")
def stats(ctx: Context) -> Reply:
    libraries = ctx.engine.libraries
    counts = {b"libraries_count": len(libraries), b"functions_count": libraries.function_count}
    return Fields.of({b"running_script": None, b"engines": Fields.of({ENGINE: Fields.of(counts)})})


@command("FUNCTION DUMP", 2, NO_SCRIPT, since="7.0.0")
def dump(ctx: Context) -> Reply:
    return Loose(seal(msgpack.encode([library.code for library in ctx.engine.libraries])), bool)


@command("FUNCTION RESTORE", -3, NO_SCRIPT | GROWS, since="7.0.0")
def restore(ctx: Context, payload: bytes, *policies: bytes) -> Reply:
    if len(policies) > 1:
        raise errors.wrong_subcommand_arity(ctx.arguments)
    policy = policies[0].upper() if policies else b"APPEND"
    if policy not in _POLICIES:
        raise Error(
            "ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE."
        )
    restored = Libraries()
    for code in _codes_in(payload):
        _load_into(ctx, restored, code, replaces=False)
    for library in restored if policy == b"APPEND" else ():
        if library.name in ctx.engine.libraries:
            raise Error(f"ERR Library {errors.text(library.name)} already exists")
    if policy == b"FLUSH":
        ctx.engine.libraries = restored
    else:
        ctx.engine.libraries.add(restored)
    ctx.engine.changes += 1
    return OK


def _codes_in(payload: bytes) -> list[bytes]:
    try:
        return msgpack.decode(unseal(payload), type=list[bytes])
    except PayloadError as error:
        raise Error(f"ERR {error}") from None
    except DecodeError:
        raise Error("ERR given type is not a function") from None


add_help(command, "FUNCTION", since="7.0.0")
