"""Libraries of functions: reading one from its code, and the set that a server holds."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from redquake_reference.engine.errors import text
from redquake_reference.engine.lua import Services, sandbox
from redquake_reference.engine.lua.sandbox import Registration, Sandbox
from redquake_reference.wire import Error, ProtocolError
from redquake_reference.wire.inline import split_words

ENGINE = b"LUA"

_NAME = re.compile(rb"\w+")


@dataclass(eq=False, slots=True)
class Library:
    name: bytes
    code: bytes
    # Callbacks share the library's local variables, and belong to one thread's Lua.
    _registrations: dict[Sandbox, list[Registration]] = field(default_factory=dict)
    functions: list["Function"] = field(default_factory=list)

    @classmethod
    def named_in(cls, code: bytes) -> "Library":
        """It has no functions until `register` is called."""
        language, name = _read_shebang(code)
        if not _NAME.fullmatch(name):
            raise Error(
                "ERR Library names can only contain letters, numbers, or underscores(_) and must "
                "be at least one character long"
            )
        if language.upper() != ENGINE:
            raise Error(f"ERR Engine '{text(language)}' not found")
        return cls(name, code)

    def register(self, services: Services) -> "Library":
        self.functions = [
            Function(self, at, each.name, each.description, each.flags)
            for at, each in enumerate(self.registrations(services))
        ]
        if not self.functions:
            raise Error("ERR No functions registered")
        return self

    def registrations(self, services: Services) -> list[Registration]:
        lua = sandbox()
        if lua not in self._registrations:
            self._registrations[lua] = lua.register(self.code[self.code.index(b"\n") :], services)
        return self._registrations[lua]


@dataclass(frozen=True, slots=True)
class Function:
    library: Library
    position: int  # among the library's
    name: bytes
    description: bytes | None
    flags: frozenset[bytes]


def _read_shebang(code: bytes) -> tuple[bytes, bytes]:
    """The language, and the library's name."""
    if not code.startswith(b"#!"):
        raise Error("ERR Missing library metadata")
    shebang, newline, _ = code.partition(b"\0")[0].partition(b"\n")
    try:
        language, *options = split_words(shebang)
    except ProtocolError:
        newline = b""
    if not newline:
        raise Error("ERR Invalid library metadata")
    name = None
    for option in options:
        if not option.lower().startswith(b"name="):
            raise Error(f"ERR Invalid metadata value given: {text(option)}")
        if name is not None:
            raise Error("ERR Invalid metadata value, name argument was given multiple times")
        name = option.partition(b"=")[2]
    if name is None:
        raise Error("ERR Library name was not given")
    return language.removeprefix(b"#!"), name


class Libraries:
    """Case matters in a library's name, and not in a function's."""

    def __init__(self) -> None:
        self._by_name: dict[bytes, Library] = {}
        self._functions: dict[bytes, Function] = {}

    def __iter__(self) -> Iterator[Library]:
        return iter(self._by_name.values())

    def __len__(self) -> int:
        return len(self._by_name)

    def __contains__(self, name: bytes) -> bool:
        return name in self._by_name

    @property
    def function_count(self) -> int:
        return len(self._functions)

    def function(self, name: bytes) -> Function | None:
        return self._functions.get(name.lower())

    def add(self, libraries: Iterable[Library]) -> None:
        """All or none. Each takes the place of any that has its name."""
        added = {library.name: library for library in libraries}
        functions = [function for library in added.values() for function in library.functions]
        for function in functions:
            rival = self.function(function.name)
            if rival is not None and rival.library.name not in added:
                raise Error(f"ERR Function {text(function.name)} already exists")
        for name in added:
            self.remove(name)
        self._by_name |= added
        self._functions |= {function.name.lower(): function for function in functions}

    def remove(self, name: bytes) -> bool:
        library = self._by_name.pop(name, None)
        for function in library.functions if library else ():
            self._functions.pop(function.name.lower(), None)
        return library is not None
