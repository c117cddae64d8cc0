"""What a user's function can reach that no module names, such as the contents of a closure."""

import sys
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from types import FunctionType, MethodType, ModuleType
from typing import Any

from redquake_worlds.sim.shim.places import IsSought, held_by, unwrapped
from redquake_worlds.sim.shim.tracebacks import is_installed, is_ours

_MAX_OBJECTS = 20_000
_MAX_ITEMS = 1000  # of one collection, or a long list would leave no room for the rest


def reachable_from(roots: Iterable[object], is_end: IsSought) -> Iterator[object]:
    """The nearest come first. It does not look into a library's objects, classes or modules."""
    found = list(roots)
    seen = set(map(id, found))
    for value in found:
        if is_end(value) or (parts := _parts_of(value)) is None:
            continue
        yield value
        for part in parts:
            if id(part) not in seen and len(found) < _MAX_OBJECTS:
                seen.add(id(part))
                found.append(part)


def _parts_of(value: Any) -> Iterable[object] | None:
    kind = type(value)
    if kind in (dict, list, tuple):
        return list(islice(value.values() if kind is dict else value, _MAX_ITEMS))
    if kind is partial:
        return value.func, value.args, value.keywords
    if kind is MethodType:
        return value.__func__, value.__self__
    if kind is FunctionType:
        if is_ours(value.__code__.co_filename):
            return None
        module = value.__globals__ if _is_users(value.__globals__) else None
        captured = map(held_by, value.__closure__ or ())
        return *captured, value.__defaults__, value.__kwdefaults__, module
    if kind is ModuleType:
        return [vars(value)] if _is_users(vars(value)) else None
    if issubclass(kind, type):
        members = map(unwrapped, vars(value).values())
        return (*members, value.__bases__) if _is_users_class(value) else None
    if _is_users_class(kind):
        return kind, object.__getattribute__(value, "__dict__") if kind.__dictoffset__ else None
    return None


def _is_users_class(kind: type) -> bool:
    module = sys.modules.get(vars(kind).get("__module__", "builtins"))
    return module is None or _is_users(object.__getattribute__(module, "__dict__"))


def _is_users(namespace: dict[str, Any]) -> bool:
    if not (file := namespace.get("__file__")):
        return namespace.get("__name__") == "__main__"  # at a prompt
    return not (is_installed(file) or is_ours(file))
