from collections.abc import Sequence

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import integer
from redquake_reference.engine.context import Context
from redquake_reference.engine.help import add_help
from redquake_reference.engine.quirks.scripts import ScriptQuirk
from redquake_reference.engine.scripts import Script, ScriptRun, load_script
from redquake_reference.engine.table import NO_KEYS, NO_SCRIPT, READS, CountedKeys, Flag, Group
from redquake_reference.wire import OK, Error, Reply

command = Group("scripting", NO_KEYS)

_KEYS = CountedKeys(2)
_SHA_LENGTH = 40
_UNKNOWN_SHA = "NOSCRIPT No matching script. Please use EVAL."


@command("EVAL", -3, NO_SCRIPT, _KEYS, since="2.6.0")
@command("EVAL_RO", -3, NO_SCRIPT | READS, _KEYS, since="7.0.0")
def eval_(ctx: Context, body: bytes, count_word: bytes, *words: bytes) -> Reply:
    keys, arguments = split_keys(integer(count_word), words)
    return _run(ctx, _remember(ctx, body), keys, arguments)


@command("EVALSHA", -3, NO_SCRIPT, _KEYS, since="2.6.0")
@command("EVALSHA_RO", -3, NO_SCRIPT | READS, _KEYS, since="7.0.0")
def evalsha(ctx: Context, sha: bytes, count_word: bytes, *words: bytes) -> Reply:
    if len(sha) != _SHA_LENGTH:
        raise Error(_UNKNOWN_SHA)
    keys, arguments = split_keys(integer(count_word), words)
    script = ctx.engine.scripts.get(sha.lower())
    if script is None:
        raise Error(_UNKNOWN_SHA)
    return _run(ctx, script, keys, arguments)


def split_keys(key_count: int, words: Sequence[bytes]) -> tuple[Sequence[bytes], Sequence[bytes]]:
    if key_count > len(words):
        raise Error("ERR Number of keys can't be greater than number of args")
    if key_count < 0:
        raise Error("ERR Number of keys can't be negative")
    return words[:key_count], words[key_count:]


def _remember(ctx: Context, body: bytes) -> Script:
    script = load_script(body)
    language = body.split(maxsplit=1)[0] if script.flags is not None else b"#!lua"
    if language != b"#!lua" and not ctx.has(ScriptQuirk.SHEBANG_NAMES_ANY_ENGINE):
        raise Error(f"ERR Unexpected engine in script shebang: {errors.text(language)}")
    ctx.engine.scripts[script.sha] = script
    return script


def _run(ctx: Context, script: Script, keys: Sequence[bytes], arguments: Sequence[bytes]) -> Reply:
    run = ScriptRun(ctx, script.flags, read_only=Flag.READ in ctx.command.flags)
    return run.evaluate(script, keys, arguments)


@command("SCRIPT LOAD", 3, NO_SCRIPT, since="2.6.0")
def load(ctx: Context, body: bytes) -> bytes:
    return _remember(ctx, body).sha


@command("SCRIPT EXISTS", -3, NO_SCRIPT, since="2.6.0")
def exists(ctx: Context, *shas: bytes) -> Reply:
    return [int(sha.lower() in ctx.engine.scripts) for sha in shas]


@command("SCRIPT SHOW", 3, NO_SCRIPT, since="valkey 8.0")
def show(ctx: Context, sha: bytes) -> bytes:
    if sha.lower() not in ctx.engine.scripts:
        raise Error("NOSCRIPT No matching script.")
    return ctx.engine.scripts[sha.lower()].body


@command("SCRIPT FLUSH", -2, NO_SCRIPT, since="2.6.0")
def flush(ctx: Context, *modes: bytes) -> Reply:
    if [mode.upper() for mode in modes] not in ([], [b"SYNC"], [b"ASYNC"]):
        raise Error("ERR SCRIPT FLUSH only support SYNC|ASYNC option")
    ctx.engine.scripts.clear()
    return OK


@command("FUNCTION KILL", 2, NO_SCRIPT, since="7.0.0")
@command("SCRIPT KILL", 2, NO_SCRIPT, since="2.6.0")
def kill(ctx: Context) -> Reply:
    """No command runs beside a script here: one that takes too long is killed unasked."""
    raise Error("NOTBUSY No scripts in execution right now.")


@command("SCRIPT DEBUG", 3, NO_SCRIPT, since="3.2.0")
def debug(ctx: Context, mode: bytes) -> Reply:
    if mode.upper() == b"NO":
        return OK
    if mode.upper() not in (b"YES", b"SYNC"):
        raise Error("ERR Use SCRIPT DEBUG YES/SYNC/NO")
    ctx.chooser.unspecified(effect=True)
    raise Error("ERR this server has no Lua debugger")


add_help(command, "SCRIPT", since="5.0.0")
