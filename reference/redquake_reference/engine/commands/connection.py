from redquake_reference.engine import errors
from redquake_reference.engine.arguments import integer
from redquake_reference.engine.commands.keys import database
from redquake_reference.engine.context import Context
from redquake_reference.engine.table import NO_KEYS, Group
from redquake_reference.wire import OK, Error, Map, Reply, Status

command = Group("connection", NO_KEYS)


@command("PING", -1, since="1.0.0")
def ping(ctx: Context, *messages: bytes) -> Reply:
    if len(messages) > 1:
        raise errors.wrong_arity("PING")
    return messages[0] if messages else Status(b"PONG")


@command("SELECT", 2, since="1.0.0")
def select(ctx: Context, number: bytes) -> Reply:
    ctx.client.database = database(ctx, number)
    return OK


@command("HELLO", -1, since="6.0.0")
def hello(ctx: Context, *words: bytes) -> Reply:
    if words:
        protocol = integer(words[0], error="ERR Protocol version is not an integer or out of range")
        if protocol not in (2, 3):
            raise Error("NOPROTO unsupported protocol version")
        ctx.client.protocol = protocol
    return Map([b"server", b"redis", b"version", b"7.0.15", b"proto", ctx.client.protocol])
