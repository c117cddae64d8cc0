"""The categories that rules such as `+@read` name."""

from collections.abc import Iterator

from redquake_reference.engine.table import Command, Flag
from redquake_reference.engine.versions import Release, is_among

CATEGORIES = (
    *("keyspace", "read", "write", "set", "sortedset", "list", "hash", "string", "bitmap"),
    *("hyperloglog", "geo", "stream", "pubsub", "admin", "fast", "slow", "blocking"),
    *("dangerous", "connection", "transaction", "scripting"),
)

_OF_GROUP = {
    "generic": ("keyspace",),
    "sorted-set": ("sortedset",),
    "transactions": ("transaction",),
    "proxy": ("admin", "dangerous"),
}
_OF_FLAG = {
    Flag.WRITE: ("write",),
    Flag.READ: ("read",),
    Flag.ADMIN: ("admin", "dangerous"),
    Flag.BLOCKS: ("blocking",),
}
# These take the place of the group's.
_OF_COMMAND = {
    **dict.fromkeys(("ASKING", "READONLY", "READWRITE", "COMMAND"), ("connection",)),
    **dict.fromkeys(("WAIT", "WAITAOF"), ("connection",)),
    **dict.fromkeys(("FLUSHALL", "FLUSHDB", "SWAPDB", "KEYS"), ("keyspace", "dangerous")),
    **dict.fromkeys(("MIGRATE", "RESTORE", "RESTORE-ASKING"), ("keyspace", "dangerous")),
    **dict.fromkeys(("SORT", "SORT_RO"), ("set", "sortedset", "list", "dangerous")),
    **dict.fromkeys(("LASTSAVE", "ROLE"), ("admin", "dangerous")),
    "DBSIZE": ("keyspace",),
    "INFO": ("dangerous",),
}
_FAST_NAMES = """
    ASKING AUTH DBSIZE DISCARD ECHO HELLO LASTSAVE MULTI PING PUBLISH QUIT READONLY READWRITE RESET
    ROLE SELECT SPUBLISH SWAPDB TIME UNWATCH WATCH
    EXISTS EXPIRE EXPIREAT EXPIRETIME MOVE PERSIST PEXPIRE PEXPIREAT PEXPIRETIME PTTL RENAMENX TOUCH
    TTL TYPE UNLINK
    APPEND BITFIELD_RO DECR DECRBY DELEX DELIFEQ DIGEST GET GETBIT GETDEL GETEX GETSET INCR INCRBY
    INCRBYFLOAT MGET PFADD SETNX STRLEN
    HDEL HEXISTS HEXPIRE HEXPIREAT HEXPIRETIME HGET HGETDEL HGETEX HINCRBY HINCRBYFLOAT HLEN HMGET
    HMSET HPERSIST HPEXPIRE HPEXPIREAT HPEXPIRETIME HPTTL HSET HSETEX HSETNX HSTRLEN HTTL
    LLEN LPOP LPUSH LPUSHX RPOP RPUSH RPUSHX SADD SCARD SISMEMBER SMISMEMBER SMOVE SPOP SREM
    BZPOPMAX BZPOPMIN ZADD ZCARD ZCOUNT ZINCRBY ZLEXCOUNT ZMSCORE ZPOPMAX ZPOPMIN ZRANK ZREM
    ZREVRANK ZSCORE
    XACK XACKDEL XADD XAUTOCLAIM XCFGSET XCLAIM XDEL XDELEX XIDMPRECORD XLEN XSETID
"""
_FAST = frozenset(_FAST_NAMES.split())


def categories_of(command: Command, release: Release) -> list[str]:
    found = set(_found(command, release))
    return [name for name in CATEGORIES if name in found]


def _found(command: Command, release: Release) -> Iterator[str]:
    yield "fast" if command.name in _FAST else "slow"
    if command.run is None or command.name == "PUBSUB HELP":
        return
    of_group = _OF_GROUP.get(command.group, (command.group,))
    yield from _OF_COMMAND.get(command.name.partition(" ")[0], of_group)
    for flag in command.flags:
        if flag is not Flag.READ or command.group != "scripting":
            yield from _OF_FLAG.get(flag, ())
    if command.name.startswith("WAIT") and is_among(release, "redis 7.4, valkey 8.0"):
        yield "blocking"
