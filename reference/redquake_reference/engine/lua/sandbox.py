"""The border between Python and Lua. Scripts get only strings and numbers across it.

Nothing shared that a script can reach is writable, so one runtime serves every engine of a thread.
"""

import struct
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from hashlib import sha1
from importlib.resources import files
from typing import Any, NamedTuple, NoReturn

from lupa.lua51 import LuaMemoryError, LuaRuntime

from redquake_reference.wire import INCOMPLETE, Error, Reply, ReplyParser

MAX_MEMORY_BYTES = 128 * 1024 * 1024
_COLLECT_ABOVE_BYTES = 8 * 1024 * 1024
_CACHED_SCRIPTS = 512

# What the Lua side may ask for, by name.
Services = Mapping[bytes, Callable[..., bytes | float | None]]

_PURE_SERVICES: Services = {
    b"sha1hex": lambda text: sha1(text).hexdigest().encode(),
    b"pack_float": lambda layout, number: struct.pack(layout, float(number)),
    b"unpack_float": lambda layout, data: struct.unpack(layout, data)[0],
}


class Registration(NamedTuple):
    """What a library said of one of its functions."""

    name: bytes
    description: bytes | None
    flags: frozenset[bytes]
    callback: object


class Sandbox:
    def __init__(self) -> None:
        self._lua: Any = LuaRuntime(
            encoding=None,
            register_eval=False,
            register_builtins=False,
            attribute_filter=_refuse_attribute,
            max_memory=0,
        )
        self._services: Services = {}
        self._failure: BaseException | None = None
        self._ceiling_bytes = 0
        self._mailbox = self._lua.table()
        real = self._lua.globals()
        for file in files(__package__).iterdir():
            if file.name.endswith(".lua"):
                name = file.name.removesuffix(".lua").encode()
                real.package.preload[name] = real.loadstring(file.read_bytes(), b"=library")
        real.require(b"host").connect(self._serve, self._mailbox)
        self._run = real.require(b"run")
        self._load = real.require(b"environment").load
        self._register = real.require(b"register")
        self._load_library = real.require(b"environment").load_library
        self.compile = lru_cache(_CACHED_SCRIPTS)(self._compile)

    def _compile(self, source: bytes) -> object:
        function, problem = self._load(source, b"@user_script")
        if function is None:
            raise Error(f"ERR Error compiling script (new function): {problem.decode('latin-1')}")
        return function

    def register(self, source: bytes, services: Services) -> list[Registration]:
        """Run a library's code."""
        chunk, problem = self._load_library(source)
        if chunk is None:
            raise Error(f"ERR Error compiling function: {problem.decode('latin-1')}")
        found = self._within_limits(services, b"ERR not enough memory", self._register, chunk)
        if isinstance(found, bytes):
            raise Error(f"ERR Error registering functions: {found.decode('latin-1')}")
        return [
            Registration(
                each[b"function_name"],
                each[b"description"],
                frozenset(each[b"flags"].split()),
                each[b"callback"],
            )
            for each in found.values()
        ]

    def run(
        self,
        compiled: object,
        name: bytes,
        keys: Sequence[bytes],
        arguments: Sequence[bytes],
        services: Services,
        *,
        is_function: bool,
    ) -> Reply:
        lua, parser = self._lua, ReplyParser()
        inputs = compiled, name, lua.table_from(keys), lua.table_from(arguments), is_function
        no_memory = b"-ERR not enough memory\r\n"
        parser.feed(self._within_limits(services, no_memory, self._run, *inputs))
        reply = parser.next()
        assert reply is not INCOMPLETE
        return reply

    def _within_limits(
        self, services: Services, no_memory: bytes, run: Any, *inputs: object
    ) -> Any:
        lua = self._lua
        self._services, self._failure = services, None
        used_bytes = lua.get_memory_used(total=True)
        self._ceiling_bytes = used_bytes + MAX_MEMORY_BYTES
        lua.set_max_memory(self._ceiling_bytes, total=True)
        try:
            result = run(*inputs)
        except LuaMemoryError:  # even for wording the script's own error
            result = no_memory
        finally:
            lua.set_max_memory(0)
            self._services = {}
            # Lua 5.1 does not collect when memory runs out, so leave no heap of garbage behind.
            if lua.get_memory_used(total=True) > used_bytes + _COLLECT_ABOVE_BYTES:
                lua.gccollect()
        if self._failure is not None:
            raise self._failure
        return result

    def _serve(self, name: bytes, *arguments: bytes | float) -> bool:
        # Running out of Lua's memory would jump over Python's frames. So the limit is lifted
        # here, and the answer goes by the mailbox, since a returned one is stored too late.
        self._lua.set_max_memory(0)
        try:
            self._mailbox[1] = (self._services.get(name) or _PURE_SERVICES[name])(*arguments)
        except BaseException as failure:
            self._failure = failure
        self._lua.set_max_memory(self._ceiling_bytes, total=True)
        return self._failure is None


def _refuse_attribute(*_: object) -> NoReturn:
    raise AttributeError("scripts cannot reach Python")


_per_thread = threading.local()


def sandbox() -> Sandbox:
    if not hasattr(_per_thread, "sandbox"):
        _per_thread.sandbox = Sandbox()
    own: Sandbox = _per_thread.sandbox
    return own
