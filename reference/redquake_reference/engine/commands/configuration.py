"""CONFIG: the settings under Redis's names."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import pairs
from redquake_reference.engine.config import Config, Policy, parse_memory_bytes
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


def _fixed(value: object) -> _Setting:
    def write(config: Config, text: str) -> Config:
        if text.lower() != str(value):
            raise ValueError("can't set immutable config")
        return config

    return _Setting(lambda config: value, write)


def _write_policy(config: Config, text: str) -> Config:
    if text.lower() not in list(Policy):
        raise ValueError(f"argument(s) must be one of the following: {', '.join(Policy)}")
    return replace(config, policy=Policy(text.lower()))


def _write_samples(config: Config, text: str) -> Config:
    if text not in map(str, range(1, _MAX_SAMPLES + 1)):
        raise ValueError(f"argument must be between 1 and {_MAX_SAMPLES} inclusive")
    return replace(config, samples=int(text))


_SETTINGS = {
    b"maxmemory": _Setting(
        lambda config: config.maxmemory_bytes,
        lambda config, text: replace(config, maxmemory_bytes=parse_memory_bytes(text)),
    ),
    b"maxmemory-policy": _Setting(lambda config: config.policy, _write_policy),
    b"maxmemory-samples": _Setting(lambda config: config.samples, _write_samples),
    b"requirepass": _Setting(
        lambda config: config.password.decode("latin-1"),
        lambda config, text: replace(config, password=text.encode("latin-1")),
    ),
    b"appendonly": _fixed("no"),
    b"cluster-enabled": _fixed("no"),
    b"databases": _fixed(DATABASES),
    b"notify-keyspace-events": _fixed(""),
    b"proto-max-bulk-len": _fixed(MAX_BULK_BYTES),
    b"save": _fixed(""),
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
        except ValueError as reason:
            failure = f"ERR CONFIG SET failed (possibly related to argument '{shown}') - {reason}"
            raise Error(failure) from None
        given.add(name)
    ctx.engine.config = config
    if not config.password:
        for client in ctx.engine.clients.values():
            client.authenticated = True
    return OK


@command("CONFIG RESETSTAT", 2, ADMIN, since="2.0.0")
def resetstat(ctx: Context) -> Reply:
    ctx.engine.commands_taken = ctx.engine.expired_keys = ctx.engine.evicted_keys = 0
    return OK


@command("CONFIG REWRITE", 2, ADMIN, since="2.8.0")
def rewrite(ctx: Context) -> Reply:
    raise Error("ERR The server is running without a config file")


add_help(command, "CONFIG", since="5.0.0")
