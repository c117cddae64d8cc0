"""CLIENT: looking at connections, and stopping them."""

from collections.abc import Sequence

from redquake_reference.engine import errors
from redquake_reference.engine.admission import Pause
from redquake_reference.engine.arguments import integer, one_of, whole_timeout_ms
from redquake_reference.engine.client import Client, Silence
from redquake_reference.engine.client_filters import matching
from redquake_reference.engine.client_info import describe_client
from redquake_reference.engine.commands.connection import checked_name
from redquake_reference.engine.context import Context
from redquake_reference.engine.help import add_help
from redquake_reference.engine.quirks.connections import ConnectionQuirk
from redquake_reference.engine.table import ADMIN, NO_KEYS, NO_SCRIPT, Group
from redquake_reference.wire import OK, Error, Loose, Reply, Verbatim

command = Group("connection", NO_KEYS)


@command("CLIENT ID", 2, NO_SCRIPT, since="5.0.0")
def id_(ctx: Context) -> Reply:
    return Loose(ctx.client.id, lambda seen: isinstance(seen, int) and seen >= 0)


@command("CLIENT GETNAME", 2, NO_SCRIPT, since="2.6.9")
def getname(ctx: Context) -> Reply:
    return ctx.client.name or None


@command("CLIENT SETNAME", 3, NO_SCRIPT, since="2.6.9")
def setname(ctx: Context, name: bytes) -> Reply:
    ctx.client.name = checked_name(name)
    return OK


@command("CLIENT NO-EVICT", 3, ADMIN, since="7.0.0")
def no_evict(ctx: Context, switch: bytes) -> Reply:
    ctx.client.no_evict = one_of(switch, b"ON", b"OFF") == b"ON"
    return OK


@command("CLIENT NO-TOUCH", 3, NO_SCRIPT, since="7.2")
def no_touch(ctx: Context, switch: bytes) -> Reply:
    ctx.client.no_touch = one_of(switch, b"ON", b"OFF") == b"ON"
    return OK


@command("CLIENT SETINFO", 4, NO_SCRIPT, since="7.2")
def setinfo(ctx: Context, attribute: bytes, text: bytes) -> Reply:
    if attribute.upper() not in (b"LIB-NAME", b"LIB-VER"):
        raise Error(f"ERR Unrecognized option '{errors.text(attribute)}'")
    ctx.client.library[attribute.upper()] = checked_name(text, errors.text(attribute))
    return OK


@command("CLIENT CAPA", -3, NO_SCRIPT, since="valkey 8.0")
def capa(ctx: Context, *names: bytes) -> Reply:
    if b"redirect" in map(bytes.lower, names):
        ctx.client.capabilities = b"r"
    return OK


@command("CLIENT IMPORT-SOURCE", 3, NO_SCRIPT, since="valkey 8.1")
def import_source(ctx: Context, switch: bytes) -> Reply:
    """We have no import mode."""
    if switch.upper() != b"OFF":
        raise Error("ERR Server is not in import mode")
    return OK


@command("CLIENT REPLY", 3, NO_SCRIPT, since="3.2.0")
def reply(ctx: Context, word: bytes) -> Reply:
    mode = one_of(word, b"ON", b"OFF", b"SKIP")
    if mode == b"ON":
        ctx.client.silence = None
    elif ctx.client.silence is not Silence.ALL:
        ctx.client.silence = Silence.ALL if mode == b"OFF" else Silence.THIS_AND_NEXT
    return OK


@command("CLIENT INFO", 2, NO_SCRIPT, since="6.2.0")
def info(ctx: Context) -> Reply:
    return _listing(ctx, [ctx.client])


@command("CLIENT LIST", -2, ADMIN, since="2.4.0")
def list_(ctx: Context, *words: bytes) -> Reply:
    clients = ctx.engine.clients
    match words:
        case []:
            return _listing(ctx, list(clients.values()))
        case [_, _, *_] if ctx.has(ConnectionQuirk.LIST_TAKES_FILTERS):
            return _listing(ctx, matching(ctx, words))
        case [option, _] if option.upper() == b"TYPE":
            return _listing(ctx, matching(ctx, words))
        case [option, _, *_] if option.upper() == b"ID":
            ids = [integer(word, error="ERR Invalid client ID") for word in words[1:]]
            return _listing(ctx, [clients[each] for each in ids if each in clients])
    raise Error(errors.SYNTAX)


def _listing(ctx: Context, clients: Sequence[Client]) -> Loose:
    lines = (describe_client(client, ctx.now_ms, ctx.engine.profile) for client in clients)
    text = "".join(f"{line}\n" for line in lines)
    return Loose(
        Verbatim(text.encode()),
        lambda seen: all(line.startswith(b"id=") for line in seen.splitlines()),
    )


@command("CLIENT KILL", -3, ADMIN, since="2.4.0")
def kill(ctx: Context, *words: bytes) -> Reply:
    if len(words) > 1:
        return _kill_matching(ctx, words)
    if not _kill_matching(ctx, (b"ADDR", words[0], b"SKIPME", b"NO")):
        raise Error("ERR No such client")
    return OK


def _kill_matching(ctx: Context, words: Sequence[bytes]) -> int:
    victims = matching(ctx, (b"SKIPME", b"YES", *words))
    for client in victims:
        ctx.engine.kill(client)
    return len(victims)


@command("CLIENT UNBLOCK", -3, ADMIN, since="5.0.0")
def unblock(ctx: Context, id_word: bytes, *reasons: bytes) -> int:
    reason = _mode(ctx, reasons, "reason should be", b"TIMEOUT", b"ERROR", default=b"TIMEOUT")
    client = ctx.engine.clients.get(integer(id_word))
    if client is None or client.wait is None:
        return 0
    error = Error("UNBLOCKED client unblocked via CLIENT UNBLOCK")
    ctx.engine.end_wait(client, error if reason == b"ERROR" else None)
    return 1


@command("CLIENT PAUSE", -3, ADMIN, since="2.9.50")
def pause(ctx: Context, milliseconds: bytes, *modes: bytes) -> Reply:
    writes_only = _mode(ctx, modes, "mode must be", b"WRITE", b"ALL", default=b"ALL") == b"WRITE"
    until_ms = ctx.now_ms + whole_timeout_ms(milliseconds, ctx.now_ms)
    if ctx.engine.is_paused(ctx.now_ms) and (earlier := ctx.engine.pause):
        until_ms, writes_only = max(until_ms, earlier.until_ms), writes_only and earlier.writes_only
    ctx.engine.pause = Pause(until_ms, writes_only)
    return OK


@command("CLIENT UNPAUSE", 2, ADMIN, since="6.2.0")
def unpause(ctx: Context) -> Reply:
    ctx.engine.pause = None
    return OK


def _mode(ctx: Context, words: Sequence[bytes], rule: str, *modes: bytes, default: bytes) -> bytes:
    if len(words) > 1:
        if ctx.has(ConnectionQuirk.EXTRA_WORDS_VOID_MODE):
            return default
        raise errors.wrong_subcommand_arity(ctx.arguments)
    mode = words[0].upper() if words else default
    if mode not in modes:
        raise Error(f"ERR {ctx.command.name} {rule} {b' or '.join(modes).decode()}")
    return mode


add_help(command, "CLIENT", since="5.0.0")
