"""Commands that greet, set up and end a connection."""

import re
from collections.abc import Iterable, Iterator, Sequence

from redquake_reference.engine import errors
from redquake_reference.engine.acl.user import DEFAULT
from redquake_reference.engine.arguments import Options, integer
from redquake_reference.engine.client import Silence
from redquake_reference.engine.commands.keys import database
from redquake_reference.engine.context import Context
from redquake_reference.engine.quirks.connections import ConnectionQuirk
from redquake_reference.engine.table import NO_KEYS, Flag, Group
from redquake_reference.wire import OK, Error, Loose, Map, Plain, Reply, Status

command = Group("connection", NO_KEYS)

_HelloOption = tuple[bytes, tuple[bytes, ...]]

_GREETING = frozenset({Flag.NO_SCRIPT, Flag.NO_AUTH})
_ALWAYS = _GREETING | {Flag.NOT_QUEUED, Flag.WHILE_SUBSCRIBED}
_NAME = re.compile(rb"[!-~]*")


@command("PING", -1, frozenset({Flag.WHILE_SUBSCRIBED}), since="1.0.0")
def ping(ctx: Context, *messages: bytes) -> Reply:
    if len(messages) > 1:
        raise errors.wrong_arity("PING")
    if ctx.client.subscriptions and ctx.client.protocol == 2:
        return [b"pong", b"".join(messages)]
    return messages[0] if messages else Status(b"PONG")


@command("ECHO", 2, since="1.0.0")
def echo(ctx: Context, message: bytes) -> bytes:
    return message


@command("SELECT", 2, since="1.0.0")
def select(ctx: Context, number: bytes) -> Reply:
    if integer(number, -(2**31), 2**31 - 1):
        ctx.refuse_in_cluster("SELECT")
    ctx.client.database = database(ctx, number)
    return OK


@command("AUTH", -2, _GREETING, since="1.0.0")
def auth(ctx: Context, *words: bytes) -> Reply:
    if len(words) > 2:
        raise Error(errors.SYNTAX)
    if len(words) == 1 and ctx.engine.acl.users[DEFAULT].takes_any_password:
        raise Error(
            "ERR AUTH <password> called without any password configured for the default user. "
            "Are you sure your configuration is correct?"
        )
    ctx.engine.acl.log_in(ctx.client, words[0] if len(words) == 2 else DEFAULT, words[-1])
    return OK


def checked_name(name: bytes, what: str = "Client names") -> bytes:
    if not _NAME.fullmatch(name):
        raise Error(f"ERR {what} cannot contain spaces, newlines or special characters.")
    return name


@command("HELLO", -1, _GREETING, since="6.0.0")
def hello(ctx: Context, *words: bytes) -> Reply:
    client = ctx.client
    protocol = client.protocol
    if words:
        protocol = integer(words[0], error="ERR Protocol version is not an integer or out of range")
        if protocol not in (2, 3):
            raise Error("NOPROTO unsupported protocol version")
    options = _read_hello_options(ctx, words[1:])
    if len(words) > 3 and ctx.has(ConnectionQuirk.HELLO_CHECKS_ALL_FIRST):
        _apply_hello_options(ctx, sorted(dict(options).items()))
    else:
        _apply_hello_options(ctx, options)
    if ctx.is_nested and protocol != client.protocol:
        ctx.unspecified()  # Redis changes its encoding in the middle of EXEC's reply
    client.protocol = protocol
    fields: dict[bytes, Reply] = {
        b"server": ctx.engine.profile.release.server.encode(),
        b"version": ctx.engine.profile.release.number.encode(),
        b"proto": protocol,
        b"id": client.id,
        b"mode": ctx.engine.mode.encode(),
        b"role": b"replica" if ctx.engine.is_replica else b"master",
        b"modules": [],
    }

    def allows(seen: Plain) -> bool:
        given = dict(zip(seen[::2], seen[1::2], strict=True))
        return given.keys() >= {b"server", b"version"} and given[b"proto"] == protocol

    return Loose(Map.of(fields), allows)


def _read_hello_options(ctx: Context, words: Sequence[bytes]) -> Iterator[_HelloOption]:
    options = Options(words)
    for option in options:
        if option == b"AUTH" and options.left >= 2:
            yield option, (options.value(), options.value())
        elif option == b"SETNAME" and options.left:
            yield option, (checked_name(options.value()),)
        else:
            raise Error(f"ERR Syntax error in HELLO option '{errors.text(options.last)}'")


def _apply_hello_options(ctx: Context, options: Iterable[_HelloOption]) -> None:
    for option, values in options:
        if option == b"AUTH":
            ctx.engine.acl.log_in(ctx.client, *values)
        else:
            ctx.client.name = values[0]
    if not ctx.client.authenticated:
        raise Error(
            "NOAUTH HELLO must be called with the client already authenticated, otherwise the "
            "HELLO AUTH <user> <pass> option can be used to authenticate the client and select "
            "the RESP protocol version at the same time"
        )


@command("RESET", 1, _ALWAYS, since="6.2.0")
def reset(ctx: Context) -> Reply:
    client, engine = ctx.client, ctx.engine
    engine.release(client)
    client.database = engine.databases[0]
    engine.acl.log_out(client)
    client.protocol, client.name, client.no_evict = 2, b"", False
    client.no_touch = client.asking = client.accepts_replica = False
    if client.silence is Silence.ALL:
        client.silence = None
    return Status(b"RESET")


@command("QUIT", -1, _ALWAYS, since="1.0.0")
def quit_(ctx: Context, *ignored: bytes) -> Reply:
    ctx.client.closing = True
    return OK
