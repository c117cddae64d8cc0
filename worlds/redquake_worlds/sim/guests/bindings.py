"""Finds where modules keep an original, be it `time.sleep` or a name imported from `time`."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import CellType, FunctionType, ModuleType
from typing import Any

from redquake_worlds.sim.guests.tracebacks import is_installed

# The import system's locks are real, and our own code is either simulated already or never.
_LEFT_ALONE = ("_thread.", "_frozen_importlib", "importlib.", "redquake_", "greenlet.")

_Swaps = Mapping[int, object]  # by the `id` of what each replaces


@dataclass(frozen=True, slots=True)
class _Entry:
    namespace: dict[str, Any]
    name: str

    def swap(self, swaps: _Swaps) -> None:
        if (key := id(self.namespace.get(self.name))) in swaps:
            self.namespace[self.name] = swaps[key]


@dataclass(frozen=True, slots=True)
class _ClassAttribute:
    owner: type
    name: str

    def swap(self, swaps: _Swaps) -> None:
        if (key := id(_unwrapped(vars(self.owner).get(self.name)))) in swaps:
            other: Any = swaps[key]
            is_function = isinstance(other, FunctionType)  # which would be given `self`
            setattr(self.owner, self.name, staticmethod(other) if is_function else other)


@dataclass(frozen=True, slots=True)
class _Defaults:
    """As in `def wait(clock=time.monotonic)`."""

    function: FunctionType

    def swap(self, swaps: _Swaps) -> None:
        defaults = self.function.__defaults__ or ()
        self.function.__defaults__ = tuple(swaps.get(id(each), each) for each in defaults)


@dataclass(frozen=True, slots=True)
class _Cell:
    """As in a dataclass's `field(default_factory=time.time)`."""

    cell: CellType

    def swap(self, swaps: _Swaps) -> None:
        if (key := id(self.cell.cell_contents)) in swaps:
            self.cell.cell_contents = swaps[key]


_Binding = _Entry | _ClassAttribute | _Defaults | _Cell


@dataclass
class _Survey:
    namespace: dict[str, Any]  # held, so that its `id` stays its own
    size: int
    bindings: list[_Binding]


class Bindings:
    """A module is looked through again only once it has gained or lost a name."""

    def __init__(
        self,
        pairs: Iterable[tuple[object, object]],
        for_instances: Mapping[type, Callable[[Any], object]],
    ) -> None:
        """Each pair is an original and its stand-in. Outside Python's own library, an instance
        of a class in `for_instances` gets one too.
        """
        self._stand_ins: dict[int, object] = {}
        self._originals: dict[int, object] = {}
        for pair in pairs:
            self._add(*pair)
        self._for_instances = for_instances
        self._surveys: dict[int, _Survey] = {}
        self._modules_seen = 0
        self._growing: list[_Survey] = []
        self._found: list[_Binding] = []

    def replace(self) -> None:
        self._swap(self._stand_ins)

    def restore(self) -> None:
        """Also in modules that were imported meanwhile, and so took a stand-in."""
        self._swap(self._originals)

    def _swap(self, swaps: _Swaps) -> None:
        grown = any(len(each.namespace) != each.size for each in self._growing)
        if grown or len(sys.modules) != self._modules_seen:
            self._survey()
        for binding in self._found:
            binding.swap(swaps)

    def _add(self, original: object, stand_in: object) -> None:
        self._stand_ins[id(original)], self._originals[id(stand_in)] = stand_in, original

    def _survey(self) -> None:
        modules = list(sys.modules.items())
        self._modules_seen = len(modules)
        for name, module in modules:
            if f"{name}.".startswith(_LEFT_ALONE) or not issubclass(type(module), ModuleType):
                continue
            namespace = object.__getattribute__(module, "__dict__")  # a lazy module stays so
            known = self._surveys.get(id(namespace))
            if known is None or known.size != len(namespace):
                bindings = list(self._in_module(namespace))
                self._surveys[id(namespace)] = _Survey(namespace, len(namespace), bindings)
        surveys = self._surveys.values()
        self._found = [binding for each in surveys for binding in each.bindings]
        # A library is complete once imported. A script, or a session at a prompt, goes on.
        self._growing = [e for e in surveys if not is_installed(e.namespace.get("__file__") or "")]

    def _in_module(self, namespace: dict[str, Any]) -> Iterator[_Binding]:
        module, entries = namespace.get("__name__"), list(namespace.items())
        if str(module).partition(".")[0] in sys.stdlib_module_names and is_installed(
            namespace.get("__file__") or "<built in>"
        ):
            yield from (_Entry(namespace, name) for name, each in entries if self._is_known(each))
            return
        for name, value in entries:
            if self._is_sought(value):
                yield _Entry(namespace, name)
            elif issubclass(type(value), type) and vars(value).get("__module__") == module:
                yield from self._in_class(value)
            elif type(value) is FunctionType and value.__module__ == module:
                yield from self._in_function(value)

    def _in_class(self, owner: type) -> Iterator[_Binding]:
        for name, attribute in list(vars(owner).items()):
            if self._is_sought(member := _unwrapped(attribute)):
                yield _ClassAttribute(owner, name)
            elif type(member) is FunctionType:
                yield from self._in_function(member)

    def _in_function(self, function: FunctionType) -> Iterator[_Binding]:
        if any(map(self._is_known, function.__defaults__ or ())):
            yield _Defaults(function)
        defaults = function.__kwdefaults__ or {}
        yield from (_Entry(defaults, name) for name in defaults if self._is_known(defaults[name]))
        for cell in function.__closure__ or ():
            if cell != CellType() and self._is_known(cell.cell_contents):
                yield _Cell(cell)

    def _is_known(self, value: object) -> bool:
        return id(value) in self._stand_ins or id(value) in self._originals

    def _is_sought(self, value: object) -> bool:
        if type(value) in self._for_instances and not self._is_known(value):
            self._add(value, self._for_instances[type(value)](value))
        return self._is_known(value)


def _unwrapped(attribute: object) -> object:
    is_wrapped = type(attribute) in (staticmethod, classmethod)
    return attribute.__func__ if is_wrapped else attribute  # type: ignore[attr-defined]
