from redquake_reference.engine.client import Transaction
from redquake_reference.engine.context import Context
from redquake_reference.engine.quirks.connections import ConnectionQuirk
from redquake_reference.engine.table import ALL_KEYS, NO_KEYS, NO_SCRIPT, Flag, Group
from redquake_reference.wire import NULL_ARRAY, OK, Error, Loose, Reply

command = Group("transactions", NO_KEYS)

MAX_REPLIES_BYTES = 256 * 1024 * 1024
_BYTES_PER_ITEM = 16

_CONTROL = frozenset({Flag.NO_SCRIPT, Flag.NOT_QUEUED})


def _refuse_inside_multi(ctx: Context, message: str) -> None:
    if ctx.client.transaction is not None:
        ctx.client.transaction.refused |= ctx.has(ConnectionQuirk.MISPLACED_MULTI_ABORTS)
        raise Error(message)


@command("MULTI", 1, _CONTROL, since="1.2.0")
def multi(ctx: Context) -> Reply:
    _refuse_inside_multi(ctx, "ERR MULTI calls can not be nested")
    ctx.client.transaction = Transaction()
    return OK


@command("EXEC", 1, _CONTROL, since="1.2.0")
def exec_(ctx: Context) -> Reply:
    client = ctx.client
    transaction = client.transaction
    if transaction is None:
        raise Error("ERR EXEC without MULTI")
    for database, key in client.watched:
        database.peek(key)  # a key that has expired since WATCH counts as changed
    watch_broken = client.watch_broken
    client.end_transaction()
    if transaction.refused:
        raise Error("EXECABORT Transaction discarded because of previous errors.")
    if watch_broken:
        return NULL_ARRAY
    replies: list[Reply] = []
    held_bytes = 0
    for entry in ctx.chooser.each(transaction.queued):
        refusal = ctx.engine.acl.refusal_in_exec(client, *entry)
        reply = refusal or ctx.engine.run_nested(client, *entry)
        if held_bytes > MAX_REPLIES_BYTES:
            reply = Error("OOM the command ran, but the transaction's reply is too large")
        replies.append(reply)
        held_bytes += _size_bytes(reply)
    return replies


def _size_bytes(reply: Reply) -> int:
    if isinstance(reply, Loose):
        return _size_bytes(reply.reply)
    if isinstance(reply, list):
        return sum(map(_size_bytes, reply)) + _BYTES_PER_ITEM * len(reply)
    return len(reply) if isinstance(reply, bytes) else 0


@command("DISCARD", 1, _CONTROL, since="2.0.0")
def discard(ctx: Context) -> Reply:
    if ctx.client.transaction is None:
        raise Error("ERR DISCARD without MULTI")
    ctx.client.end_transaction()
    return OK


@command("WATCH", -2, _CONTROL, ALL_KEYS, since="2.2.0")
def watch(ctx: Context, *keys: bytes) -> Reply:
    client = ctx.client
    _refuse_inside_multi(ctx, "ERR WATCH inside MULTI is not allowed")
    for key in keys:
        ctx.db.peek(key)  # a key that had already expired does not
        if client not in ctx.db.watchers.get(key, ()):
            ctx.db.watchers.add(key, client)
            client.watched.append((ctx.db, key))
    return OK


@command("UNWATCH", 1, NO_SCRIPT, since="2.2.0")
def unwatch(ctx: Context) -> Reply:
    ctx.client.unwatch()
    return OK
