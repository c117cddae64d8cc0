"""A stand-in acts for a simulated client, and passes any other caller on to the original."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from redquake_worlds.sim.shim.process import running_process

# It takes the running `Process`, and then the original's own arguments.
Simulated = Callable[..., Any]


@dataclass(frozen=True)
class Override:
    """A class's attribute. The class itself stays, so that `isinstance` and pickle still work."""

    owner: type
    name: str
    stand_in: object


def for_function(original: Callable[..., Any], simulated: Simulated) -> Callable[..., Any]:
    @functools.wraps(original)
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        if process := running_process():
            return simulated(process, *args, **kwargs)
        return original(*args, **kwargs)

    return stand_in


def for_method(owner: type, name: str, simulated: Simulated) -> Override:
    return Override(owner, name, for_function(getattr(owner, name), simulated))


def for_class(original: type, simulated: Simulated) -> type:
    """For a class that is written in C, and so takes no `Override` of `__new__`."""
    create = for_function(original, simulated)

    class Substituting(type):
        def __new__(cls, name: str, bases: tuple[type, ...], names: dict[str, Any]) -> Any:
            """Whoever subclasses the stand-in subclasses the original."""
            return type(name, tuple(original if b is stand_in else b for b in bases), names)

        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            return create(*args, **kwargs)

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, original)

        def __getitem__(cls, parameters: object) -> type:
            return cls

    stand_in: type = type.__new__(Substituting, original.__name__, (), {})
    return stand_in


def for_any(original: Callable[..., Any], simulated: Simulated) -> object:
    """Some are functions in one version of Python, and classes in the next."""
    if isinstance(original, type):
        return for_class(original, simulated)
    return for_function(original, simulated)
