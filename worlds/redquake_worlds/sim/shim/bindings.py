"""Finds where modules keep an original, be it `time.sleep` or a name imported from `time`."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

from redquake_worlds.sim.shim.places import Place, Swaps, places_in
from redquake_worlds.sim.shim.reach import reachable_from
from redquake_worlds.sim.shim.tracebacks import is_installed

# The import system's locks are real, and our own code is either simulated already or never.
_LEFT_ALONE = ("_thread.", "_frozen_importlib", "importlib.", "redquake_", "greenlet.")


@dataclass
class _Survey:
    namespace: dict[str, Any]  # held, so that its `id` stays its own
    size: int
    places: list[Place]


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
        self._found: list[Place] = []
        self._roots: tuple[object, ...] = ()
        self._reached: list[Place] = []

    def replace(self) -> None:
        self._swap(self._stand_ins)

    def replace_within(self, *roots: object) -> None:
        """Also in all that these can reach. What was found is kept for the next story."""
        if list(map(id, roots)) != list(map(id, self._roots)):
            _swap_in(self._reached, self._originals)
            holders = reachable_from(roots, is_end=self._is_known)
            self._reached = [p for each in holders for p in places_in(each, self._is_sought)]
            self._roots = roots
        _swap_in(self._reached, self._stand_ins)

    def restore(self) -> None:
        """Also in modules that were imported meanwhile, and so took a stand-in."""
        self._swap(self._originals)
        _swap_in(self._reached, self._originals)

    def _swap(self, swaps: Swaps) -> None:
        grown = any(len(each.namespace) != each.size for each in self._growing)
        if grown or len(sys.modules) != self._modules_seen:
            self._survey()
        _swap_in(self._found, swaps)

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
                places = list(self._in_module(namespace))
                self._surveys[id(namespace)] = _Survey(namespace, len(namespace), places)
        surveys = self._surveys.values()
        self._found = [place for each in surveys for place in each.places]
        # A library is complete once imported. A script, or a session at a prompt, goes on.
        self._growing = [e for e in surveys if not is_installed(e.namespace.get("__file__") or "")]

    def _in_module(self, namespace: dict[str, Any]) -> Iterator[Place]:
        module = namespace.get("__name__")
        if str(module).partition(".")[0] in sys.stdlib_module_names and is_installed(
            namespace.get("__file__") or "<built in>"
        ):
            yield from places_in(namespace, self._is_known)
            return
        yield from places_in(namespace, self._is_sought)
        for value in list(namespace.values()):
            if not self._is_known(value) and _module_of(value) == module:
                yield from places_in(value, self._is_sought)

    def _is_known(self, value: object) -> bool:
        return id(value) in self._stand_ins or id(value) in self._originals

    def _is_sought(self, value: object) -> bool:
        if type(value) in self._for_instances and not self._is_known(value):
            self._add(value, self._for_instances[type(value)](value))
        return self._is_known(value)


def _swap_in(places: Iterable[Place], swaps: Swaps) -> None:
    for place in places:
        place.swap(swaps)


def _module_of(value: Any) -> object:
    """Of a class or a function. Any other object might run code if it were asked."""
    if issubclass(type(value), type):
        return vars(value).get("__module__")
    return value.__module__ if type(value) is FunctionType else None
