"""Bugs that tests plant by patching, so that the product has no switch for them."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial, partialmethod
from typing import Any
from unittest.mock import patch

_Wrapper = Callable[..., Any]  # gets the right method, then that method's arguments


def _call(owner: object, bug: _Wrapper, right: _Wrapper, *given: Any, **named: Any) -> Any:
    return bug(right, owner, *given, **named)


class Bugs(dict[str, Callable[[], AbstractContextManager[object]]]):
    """`with bugs[name]():` plants one."""

    def in_place_of(self, owner: type, method: str) -> Callable[[_Wrapper], _Wrapper]:
        def register(bug: _Wrapper) -> _Wrapper:
            right = getattr(owner, method)
            name = bug.__name__.replace("_", "-")
            self[name] = partial(patch.object, owner, method, partialmethod(_call, bug, right))
            return bug

        return register
