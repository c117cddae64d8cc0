"""Importing, in the template and its clients: libraries once, and the user's own modules anew.

A library's module is shared only if it draws nothing as it is imported. One that takes a random
name, say, or starts a thread, must do so in each process.
"""

import functools
import importlib
import importlib.util
import os
import random
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

from redquake_worlds.sim.runtime.stacks import is_installed
from redquake_worlds.sim.runtime.stand_ins import replace

SCRIPT = "__redquake_main__"  # the name under which a client runs the user's script

_OUR_PARTS = ("chaos", "checkers", "conformance", "core", "reference", "reports", "worlds")
_OURS = {"redquake", *(f"redquake_{part}" for part in _OUR_PARTS)}
_BOOTSTRAP: Any = sys.modules["_frozen_importlib"]
_load: Callable[[ModuleSpec], ModuleType] = _BOOTSTRAP._load_unlocked
_get_code = SourceFileLoader.get_code

_compiled: dict[tuple[str, int], CodeType] = {}  # by path, and the time of its last change


class EndOfDefinitions(BaseException):
    """A file that a client is running has come to `verify`, which is not for a client to do."""


class _Imports:
    def __init__(self) -> None:
        self.around_library: Callable[[str], AbstractContextManager[None]] = lambda _: nullcontext()
        self.on_library: Callable[[str, bool], None] = lambda module, is_shareable: None
        self.own_files: Mapping[str, str | None] = {}  # by module; None for a bare package
        self.packages: Mapping[str, str] = {}  # of those whose names do not say
        self.is_client = False
        self.draws = 0

    def load(self, spec: ModuleSpec) -> ModuleType:
        if not is_library(spec.name, _file_of(spec)):
            self.draws += 1  # so a library that imports it is not shared either
            if not self.is_client:
                raise ImportError(f"{spec.name} is not a library")
            return _load(spec)
        draws_before = self.draws
        self.on_library(spec.name, True)
        try:
            with self.around_library(spec.name):
                before = self._all_drawn()
                module = _load(spec)
                if self._all_drawn() != before and not is_ours_or_standard(spec.name):
                    self.on_library(spec.name, False)
                return module
        finally:
            self.draws = draws_before

    def find_spec(self, name: str, path: Any = None, target: object = None) -> ModuleSpec | None:
        """Under the names that redquake's process has for them, which may be pytest's own."""
        if name not in self.own_files:
            return None
        if (file := self.own_files[name]) is None:
            return None if PathFinder.find_spec(name, path) else _bare_package(name)
        return importlib.util.spec_from_file_location(name, file, loader=_OwnLoader(name, file))

    def _all_drawn(self) -> object:
        return self.draws, random.getstate(), sys.modules["threading"].active_count()

    def counted(self, function: Callable[..., object]) -> Callable[..., object]:
        def draw(*args: object) -> object:
            self.draws += 1
            return function(*args)

        return draw


class _OwnLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        module.__package__ = IMPORTS.packages.get(module.__name__) or module.__package__
        with suppress(EndOfDefinitions):
            super().exec_module(module)


IMPORTS = _Imports()


def _file_of(spec: ModuleSpec) -> str:
    return spec.origin or next(iter(spec.submodule_search_locations or ()), "")


def _bare_package(name: str) -> ModuleSpec:
    return ModuleSpec(name, None, is_package=True)


def is_our_module(module: str) -> bool:
    return module.partition(".")[0] in _OURS


def is_ours_or_standard(module: str) -> bool:
    return is_our_module(module) or module.partition(".")[0] in sys.stdlib_module_names


def is_library(module: str, file: str) -> bool:
    return file in ("built-in", "frozen") or is_installed(file) or is_our_module(module)


def _cached_code(loader: SourceFileLoader, name: str) -> CodeType | None:
    with suppress(KeyError, OSError):
        return _compiled[loader.path, os.stat(loader.path).st_mtime_ns]  # noqa: PTH116
    return _get_code(loader, name)


def install(is_simulated: bool) -> None:
    importlib.import_module("threading")
    replace(os, **{name: IMPORTS.counted(getattr(os, name)) for name in ("urandom", "getpid")})
    vars(random).update(_urandom=os.urandom)
    if is_simulated:
        IMPORTS.around_library = sys.modules["redquake_worlds.sim.runtime.entropy"].library_import
    SourceFileLoader.get_code = _cached_code  # type: ignore[method-assign,assignment]


def watch() -> None:
    # redis-py looks its own version up for each connection, which is a third of a client's cost.
    metadata = importlib.import_module("importlib.metadata")
    vars(metadata).update(version=functools.cache(metadata.version))
    _BOOTSTRAP._load_unlocked = IMPORTS.load
    sys.meta_path.insert(0, IMPORTS)


def preload(
    modules: list[str], unshareable: Collection[str], files: Iterable[str]
) -> frozenset[str]:
    """A package that is not shareable may come in all the same, since another imports it."""
    for module in sorted(modules, key=lambda name: name.partition(".")[0] in unshareable):
        package = module.partition(".")[0]
        if package not in unshareable or package in sys.modules:
            with suppress(BaseException):  # then clients go on importing it for themselves
                importlib.import_module(module)
    for name in sorted(sys.modules):  # a package that failed would not find these bound to it
        parent = name.rpartition(".")[0]
        if parent in modules and parent not in sys.modules and not is_ours_or_standard(name):
            del sys.modules[name]
    for file in files:
        with suppress(Exception):
            loader = SourceFileLoader("", file)
            code = loader.source_to_code(loader.get_data(file), file)
            _compiled[file, os.stat(file).st_mtime_ns] = code  # noqa: PTH116
    packages = frozenset(
        name
        for name, module in sys.modules.items()
        if "." not in name and not is_ours_or_standard(name)
        if (spec := getattr(module, "__spec__", None)) and is_installed(_file_of(spec))
    )
    for package in packages:
        with suppress(ImportError):
            sys.modules["importlib.metadata"].version(package)
    return packages
