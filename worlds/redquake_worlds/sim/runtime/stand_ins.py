"""How a built-in function is replaced."""

import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

_TWINS = {"os": "posix", "io": "builtins"}  # each has the other's functions under the same names


class _Builtin(staticmethod):  # type: ignore[type-arg]
    """Like a built-in, it is not bound as a class's attribute, and is pickled by name."""

    def __reduce__(self) -> str:
        return self.__name__


def replace(module: ModuleType, **functions: Callable[..., Any]) -> None:
    """Those that this system or version lacks stay absent."""
    twin = sys.modules[_TWINS.get(module.__name__, module.__name__)]
    for name, function in functions.items():
        stand_in = _Builtin(function)
        vars(stand_in).update(__name__=name, __qualname__=name, __module__=module.__name__)
        for each in (module, twin):
            if hasattr(each, name):
                setattr(each, name, stand_in)


def os_error(number: int) -> OSError:
    return OSError(number, os.strerror(number))
