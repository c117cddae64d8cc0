"""CONFIG: the settings under Redis's names."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from redquake_reference.address import parse_address
from redquake_reference.engine import errors, notifications
from redquake_reference.engine.acl.user import DEFAULT, password_rules
from redquake_reference.engine.arguments import INT64_MAX, pairs
from redquake_reference.engine.config import Config, Fsync, Policy, parse_memory_bytes
from redquake_reference.engine.context import Context
from redquake_reference.engine.engine import DATABASES
from redquake_reference.engine.glob import matcher
from redquake_reference.engine.help import add_help
from redquake_reference.engine.table import ADMIN, NO_KEYS, Group
from redquake_reference.wire import OK, Error, Loose, Map, Reply
from redquake_reference.wire.request_parser import MAX_BULK_BYTES

command = Group("server", NO_KEYS)

_MAX_SAMPLES = 64


class _Setting(NamedTuple):
    read: Callable[[Config], object]
    write: Callable[[Config, str], Config]  # raises ValueError


def _immutable(read: Callable[[Config], object]) -> _Setting:
    def write(config: Config, text: str) -> Config:
        if text.lower() != str(read(config)):
            raise ValueError("can't set immutable config")
        return config

    return _Setting(read, write)


def _fixed(value: object) -> _Setting:
    return _immutable(lambda config: value)


def _field(name: str, parse: Callable[[str], Any], show: Callable[[Any], object] = str) -> _Setting:
    return _Setting(
        lambda config: show(getattr(config, name)),
        lambda config, text: replace(config, **{name: parse(text)}),
    )


def _choice(name: str, choices: Iterable[str]) -> _Setting:
    named = {str(choice): choice for choice in choices}

    def parse(text: str) -> str:
        if text.lower() not in named:
            raise ValueError(f"argument(s) must be one of the following: {', '.join(named)}")
        return named[text.lower()]

    return _field(name, parse)


def _number(name: str, low: int = 0, high: int = 2**31 - 1) -> _Setting:
    def parse(text: str) -> int:
        if not re.fullmatch("0|-?[1-9][0-9]{0,18}", text) or not low <= int(text) <= high:
            raise ValueError(f"argument must be between {low} and {high} inclusive")
        return int(text)

    return _field(name, parse)


def _password(name: str) -> _Setting:
    return _field(name, lambda text: text.encode("latin-1"), lambda value: value.decode("latin-1"))


def _switch(name: str) -> _Setting:
    def parse(text: str) -> bool:
        if text.lower() not in ("yes", "no"):
            raise ValueError("argument must be 'yes' or 'no'")
        return text.lower() == "yes"

    return _field(name, parse, lambda is_on: "yes" if is_on else "no")


def _host(name: str) -> _Setting:
    return _field(name, lambda text: text and parse_address(text, "0")[0])


_REPLICA_SETTINGS = {
    b"cluster-replica-no-failover": _switch("replica_no_failover"),
    b"cluster-replica-validity-factor": _number("replica_validity_factor"),
    b"min-replicas-max-lag": _number("min_replicas_max_lag_s"),
    b"min-replicas-to-write": _number("min_replicas_to_write"),
    b"replica-announce-ip": _host("announce_ip"),
    b"replica-announce-port": _number("announce_port", high=65535),
    b"replica-priority": _number("replica_priority"),
    b"replica-read-only": _fixed("yes"),
    b"replica-serve-stale-data": _fixed("yes"),
}

_LISTPACK_SETTINGS = {
    b"hash-max-listpack-entries": _number("hash_entries", high=INT64_MAX),
    b"hash-max-listpack-value": _field("hash_value_bytes", parse_memory_bytes),
    b"list-max-listpack-size": _number("list_node_size", low=-(2**31)),
    b"zset-max-listpack-entries": _number("zset_entries", high=INT64_MAX),
    b"zset-max-listpack-value": _field("zset_value_bytes", parse_memory_bytes),
}

_SETTINGS = {
    **_LISTPACK_SETTINGS,
    **{name.replace(b"listpack", b"ziplist"): each for name, each in _LISTPACK_SETTINGS.items()},
    b"set-max-intset-entries": _number("intset_entries", high=INT64_MAX),
    b"set-max-listpack-entries": _number("set_entries", high=INT64_MAX),
    b"set-max-listpack-value": _number("set_value_bytes", high=INT64_MAX),
    b"stream-node-max-entries": _number("stream_node_entries", high=INT64_MAX),
    b"stream-node-max-bytes": _field("stream_node_bytes", parse_memory_bytes),
    b"list-compress-depth": _number("list_compress_depth"),
    b"sanitize-dump-payload": _choice("sanitizes_payloads", ("no", "yes", "clients")),
    b"aof-use-rdb-preamble": _switch("log_has_preamble"),
    b"lazyfree-lazy-server-del": _switch("frees_lazily"),
    b"maxmemory": _field("maxmemory_bytes", parse_memory_bytes),
    b"maxmemory-policy": _choice("policy", Policy),
    b"maxmemory-samples": _number("samples", 1, _MAX_SAMPLES),
    b"requirepass": _password("password"),
    b"appendonly": _switch("appendonly"),
    b"appendfsync": _choice("appendfsync", Fsync),
    b"auto-aof-rewrite-min-size": _field("rewrite_min_bytes", parse_memory_bytes),
    b"auto-aof-rewrite-percentage": _number("rewrite_percentage"),
    b"masterauth": _password("primary_password"),
    b"repl-backlog-size": _field("backlog_bytes", parse_memory_bytes),
    b"repl-timeout": _number("replication_timeout_s", low=1),
    **_REPLICA_SETTINGS,
    **{name.replace(b"replica", b"slave"): each for name, each in _REPLICA_SETTINGS.items()},
    b"bind-source-addr": _host("source_address"),
    b"cluster-allow-replica-migration": _switch("allow_replica_migration"),
    b"cluster-announce-bus-port": _number("cluster_announce_bus_port", high=65535),
    b"cluster-announce-ip": _host("cluster_announce_ip"),
    b"cluster-announce-port": _number("cluster_announce_port", high=65535),
    b"cluster-enabled": _immutable(_switch("cluster_enabled").read),
    b"cluster-node-timeout": _number("node_timeout_ms", low=1),
    b"cluster-port": _immutable(lambda config: config.cluster_port),
    b"cluster-require-full-coverage": _switch("require_full_coverage"),
    b"databases": _fixed(DATABASES),
    notifications.SETTING: _Setting(
        lambda config: notifications.show_classes(config.event_classes),
        lambda config, text: replace(
            config, event_classes=notifications.parse_classes(text, config.profile)
        ),
    ),
    b"proto-max-bulk-len": _fixed(MAX_BULK_BYTES),
    b"save": _fixed(""),
    b"tracking-table-max-keys": _number("most_tracked_keys", high=INT64_MAX),
    b"timeout": _fixed(0),
}


@command("CONFIG GET", -3, ADMIN, since="2.0.0")
def get(ctx: Context, *patterns: bytes) -> Reply:
    values = {
        name: str(setting.read(ctx.engine.config)).encode("latin-1")
        for name, setting in _SETTINGS.items()
        if any(matcher(pattern.lower())(name) for pattern in patterns)
    }
    return Loose(Map.of(values), lambda seen: isinstance(seen, list) and len(seen) % 2 == 0)


@command("CONFIG SET", -4, ADMIN, since="2.0.0")
def set_(ctx: Context, *words: bytes) -> Reply:
    if len(words) % 2:
        raise Error(errors.SYNTAX)
    config, given = ctx.engine.config, set()
    for word, value in pairs(words):
        name, shown = word.lower(), errors.text(word)
        if name not in _SETTINGS:
            raise Error(f"ERR Unknown option or number of arguments for CONFIG SET - '{shown}'")
        try:
            if name in given:
                raise ValueError("duplicate parameter")
            config = _SETTINGS[name].write(config, value.decode("latin-1"))
            if name == b"appendonly" and config.appendonly:
                _prepare_log(ctx)
        except ValueError as reason:
            failure = f"ERR CONFIG SET failed (possibly related to argument '{shown}') - {reason}"
            raise Error(failure) from None
        given.add(name)
    ctx.engine.config = config
    if b"maxmemory" in given and config.maxmemory_bytes and not ctx.is_nested:
        ctx.engine.make_room()
    if ctx.engine.tracker is not None:
        ctx.engine.tracker.keep_limit()
    if b"requirepass" in given:
        ctx.engine.acl.set_user(DEFAULT, password_rules(config.password))
    return OK


def _prepare_log(ctx: Context) -> None:
    """A log needs a snapshot under it. In a transaction, that waits for the end."""
    if ctx.engine.storage is None:
        raise ValueError(errors.NO_FOLDER)
    if not (ctx.engine.config.appendonly or ctx.is_nested):
        try:
            ctx.engine.storage.save()
        except OSError as error:
            raise ValueError(error.strerror) from None


@command("CONFIG RESETSTAT", 2, ADMIN, since="2.0.0")
def resetstat(ctx: Context) -> Reply:
    ctx.engine.commands_taken = ctx.engine.expired_keys = ctx.engine.evicted_keys = 0
    ctx.engine.expired_fields = 0
    return OK


add_help(command, "CONFIG", since="5.0.0")
