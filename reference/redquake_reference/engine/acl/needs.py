"""What a command needs of each key and channel that it names."""

import enum
from collections.abc import Sequence

from redquake_reference.engine.routed_keys import routed_keys
from redquake_reference.engine.table import Command, Flag


class Access(enum.Flag):
    ANY = 0  # it tells only of a key's existence, type or size, or of a member's presence
    READ = 1
    WRITE = 2
    BOTH = 3


# Of the first key, and of each other. A command that is not here needs to read if it is read-only,
# and otherwise to write.
_NAMES = {
    (Access.ANY, Access.ANY): """
        EXISTS HEXISTS HLEN HSTRLEN LLEN MEMORY OBJECT SCARD SISMEMBER STRLEN TOUCH TYPE WATCH XLEN
        ZCARD
    """,
    (Access.BOTH, Access.BOTH): """
        BLMPOP BLPOP BRPOP BZMPOP BZPOPMAX BZPOPMIN DECR DECRBY GETDEL GETEX GETSET HGETDEL HGETEX
        HINCRBY HINCRBYFLOAT INCR INCRBY INCRBYFLOAT LMPOP LPOP MIGRATE MOVE RPOP SETBIT SPOP
        ZINCRBY ZMPOP ZPOPMAX ZPOPMIN EVAL EVALSHA FCALL CL.THROTTLE
    """,
    (Access.WRITE, Access.READ): """
        BITOP GEOSEARCHSTORE SDIFFSTORE SINTERSTORE SUNIONSTORE ZDIFFSTORE ZINTERSTORE ZRANGESTORE
        ZUNIONSTORE
    """,
    (Access.BOTH, Access.WRITE): "BLMOVE BRPOPLPUSH LMOVE RENAME RENAMENX RPOPLPUSH SMOVE",
    (Access.READ, Access.WRITE): "COPY GEORADIUS GEORADIUSBYMEMBER SORT",
    (Access.BOTH, Access.READ): "PFMERGE",
    (Access.READ, Access.READ): "XREADGROUP",
}
_ACCESS = {name: access for access, names in _NAMES.items() for name in names.split()}
_BITFIELD_READ_WORDS = {b"GET": 3, b"OVERFLOW": 2}


def key_needs(command: Command, arguments: Sequence[bytes]) -> list[tuple[bytes, Access]]:
    if command.group == "pubsub":
        return []
    is_sort = command.name.startswith("SORT")  # which checks its patterns itself
    keys = routed_keys(command, arguments) if is_sort else command.keys(arguments)
    first, others = _access(command, arguments)
    return [(key, others if at else first) for at, key in enumerate(keys)]


def _access(command: Command, arguments: Sequence[bytes]) -> tuple[Access, Access]:
    if command.name == "BITFIELD":
        access = Access.READ if _only_gets(arguments) else Access.BOTH
    elif command.name == "SET" and b"GET" in map(bytes.upper, arguments[3:]):
        access = Access.BOTH
    else:
        access = Access.READ if Flag.READ in command.flags else Access.WRITE
    return _ACCESS.get(command.name.partition(" ")[0], (access, access))


def _only_gets(arguments: Sequence[bytes]) -> bool:
    at = 2
    while at < len(arguments) and arguments[at].upper() in _BITFIELD_READ_WORDS:
        at += _BITFIELD_READ_WORDS[arguments[at].upper()]
    return at == len(arguments)


def channel_needs(command: Command, arguments: Sequence[bytes]) -> Sequence[bytes]:
    """For PSUBSCRIBE they are patterns. Anybody may unsubscribe."""
    if command.name in ("PUBLISH", "SPUBLISH"):
        return arguments[1:2]
    return arguments[1:] if command.name in ("SUBSCRIBE", "SSUBSCRIBE", "PSUBSCRIBE") else ()
