"""CLIENT: looking at connections, and stopping them."""

from collections.abc import Callable, Sequence

from redquake_reference.engine import errors
from redquake_reference.engine.admission import Pause
from redquake_reference.engine.arguments import Options, integer, one_of, whole_timeout_ms
from redquake_reference.engine.client import Client, Peer, Silence
from redquake_reference.engine.commands.connection import USER, checked_name
from redquake_reference.engine.context import Context
from redquake_reference.engine.help import add_help
from redquake_reference.engine.pubsub import Kind
from redquake_reference.engine.table import ADMIN, NO_KEYS, NO_SCRIPT, Group
from redquake_reference.wire import OK, Error, Loose, Reply, Verbatim

command = Group("connection", NO_KEYS)

_Filter = Callable[[Client], bool]

_TYPES = (b"normal", b"pubsub", b"master", b"replica", b"slave")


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
        case [option, name] if option.upper() == b"TYPE":
            return _listing(ctx, list(filter(_of_type(name), clients.values())))
        case [option, _, *_] if option.upper() == b"ID":
            ids = [integer(word, error="ERR Invalid client ID") for word in words[1:]]
            return _listing(ctx, [clients[each] for each in ids if each in clients])
    raise Error(errors.SYNTAX)


def _listing(ctx: Context, clients: Sequence[Client]) -> Loose:
    text = "".join(_describe(client, ctx.now_ms) for client in clients)
    return Loose(
        Verbatim(text.encode()),
        lambda seen: all(line.startswith(b"id=") for line in seen.splitlines()),
    )


def _describe(client: Client, now_ms: int) -> str:
    transaction, tracking = client.transaction, client.tracking
    flags = {
        "S": client.peer is Peer.REPLICA,
        "M": client.peer is Peer.PRIMARY,
        "P": client.subscriptions,
        "x": transaction,
        "b": client.wait,
        "t": tracking,
        "d": client.watch_broken,
        "e": client.no_evict,
    }
    fields = {
        "id": client.id,
        "addr": client.address,
        "laddr": client.local_address,
        "name": client.name.decode("latin-1"),
        "age": (now_ms - client.connected_ms) // 1000,
        "idle": (now_ms - client.last_command_ms) // 1000,
        "flags": "".join(letter for letter, present in flags.items() if present) or "N",
        "db": client.database.number,
        **{f"{kind.value.decode()}sub": len(client.subscriptions.get(kind, ())) for kind in Kind},
        "multi": len(transaction.queued) if transaction else -1,
        "multi-mem": transaction.queued_bytes if transaction else 0,
        "cmd": errors.full_name(client.last_command.name) if client.last_command else "NULL",
        "user": USER.decode(),
        "redir": tracking.redirect_id if tracking else -1,
        "resp": client.protocol,
    }
    return " ".join(f"{name}={value}" for name, value in fields.items()) + "\n"


def _of_type(name: bytes) -> _Filter:
    if name.lower() not in _TYPES:
        raise Error(f"ERR Unknown client type '{errors.text(name)}'")
    wanted = name.lower().replace(b"slave", b"replica")
    return lambda client: wanted == _type_name(client)


def _type_name(client: Client) -> bytes:
    if client.peer is not None:
        return client.peer.value
    return b"pubsub" if client.subscriptions else b"normal"


@command("CLIENT KILL", -3, ADMIN, since="2.4.0")
def kill(ctx: Context, *words: bytes) -> Reply:
    if len(words) > 1:
        return _kill_matching(ctx, words)
    if not _kill_matching(ctx, (b"ADDR", words[0], b"SKIPME", b"NO")):
        raise Error("ERR No such client")
    return OK


def _kill_matching(ctx: Context, words: Sequence[bytes]) -> int:
    filters = {b"SKIPME": _kill_filter(ctx, b"SKIPME", b"YES")}
    options = Options(words)
    for option in options:
        filters[option] = _kill_filter(ctx, option, options.value())
    clients = ctx.engine.clients.values()
    victims = [client for client in clients if all(fits(client) for fits in filters.values())]
    for client in victims:
        client.closing = True
        if client is not ctx.client:
            ctx.engine.disconnect(client)
            client.hang_up()
    return len(victims)


def _kill_filter(ctx: Context, option: bytes, word: bytes) -> _Filter:
    match option:
        case b"ID":
            wanted = integer(word, low=1, error="ERR client-id should be greater than 0")
            return lambda client: client.id == wanted
        case b"TYPE":
            return _of_type(word)
        case b"ADDR":
            return lambda client: bool(word) and client.address.encode() == word
        case b"LADDR":
            return lambda client: bool(word) and client.local_address.encode() == word
        case b"USER":
            if word != USER:
                raise Error(f"ERR No such user '{errors.text(word)}'")
            return lambda client: True
        case b"SKIPME":
            skips = one_of(word, b"YES", b"NO") == b"YES"
            return lambda client: not (skips and client is ctx.client)
    raise Error(errors.SYNTAX)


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
        raise errors.wrong_subcommand_arity(ctx.arguments)
    mode = words[0].upper() if words else default
    if mode not in modes:
        raise Error(f"ERR {ctx.command.name} {rule} {b' or '.join(modes).decode()}")
    return mode


add_help(command, "CLIENT", since="5.0.0")
