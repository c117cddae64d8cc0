"""Finds where modules keep an original, be it `time.sleep` or a name imported from `time`."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from types import CellType, FunctionType
from typing import Any

from redquake_worlds.sim.guests.tracebacks import is_installed

# The import system's locks are real, and our own code is either simulated already or never.
_LEFT_ALONE = ("_thread.", "_frozen_importlib", "importlib.", "redquake_", "greenlet.")
_WRAPPERS = (staticmethod, classmethod)

Swaps = Mapping[int, object]  # by the `id` of what each replaces


@dataclass(frozen=True, slots=True)
class _Global:
    namespace: dict[str, Any]
    name: str

    def swap(self, swaps: Swaps) -> None:
        if other := swaps.get(id(self.namespace.get(self.name))):
            self.namespace[self.name] = other


@dataclass(frozen=True, slots=True)
class _Defaults:
    """As in `def wait(clock=time.monotonic)`."""

    function: FunctionType

    def swap(self, swaps: Swaps) -> None:
        defaults = self.function.__defaults__ or ()
        self.function.__defaults__ = tuple(swaps.get(id(each), each) for each in defaults)


@dataclass(frozen=True, slots=True)
class _Cell:
    """As in a dataclass's `field(default_factory=time.time)`."""

    cell: CellType

    def swap(self, swaps: Swaps) -> None:
        if other := swaps.get(id(self.cell.cell_contents)):
            self.cell.cell_contents = other


_Binding = _Global | _Defaults | _Cell


@dataclass
class _Survey:
    namespace: dict[str, Any]  # held, so that its `id` stays its own
    size: int
    bindings: list[_Binding] = field(default_factory=list)


class Bindings:
    """A module is looked through again only once it has gained or lost a name."""

    def __init__(self, sought: set[int]) -> None:
        self._sought = sought
        self._surveys: dict[int, _Survey] = {}
        self._modules_seen = 0
        self._to_watch: list[_Survey] = []
        self._found: list[_Binding] = []

    def swap(self, swaps: Swaps) -> None:
        grown = any(len(each.namespace) != each.size for each in self._to_watch)
        if grown or len(sys.modules) != self._modules_seen:
            self._survey()
        for binding in self._found:
            binding.swap(swaps)

    def _survey(self) -> None:
        modules = list(sys.modules.items())
        self._modules_seen = len(modules)
        for name, module in modules:
            if f"{name}.".startswith(_LEFT_ALONE) or not isinstance(module, type(sys)):
                continue
            namespace = object.__getattribute__(module, "__dict__")  # a lazy module stays so
            known = self._surveys.get(id(namespace))
            if known is None or known.size != len(namespace):
                bindings = list(self._in_module(namespace))
                self._surveys[id(namespace)] = _Survey(namespace, len(namespace), bindings)
        surveys = self._surveys.values()
        self._found = [binding for each in surveys for binding in each.bindings]
        # A library is complete once imported. A script, or a session at a prompt, goes on.
        self._to_watch = [e for e in surveys if not is_installed(e.namespace.get("__file__") or "")]

    def _in_module(self, namespace: dict[str, Any]) -> Iterator[_Binding]:
        yield from self._in_mapping(namespace)
        module = namespace.get("__name__")
        if str(module).partition(".")[0] in sys.stdlib_module_names:
            return
        for value in list(namespace.values()):
            is_own_class = issubclass(type(value), type) and vars(value).get("__module__") == module
            for member in list(vars(value).values()) if is_own_class else [value]:
                function = member.__func__ if type(member) in _WRAPPERS else member
                if type(function) is FunctionType and function.__module__ == module:
                    yield from self._in_function(function)

    def _in_function(self, function: FunctionType) -> Iterator[_Binding]:
        if not self._sought.isdisjoint(map(id, function.__defaults__ or ())):
            yield _Defaults(function)
        yield from self._in_mapping(function.__kwdefaults__ or {})
        for cell in function.__closure__ or ():
            if cell != CellType() and id(cell.cell_contents) in self._sought:
                yield _Cell(cell)

    def _in_mapping(self, namespace: dict[str, Any]) -> Iterator[_Binding]:
        for name, value in list(namespace.items()):
            if id(value) in self._sought:
                yield _Global(namespace, name)
