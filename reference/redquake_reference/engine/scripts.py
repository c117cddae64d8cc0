"""A script, and one run of it or of a function: what it may call, and what Redis leaves open."""

import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha1
from typing import TYPE_CHECKING

from redquake_reference.engine import errors
from redquake_reference.engine.client import Client
from redquake_reference.engine.context import Context
from redquake_reference.engine.libraries import Function
from redquake_reference.engine.lua import Services, sandbox
from redquake_reference.engine.lua.sandbox import MAX_MEMORY_BYTES
from redquake_reference.engine.quirks.scripts import ScriptQuirk
from redquake_reference.engine.table import Command, Flag, find_command
from redquake_reference.engine.versions import FORK
from redquake_reference.wire import Error, Loose, Map, Reply, Unordered, encode_reply, format_double
from redquake_reference.wire.encoding import DoubleFormat, encode_in_pieces, format_shortest

if TYPE_CHECKING:
    from redquake_reference.engine.engine import Engine

_NO_WRITES, _ALLOW_OOM = b"no-writes", b"allow-oom"
_NO_CLUSTER, _ALLOW_CROSS_SLOT = b"no-cluster", b"allow-cross-slot-keys"
FLAGS = (_NO_WRITES, _ALLOW_OOM, b"allow-stale", _NO_CLUSTER, _ALLOW_CROSS_SLOT)
_LOG_LEVELS = (logging.DEBUG, logging.DEBUG, logging.INFO, logging.INFO)

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Script:
    sha: bytes
    body: bytes  # as it was given
    source: bytes  # without its shebang
    flags: frozenset[bytes] | None  # None without a shebang


@lru_cache(maxsize=256)
def load_script(body: bytes) -> Script:
    source, flags = body, None
    if body.startswith(b"#!"):
        shebang, newline, rest = body.partition(b"\n")
        if not newline:
            raise Error("ERR Invalid script shebang")
        source, flags = newline + rest, _parse_shebang(*shebang.split())
    sandbox().compile(source)
    return Script(sha1(body).hexdigest().encode(), body, source, flags)


def declares_writes(engine: "Engine", command: Command, arguments: Sequence[bytes]) -> bool:
    """Whether the command runs a function, or a script with a shebang, that lacks `no-writes`."""
    runs: Function | Script | None = None
    if command.name.startswith("FCALL"):
        runs = engine.libraries.function(arguments[1])
    elif command.name.startswith("EVALSHA"):
        runs = engine.scripts.get(arguments[1].lower())
    elif command.name.startswith("EVAL"):
        with suppress(Error):
            runs = load_script(arguments[1])
    return runs is not None and runs.flags is not None and _NO_WRITES not in runs.flags


def _parse_shebang(language: bytes, *options: bytes) -> frozenset[bytes]:
    if language.lower() != b"#!lua":
        raise Error(f"ERR Unexpected engine in script shebang: {errors.text(language)}")
    flags = []
    for option in options:
        if not option.startswith(b"flags="):
            raise Error(f"ERR Unknown lua shebang option: {errors.text(option)}")
        names = option.removeprefix(b"flags=")
        for flag in names.split(b",") if names else ():
            if flag not in FLAGS:
                raise Error(f"ERR Unexpected flag in script shebang: {errors.text(flag)}")
            flags.append(flag)
    return frozenset(flags)


def version_services(ctx: Context) -> Services:
    """What Lua may ask for even while a library loads."""
    return {
        # What was once loaded must load again, whichever version reads the data.
        b"has": lambda quirk: ctx.engine.is_replaying or ctx.has(ScriptQuirk[quirk.decode()]),
        b"log": lambda level, text: _log.log(_LOG_LEVELS[level], "script: %r", text),
        b"version_field": lambda name: _version_field(ctx, name),
    }


def _version_field(ctx: Context, name: bytes) -> bytes | int | None:
    server, version = ctx.engine.profile.release
    versions = {b"REDIS": FORK if server == "valkey" else version}
    fields: dict[bytes, bytes | int] = {}
    if server == "valkey" or ctx.engine.is_replaying:  # a library may have been loaded by Valkey
        versions[b"VALKEY"], fields[b"SERVER_NAME"] = version, server.encode()
    for whose, parts in versions.items():
        major, minor, patch, *_ = *parts, 0, 0
        fields[whose + b"_VERSION"] = b"%d.%d.%d" % (major, minor, patch)
        fields[whose + b"_VERSION_NUM"] = major << 16 | minor << 8 | patch
    if name in fields:
        ctx.chooser.unspecified(effect=False)
    return fields.get(name)


