"""What is asked of a target before any story: what it is, and whether it will keep our keys."""

import os
from contextlib import closing, suppress
from dataclasses import replace

from redquake_reference.wire import Error
from redquake_worlds.external.address import Address
from redquake_worlds.external.confining import confinable_commands
from redquake_worlds.external.connection import Unreachable
from redquake_worlds.external.footprint import CONNECTION_BYTES, Footprint
from redquake_worlds.external.memory import MemoryGuard
from redquake_worlds.external.namespace import KeyNamespace, connected
from redquake_worlds.process.programs.resp import info_fields, server_title
from redquake_worlds.world import WorldError

RUNS_A_CORE = 6  # the server may have other work

_MOST_CORES = 4  # that a search uses
_RUN_BYTES = 8 * CONNECTION_BYTES + 100_000  # its clients, and its keys and scripts
_TRIAL_KEYS = 16
_COUNT_KEYS = (
    b"local n = 0 for _, k in ipairs(KEYS) do n = n + redis.call('EXISTS', k) end return n"
)


def check_room(target: Address, memory: MemoryGuard) -> None:
    """On every node. Users' code may send any command, so the footprint has them all."""
    runs = RUNS_A_CORE * min(os.cpu_count() or 1, _MOST_CORES)
    footprint = Footprint(confinable_commands(), runs * _RUN_BYTES)
    try:
        memory.admit(target, footprint)
        for primary in _primaries(target) if memory.sees_a_cluster or memory.is_unknown else ():
            memory.admit(primary, footprint)
    except Unreachable as error:
        raise WorldError(f"cannot reach {target.shown}: {error}") from None


def _primaries(target: Address) -> list[Address]:
    slots = None
    with suppress(WorldError), connected(target) as connection:
        slots = connection.call(b"CLUSTER", b"SLOTS")
    own_host = "127.0.0.1" if isinstance(target.endpoint, str) else target.endpoint[0]
    primaries = []
    for entry in slots if isinstance(slots, list) else ():
        match entry:
            case [_, _, [bytes() | None as host, int(port), *_], *_]:
                name = host.decode("latin-1") if host and host != b"?" else own_host
                primaries.append(replace(target, endpoint=(name, port)))
    return primaries


def survey(target: Address) -> str:
    """Such as "Redis 7.0.15 at redis://host". Raises `WorldError` if no story can run there."""
    with closing(KeyNamespace(target)) as namespace:
        _check_it_keeps_keys(namespace)
        return f"{_name_of(namespace)} at {target.shown}"


def _check_it_keeps_keys(namespace: KeyNamespace) -> None:
    shown = namespace.address.shown
    keys = [namespace.prefix + b"trial-%d" % number for number in range(_TRIAL_KEYS)]
    if isinstance(refusal := namespace.call_all([(b"DEL", keys[0])])[0], Error):
        raise WorldError(f"{shown} will not let us write and delete keys: {refusal.message}")
    for key in keys:
        namespace.note(key)
    for reply in namespace.call_all([(b"SET", key, b"1") for key in keys]):
        if isinstance(reply, Error):
            raise WorldError(f"{shown} will not let us write keys: {reply.message}")
    found = None
    with suppress(WorldError):  # a proxy may hang up on what it lacks
        [found] = namespace.call_all([(b"EVAL", _COUNT_KEYS, b"%d" % len(keys), *keys)])
    if isinstance(found, int) and found != len(keys):
        raise WorldError(
            f"{shown} does not keep keys with one hash tag on one shard, as stories need; "
            'for twemproxy, set hash_tag: "{}"'
        )


def _name_of(namespace: KeyNamespace) -> str:
    info = None
    with suppress(WorldError):
        [info] = namespace.call_all([(b"INFO", b"server")])
    return server_title(info_fields(info)) or "the server"
