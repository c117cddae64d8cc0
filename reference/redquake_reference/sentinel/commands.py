"""What a sentinel answers: SENTINEL, its own INFO, ROLE and PUBLISH, and connection commands."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from msgspec.structs import replace

from redquake_reference.engine import COMMANDS, Chooser, Engine, errors
from redquake_reference.engine.arguments import integer, pairs
from redquake_reference.engine.commands import info as server_info
from redquake_reference.engine.commands.replication import address
from redquake_reference.engine.config import Config
from redquake_reference.engine.context import Context
from redquake_reference.engine.glob import matcher
from redquake_reference.engine.help import add_help
from redquake_reference.engine.surroundings import Fields
from redquake_reference.engine.table import NO_KEYS, Group, table_of
from redquake_reference.sentinel import descriptions
from redquake_reference.sentinel.failover import Failover, candidates
from redquake_reference.sentinel.messages import HELLO_CHANNEL, MAX_EPOCH
from redquake_reference.sentinel.settings import Service
from redquake_reference.sentinel.watch import Watch
from redquake_reference.wire import NULL_ARRAY, OK, Error, Reply, Status

if TYPE_CHECKING:
    from redquake_reference.sentinel.sentinel import Sentinel

_SHARED = b"AUTH CLIENT COMMAND HELLO PING QUIT SHUTDOWN".split()
_SUBSCRIBING = b"PSUBSCRIBE PUNSUBSCRIBE SUBSCRIBE UNSUBSCRIBE".split()
_SERVICE_NAME = re.compile(r"[\w.:-]+", re.ASCII)
_TUNABLE = {
    b"quorum": "quorum",
    b"down-after-milliseconds": "down_after_ms",
    b"failover-timeout": "failover_timeout_ms",
}

command = Group("sentinel", NO_KEYS, {name: COMMANDS[name] for name in _SHARED + _SUBSCRIBING})


class SentinelEngine(Engine):
    mode = "sentinel"

    def __init__(self, sentinel: Sentinel, chooser: Chooser, config: Config) -> None:
        super().__init__(chooser, config=config)
        self.commands = table_of(self.profile.release, command.table)
        self.sentinel = sentinel


def _sentinel(ctx: Context) -> Sentinel:
    assert isinstance(ctx.engine, SentinelEngine)
    return ctx.engine.sentinel


def _watch(ctx: Context, name: bytes) -> Watch:
    watch = _sentinel(ctx).watches.get(name.decode("latin-1"))
    if watch is None:
        raise Error("ERR No such master with that name")
    return watch


@command("INFO", -1, since="1.0.0")
def info(ctx: Context, *names: bytes) -> Reply:
    shared = {title: server_info.SECTIONS[title] for title in ("Server", "Clients", "Stats")}
    return server_info.render(ctx, {**shared, "Sentinel": _own_section}, names)


def _own_section(ctx: Context) -> Fields:
    sentinel = _sentinel(ctx)
    watches, tilted_s = sentinel.watches.values(), sentinel.tilted_s
    since_s = -1 if tilted_s is None else int(sentinel.clock.now_s - tilted_s)
    tilt = {"sentinel_tilt": int(tilted_s is not None), "sentinel_tilt_since_seconds": since_s}
    lines = {f"master{number}": descriptions.summary(each) for number, each in enumerate(watches)}
    return {"sentinel_masters": len(watches), **tilt, **lines}


@command("ROLE", 1, since="2.8.12")
def role(ctx: Context) -> Reply:
    return [b"sentinel", [name.encode("latin-1") for name in _sentinel(ctx).watches]]


@command("PUBLISH", 3, since="2.0.0")
def publish(ctx: Context, channel: bytes, message: bytes) -> int:
    if channel != HELLO_CHANNEL:
        raise Error("ERR Only HELLO messages are accepted by Sentinel instances.")
    _sentinel(ctx).hear(message)
    return 1


@command("SENTINEL MYID", 2, since="6.2.0")
def my_id(ctx: Context) -> bytes:
    return _sentinel(ctx).id


@command("SENTINEL MASTERS", 2, since="2.8.4")
def primaries(ctx: Context) -> Reply:
    return [descriptions.primary(watch) for watch in _sentinel(ctx).watches.values()]


@command("SENTINEL MASTER", 3, since="2.8.4")
def primary(ctx: Context, name: bytes) -> Reply:
    return descriptions.primary(_watch(ctx, name))


@command("SENTINEL REPLICAS", 3, since="5.0.0")
@command("SENTINEL SLAVES", 3, since="2.8.0")
def replicas(ctx: Context, name: bytes) -> Reply:
    watch = _watch(ctx, name)
    return [descriptions.replica(watch, each) for each in watch.replicas.values()]


@command("SENTINEL SENTINELS", 3, since="2.8.4")
def peers(ctx: Context, name: bytes) -> Reply:
    watch = _watch(ctx, name)
    return [descriptions.peer(watch, each) for each in watch.peers.values()]


@command("SENTINEL GET-MASTER-ADDR-BY-NAME", 3, since="2.8.4")
def primary_address(ctx: Context, name: bytes) -> Reply:
    watch = _sentinel(ctx).watches.get(name.decode("latin-1"))
    return NULL_ARRAY if watch is None else [str(part).encode() for part in watch.primary.address]


@command("SENTINEL IS-MASTER-DOWN-BY-ADDR", 6, since="2.8.4")
def is_down(ctx: Context, host: bytes, port: bytes, epoch_word: bytes, candidate: bytes) -> Reply:
    address, epoch = (host.decode("latin-1"), integer(port)), integer(epoch_word, 0, MAX_EPOCH)
    for watch in _sentinel(ctx).watches.values():
        if watch.primary.address == address:
            sees_down = int(watch.primary.down_since_s is not None and not watch.is_tilted())
            if candidate == b"*":
                return [sees_down, b"*", 0]
            watch.give_vote(candidate, epoch)
            return [sees_down, *watch.vote]
    return [0, b"*", 0]


@command("SENTINEL CKQUORUM", 3, since="2.8.4")
def check_quorum(ctx: Context, name: bytes) -> Reply:
    watch = _watch(ctx, name)
    usable = 1 + sum(peer.down_since_s is None for peer in watch.peers.values())
    if usable < watch.votes_needed:
        raise Error(f"NOQUORUM {usable} usable Sentinels. A failover needs {watch.votes_needed}")
    return Status(b"OK %d usable Sentinels. A failover can be agreed" % usable)


@command("SENTINEL FAILOVER", 3, since="2.8.4")
def failover(ctx: Context, name: bytes) -> Reply:
    watch = _watch(ctx, name)
    if watch.failover is not None:
        raise Error("INPROG Failover already in progress")
    if not candidates(watch):
        raise Error("NOGOODSLAVE No suitable replica to promote")
    watch.failover = Failover(watch, is_forced=True)
    return OK


@command("SENTINEL MONITOR", 6, since="2.8.4")
def monitor(ctx: Context, name_word: bytes, host: bytes, port: bytes, quorum: bytes) -> Reply:
    sentinel, name = _sentinel(ctx), name_word.decode("latin-1")
    tuning = {"quorum": integer(quorum, low=1, error="ERR Quorum must be 1 or greater.")}
    if not _SERVICE_NAME.fullmatch(name):
        raise Error("ERR A master name is made of letters, digits and .-_:")
    if name in sentinel.watches:
        raise Error("ERR Duplicate master name.")
    sentinel.watches[name] = Watch(sentinel, Service(name, address(host, port), tuning=tuning))
    sentinel.remember()
    return OK


@command("SENTINEL REMOVE", 3, since="2.8.4")
def remove(ctx: Context, name: bytes) -> Reply:
    sentinel = _sentinel(ctx)
    sentinel.watches.pop(_watch(ctx, name).name).close()
    sentinel.remember()
    return OK


@command("SENTINEL SET", -5, since="2.8.4")
def set_(ctx: Context, name: bytes, *words: bytes) -> Reply:
    watch, changes = _watch(ctx, name), {}
    if len(words) % 2:
        raise Error(errors.SYNTAX)
    for option, value in pairs(words):
        shown = f"SENTINEL SET '{errors.text(option)}'"
        if option.lower() not in _TUNABLE:
            raise Error(f"ERR Unknown option or number of arguments for {shown}")
        invalid = f"ERR Invalid argument '{errors.text(value)}' for {shown}"
        changes[_TUNABLE[option.lower()]] = integer(value, 1, 2**31, invalid)
    watch.tune(changes)
    watch.sentinel.remember()
    return OK


@command("SENTINEL RESET", 3, since="2.8.4")
def reset(ctx: Context, pattern: bytes) -> int:
    """Forget replicas and peers. Those that are still there are found again."""
    sentinel, matches = _sentinel(ctx), matcher(pattern)
    watches = [each for each in sentinel.watches.values() if matches(each.name.encode("latin-1"))]
    for watch in watches:
        watch.close()
        service = replace(watch.remembered(), replicas=(), sentinels=())
        sentinel.watches[watch.name] = Watch(sentinel, service)
    sentinel.remember()
    return len(watches)


@command("SENTINEL FLUSHCONFIG", 2, since="2.8.4")
def flush_config(ctx: Context) -> Reply:
    _sentinel(ctx).remember()
    return OK


add_help(command, "SENTINEL", since="6.2.0")
