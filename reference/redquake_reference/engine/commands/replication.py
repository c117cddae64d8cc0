"""Commands that make, feed and wait for replicas. They need the server's replication."""

from redquake_reference.address import Address, parse_address
from redquake_reference.engine import errors
from redquake_reference.engine.arguments import integer, pairs, whole_timeout_ms
from redquake_reference.engine.client import Wait
from redquake_reference.engine.config import DATA_FORMAT
from redquake_reference.engine.context import Context
from redquake_reference.engine.surroundings import Replication
from redquake_reference.engine.table import ADMIN, NO_KEYS, NO_MULTI, NO_SCRIPT, Group
from redquake_reference.engine.values import Structure
from redquake_reference.wire import OK, Error, Loose, Plain, Reply, Several, Status

command = Group("server", NO_KEYS)


def _replication(ctx: Context) -> Replication:
    if ctx.engine.replication is None:
        raise Error("ERR this engine has no network")
    return ctx.engine.replication


def address(host: bytes, port: bytes) -> Address:
    try:
        return parse_address(host.decode("latin-1"), port.decode("latin-1"))
    except ValueError as reason:
        raise Error(f"ERR Invalid address: {reason}") from None


@command("REPLICAOF", 3, ADMIN, since="5.0.0")
@command("SLAVEOF", 3, ADMIN, since="1.0.0")
def replicaof(ctx: Context, host: bytes, port: bytes) -> Reply:
    if ctx.engine.config.cluster_enabled:
        raise Error("ERR REPLICAOF not allowed in cluster mode.")
    primary = None if (host.upper(), port.upper()) == (b"NO", b"ONE") else address(host, port)
    if ctx.client.peer is not None:
        raise Error("ERR Command is not valid when client is a replica.")
    if primary != ctx.engine.config.replica_of:
        _replication(ctx).follow(primary)
    elif primary is not None:
        return Status(b"OK Already connected to specified master")
    return OK


@command("ROLE", 1, NO_SCRIPT, since="2.8.12")
def role(ctx: Context) -> Reply:
    replication = ctx.engine.replication
    reply = [b"master", 0, []] if replication is None else list(replication.role())
    return Loose(reply, lambda seen: seen[0] in (b"master", b"slave"))


@command("REPLCONF", -1, ADMIN, since="3.0.0")
def replconf(ctx: Context, *words: bytes) -> Reply:
    if len(words) % 2:
        raise Error(errors.SYNTAX)
    client = ctx.client
    for option, value in pairs(words):
        match option.lower():
            case b"ack":
                _replication(ctx).acknowledge(client, integer(value))
                return Several()
            case b"listening-port":
                client.replica_port = integer(value, 0, 65535)
            case b"ip-address":
                client.replica_host, _ = address(value, b"0")
            case b"redquake-format":
                if integer(value) != DATA_FORMAT:
                    raise Error(f"ERR this server sends data in format {DATA_FORMAT}")
                client.reads_our_data = True
            case _:
                raise Error(f"ERR Unrecognized REPLCONF option: {errors.text(option)}")
    return OK


@command("PSYNC", -3, ADMIN | NO_MULTI, since="2.8.0")
def psync(ctx: Context, history_id: bytes, offset: bytes, *_: bytes) -> Reply:
    if not ctx.client.reads_our_data:
        raise Error("ERR only a redquake server can be a replica of this one")
    return _replication(ctx).attach(ctx.client, history_id, integer(offset))


@Group("generic", NO_KEYS)("WAIT", 3, NO_SCRIPT, since="3.0.0")
def wait(ctx: Context, replicas: bytes, milliseconds: bytes) -> Reply | Wait:
    engine, client, replication = ctx.engine, ctx.client, ctx.engine.replication
    if engine.is_replica:
        raise Error("ERR WAIT cannot be used with replica instances.")
    wanted, timeout_ms = integer(replicas), whole_timeout_ms(milliseconds, ctx.now_ms)
    offset = min(client.written_offset, engine.offset)  # a full sync since may have gone back

    def count() -> int:
        return 0 if replication is None else replication.replicas_with(offset)

    def reply() -> Loose:
        return Loose(count(), lambda seen: isinstance(seen, int) and seen >= 0)

    if count() >= wanted:
        return reply()
    if replication is not None and not ctx.is_nested:
        replication.wait(client, offset, wanted)
    return Wait((), Structure, timeout_ms, lambda key: (), at_once=reply(), on_timeout=reply)


@Group("generic", NO_KEYS)("WAITAOF", 4, NO_SCRIPT, since="7.2")
def waitaof(ctx: Context, local: bytes, replicas: bytes, milliseconds: bytes) -> Reply:
    engine, wants_local = ctx.engine, integer(local, 0, 1)
    wanted = integer(replicas, low=0, error="ERR value is out of range, must be positive")
    whole_timeout_ms(milliseconds, ctx.now_ms)
    if engine.is_replica:
        raise Error("ERR WAITAOF cannot be used with replica instances.")
    log = engine.storage if engine.config.appendonly else None
    if wants_local and log is None:
        raise Error("ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.")
    if wanted and not ctx.is_nested:  # where nothing waits, none has reported a sync
        raise Error("ERR numreplicas must be 0, as this server's replicas do not report syncs")
    if log is not None:
        log.sync_before_replying()
    return Loose([int(log is not None), 0], _are_counts_of_copies)


def _are_counts_of_copies(seen: Plain) -> bool:
    match seen:
        case [0 | 1, int(replicas)]:
            return replicas >= 0
    return False
