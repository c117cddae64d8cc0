"""Sends a user's code to a client, which runs the user's modules for itself.

Whatever a module of theirs holds goes by name, so the client gets its own. A function that was
made elsewhere, as inside a test, goes as its code and a copy of its closure, and finds its globals
in the client's run of its module.
"""

import ast
import importlib
import io
import marshal
import pickle
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import cloudpickle

from redquake_chaos.actors.python.code import CODES, UserCode
from redquake_chaos.actors.python.imports import SCRIPT, is_library
from redquake_core.errors import UsageError

_PLAIN = (type(None), bool, int, float, str, bytes, tuple, frozenset)
_MADE_ANEW = {type(threading.Lock()): "Lock", type(threading.RLock()): "RLock"}
_ATTRIBUTES = ("__defaults__", "__kwdefaults__", "__dict__", "__qualname__", "__doc__")


class Packed(NamedTuple):
    pickle: bytes
    modules: dict[str, str | None]  # the user's own, each with its file
    packages: dict[str, str]  # of those whose names do not say

    @property
    def files(self) -> list[str]:
        return [file for file in self.modules.values() if file]


_packed: WeakKeyDictionary[UserCode, Packed] = WeakKeyDictionary()


def packed(code: UserCode) -> Packed:
    """As it was when its first client started."""
    if code not in _packed:
        own = dict(_own_modules())
        try:
            _Pickler(pickled := io.BytesIO(), own).dump(code)
        except (pickle.PicklingError, TypeError, AttributeError, RecursionError) as error:
            raise UsageError(
                f"each client is a process, and cannot be sent this scenario's code: {error}. "
                "Build that object in the factory, or at the top level of a module"
            ) from None
        files: dict[str, str | None] = {}
        for name, module in own.items():
            parents = (name.rsplit(".", depth)[0] for depth in range(1, name.count(".") + 1))
            files = dict.fromkeys(parents) | files | {name: module.__file__}
        packages = {name: each.__package__ for name, each in own.items() if each.__package__}
        _packed[code] = Packed(pickled.getvalue(), files, packages)
    return _packed[code]


def _own_modules() -> Iterator[tuple[str, ModuleType]]:
    sys.modules[SCRIPT] = sys.modules["__main__"]  # for what clients send back
    for name, module in list(sys.modules.items()):
        file = type(module) is ModuleType and vars(module).get("__file__")
        is_source = isinstance(file, str) and file.endswith(".py")
        if (
            is_source
            and name not in ("__main__", "__mp_main__")
            and not is_library(name, str(file))
        ):
            yield name, module


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, own: dict[str, ModuleType]) -> None:
        super().__init__(file)
        self._modules = {id(vars(module)): name for name, module in own.items()}
        self._guarded = _bound_under_main_guard(own[SCRIPT].__file__) if SCRIPT in own else set()
        # One list for each cell, so that functions which share a variable still do.
        self._holders: dict[int, list[CellType]] = {}
        self._places: dict[int, tuple[str, str, int | None]] = {}
        for name, module in own.items():
            for variable, value in vars(module).items():
                is_guarded = name == SCRIPT and variable in self._guarded
                if not (is_guarded or variable[:2] == "__" or _goes_by_itself(value, module)):
                    self._places.setdefault(id(value), (name, variable, None))
            for position, code in enumerate(vars(module).get(CODES, ())):
                self._places[id(code)] = name, CODES, position

    def persistent_id(self, value: object) -> object:
        return self._places.get(id(value))

    def reducer_override(self, value: Any) -> Any:
        if type(value) in _MADE_ANEW:
            return _new_from_threading, (_MADE_ANEW[type(value)],)
        if type(value) is threading.local:
            return _new_from_threading, ("local",)
        if type(value) is FunctionType and (module := self._modules.get(id(value.__globals__))):
            return self._reduce_function(value, module)
        return super().reducer_override(value)

    def _reduce_function(self, function: FunctionType, module: str) -> Any:
        """What may lead back to the function comes after it, as its state."""
        names = set(_names_in(function.__code__)) & function.__globals__.keys()
        guarded = self._guarded if module == SCRIPT else ()
        # pytest adds the globals that begin with @, as it rewrites a test's assertions.
        sent = (name for name in sorted(names) if name in guarded or name.startswith("@"))
        variables = {name: function.__globals__[name] for name in sent}
        cells = function.__closure__ or ()
        holders = [self._holders.setdefault(id(cell), []) for cell in cells]
        contents = {n: cell.cell_contents for n, cell in enumerate(cells) if cell != CellType()}
        state = {name: getattr(function, name) for name in _ATTRIBUTES}, contents, variables
        arguments = marshal.dumps(function.__code__), module, function.__name__, holders
        return _new_function, arguments, state, None, None, _fill_function


def _goes_by_itself(value: Any, module: ModuleType) -> bool:
    """To fetch it from a module that has only imported it would run that module for nothing."""
    kind = type(value)  # `isinstance` would set off a lazy proxy, such as a Celery task
    if issubclass(kind, type | FunctionType | type(len)) and "<" not in value.__qualname__:
        return bool(value.__module__ != module.__name__)
    return issubclass(kind, (*_PLAIN, ModuleType)) or kind.__module__ in ("typing", "enum")


def _bound_under_main_guard(script: str | None) -> set[str]:
    """A client skips that part of a script, so what it binds must be sent."""
    tree = ast.parse(Path(str(script)).read_bytes())
    guards = [each for each in tree.body if isinstance(each, ast.If)]
    names = set()
    for node in (n for g in guards if "__name__" in ast.unparse(g.test) for n in ast.walk(g)):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.alias):
            names.add((getattr(node, "asname", None) or node.name).partition(".")[0])
    return names


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


# In the client.


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, place: tuple[str, str, int | None]) -> object:
        module, variable, position = place
        value = getattr(importlib.import_module(module), variable)
        return value if position is None else value[position]


def unpacked(code: Packed) -> UserCode:
    loaded: UserCode = _Unpickler(io.BytesIO(code.pickle)).load()
    return loaded


def _new_from_threading(name: str) -> object:
    return getattr(threading, name)()


def _new_function(code: bytes, module: str, name: str, holders: list[list[CellType]]) -> object:
    for holder in holders:
        holder += [CellType()] * (not holder)
    namespace, cells = vars(importlib.import_module(module)), [each[0] for each in holders]
    return FunctionType(marshal.loads(code), namespace, name, closure=tuple(cells))


def _fill_function(function: FunctionType, state: Any) -> None:
    attributes, contents, variables = state
    for name, value in attributes.items():
        setattr(function, name, value)
    for position, value in contents.items():
        (function.__closure__ or ())[position].cell_contents = value
    function.__globals__.update(variables)
