"""MIGRATE: moves keys to another server."""

from collections.abc import Sequence
from dataclasses import dataclass

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import Options, integer
from redquake_reference.engine.client import Wait
from redquake_reference.engine.commands.replication import address
from redquake_reference.engine.context import Context
from redquake_reference.engine.payload import encode_value
from redquake_reference.engine.table import WRITES, Group
from redquake_reference.engine.transfer import Transfer
from redquake_reference.engine.values import Structure
from redquake_reference.wire import Error, Reply, Status

command = Group("generic")

_KEY_AT, _OPTIONS_AT = 3, 6
_CREDENTIAL_WORDS = {b"AUTH": 1, b"AUTH2": 2}
_DEFAULT_TIMEOUT_MS = 1000


@dataclass
class _Request:
    keys: Sequence[bytes]
    copies: bool = False
    replaces: bool = False
    credentials: Sequence[bytes] = ()

    @classmethod
    def parse(cls, key: bytes, words: Sequence[bytes]) -> "_Request":
        request, options = cls([key]), Options(words)
        for option in options:
            if option == b"COPY":
                request.copies = True
            elif option == b"REPLACE":
                request.replaces = True
            elif option in _CREDENTIAL_WORDS:
                request.credentials = [options.value() for _ in range(_CREDENTIAL_WORDS[option])]
            elif option != b"KEYS":
                raise Error(errors.SYNTAX)
            elif key:
                raise Error(
                    "ERR When using MIGRATE KEYS option, "
                    "the key argument must be set to the empty string"
                )
            else:
                request.keys = [options.value() for _ in range(options.left)]
        return request


def _keys(arguments: Sequence[bytes]) -> Sequence[int]:
    position = _OPTIONS_AT
    while position < len(arguments):
        option = arguments[position].upper()
        if option == b"KEYS":
            return () if arguments[_KEY_AT] else range(position + 1, len(arguments))
        position += 1 + _CREDENTIAL_WORDS.get(option, 0)
    return [_KEY_AT] if len(arguments) > _KEY_AT else ()


@command("MIGRATE", -6, WRITES, _keys, since="2.6.0")
def migrate(
    ctx: Context, host: bytes, port: bytes, key: bytes, number: bytes, timeout: bytes, *words: bytes
) -> Reply | Wait:
    request = _Request.parse(key, words)
    timeout_ms = integer(timeout)
    integer(number)
    keys = [each for each in request.keys if ctx.db.get(each) is not None]
    if not keys:
        return Status(b"NOKEY")
    if ctx.is_nested:
        raise errors.Unspecified("ERR this server cannot MIGRATE inside a transaction or a script")
    commands = [[b"AUTH", *request.credentials]] if request.credentials else []
    commands += [[b"SELECT", number], *(_restore(ctx, each, request.replaces) for each in keys)]
    ctx.engine.transfer = Transfer(
        ctx.client,
        address(host, port),
        timeout_ms if timeout_ms > 0 else _DEFAULT_TIMEOUT_MS,
        commands,
        keys,
        keeps_keys=request.copies,
    )
    return Wait((), Structure, 0, lambda key: ())


def _restore(ctx: Context, key: bytes, replaces: bool) -> list[bytes]:
    deadline_ms = ctx.db.deadlines_ms.get(key)
    ttl_ms = 0 if deadline_ms is None else max(1, deadline_ms - ctx.now_ms)
    name = b"RESTORE-ASKING" if ctx.engine.config.cluster_enabled else b"RESTORE"
    words = [name, key, b"%d" % ttl_ms, encode_value(ctx.db.values[key])]
    return [*words, b"REPLACE"] if replaces else words