class ScriptRun:
    def __init__(self, ctx: Context, flags: frozenset[bytes] | None, *, read_only: bool) -> None:
        """`flags` are those of a function or a shebang. A script may have neither."""
        self._ctx = ctx
        self._read_only = read_only or _NO_WRITES in (flags or ())
        # A script has its own SELECT and its own protocol.
        self._client = Client(ctx.client.id, ctx.db, ctx.client.deliver, caller=ctx.client)
        # Once a script has written, it is better finished than stopped for lack of memory.
        self._may_grow = flags is not None or not ctx.engine.out_of_memory
        self._is_predictable = True
        self._keeps_to_one_slot = flags is not None and _ALLOW_CROSS_SLOT not in flags
        if ctx.engine.config.cluster_enabled and _NO_CLUSTER in (flags or ()):
            raise Error("ERR Can not run script on cluster, 'no-cluster' flag is set.")
        if flags is None or _NO_WRITES in flags:
            return
        if read_only:
            raise Error("ERR Can not execute a script with write flag using *_ro command.")
        if refusal := ctx.engine.write_refusal():
            raise refusal
        if ctx.engine.out_of_memory and _ALLOW_OOM not in flags:
            raise Error(errors.OUT_OF_MEMORY)

    def evaluate(self, script: Script, keys: Sequence[bytes], arguments: Sequence[bytes]) -> Reply:
        lua, services = sandbox(), self._services()
        compiled = lua.compile(script.source)
        return lua.run(compiled, script.sha, keys, arguments, services, is_function=False)

    def call_function(
        self, function: Function, keys: Sequence[bytes], arguments: Sequence[bytes]
    ) -> Reply:
        services = self._services()
        callback = function.library.registrations(services)[function.position].callback
        return sandbox().run(callback, function.name, keys, arguments, services, is_function=True)

    def _services(self) -> Services:
        return {
            **version_services(self._ctx),
            b"call": self._call,
            b"is_permitted": self._is_permitted,
            b"negative_zero": lambda: self._number(-0.0),
            b"seed": self._seed,
            b"unspecified": self._unspecified,
        }

    def _is_permitted(self, *words: bytes | float) -> bool | bytes:
        """Or the text of an error."""
        arguments = self._words(words)
        command = find_command(arguments, self._ctx.engine.commands)
        if command is None:
            return b"Invalid command passed to redis.acl_check_cmd()"
        if not command.takes(len(arguments)):
            if self._ctx.has(ScriptQuirk.ACL_CHECK_COUNTS_ARGUMENTS):
                return b"Wrong number of args for redis.acl_check_cmd()"
            self._unspecified()
        return not self._ctx.engine.acl.denial(self._ctx.client.user, command, arguments)

    def _call(self, protocol: int, *words: bytes | float) -> bytes:
        arguments = self._words(words)
        try:
            command = self._admit(arguments)
        except Error as error:
            return encode_reply(error)
        if Flag.WRITE in command.flags:
            self._may_grow = True
            if not self._is_predictable:
                self._ctx.chooser.unspecified(effect=True)
        self._client.protocol = protocol
        reply = self._ctx.engine.run_nested(self._client, command, arguments)
        if _could_differ(reply):
            self._unspecified()
        return _encode_within_limit(reply, protocol, self._ctx.engine.profile.double_format)

    def _admit(self, arguments: Sequence[bytes]) -> Command:
        engine = self._ctx.engine
        command = find_command(arguments, engine.commands)
        if command is None:
            raise Error("ERR Unknown Redis command called from script")
        if not command.takes(len(arguments)):
            raise Error("ERR Wrong number of args calling Redis command from script")
        blocks = Flag.BLOCKS in command.flags or command.name.startswith("WAIT")
        if Flag.NO_SCRIPT in command.flags and not (
            blocks and self._ctx.has(ScriptQuirk.SCRIPTS_CALL_BLOCKING_COMMANDS)
        ):
            raise Error("ERR This Redis command is not allowed from script")
        engine.acl.check_in_script(self._ctx.client, command, arguments)
        if self._read_only and command.may_replicate:
            raise Error("ERR Write commands are not allowed from read-only scripts.")
        if Flag.GROWS in command.flags and not self._may_grow:
            raise Error(errors.OUT_OF_MEMORY)
        one_slot = self._keeps_to_one_slot
        engine.admit_from_script(self._ctx.client, command, arguments, one_slot=one_slot)
        return command

    def _words(self, words: Sequence[bytes | float]) -> list[bytes]:
        return [word if isinstance(word, bytes) else self._number(float(word)) for word in words]

    def _number(self, number: float) -> bytes:
        if math.isnan(number):
            self._unspecified()  # its sign depends on the processor
        elif math.isfinite(number) and self._ctx.has(ScriptQuirk.SCRIPTS_PASS_SHORTEST_NUMBERS):
            return format_shortest(number or 0.0)
        return format_double(number)

    def _seed(self) -> int:
        self._unspecified()
        return self._ctx.chooser.random.getrandbits(31)

    def _unspecified(self) -> None:
        self._is_predictable = False
        self._ctx.chooser.unspecified(effect=False)


def _could_differ(reply: Reply) -> bool:
    """Whether another server could have given the script a different Lua value."""
    if isinstance(reply, float):
        # Whether a zero keeps its minus sign depends on how the server encodes the key.
        return not (reply.is_integer() and 0 < abs(reply) < 2**53)
    if not isinstance(reply, list):
        return isinstance(reply, Loose)
    entries = len(reply) // 2 if isinstance(reply, Map) else len(reply)
    is_order_free = isinstance(reply, Unordered | Map) and entries > 1
    return is_order_free or any(map(_could_differ, reply))


def _encode_within_limit(reply: Reply, protocol: int, doubles: DoubleFormat) -> bytes:
    encoded = bytearray()
    for piece in encode_in_pieces(reply, protocol, doubles):
        encoded += piece
        if len(encoded) > MAX_MEMORY_BYTES:
            return encode_reply(Error("ERR the reply is too large for a script"))
    return bytes(encoded)
