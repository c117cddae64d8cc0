"""Calls a user's functions, giving each what its parameters ask for."""

import inspect
import traceback
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from redquake_chaos.actors.messages import plain
from redquake_chaos.actors.python.client_env import ClientEnv
from redquake_chaos.actors.python.code import then
from redquake_chaos.actors.python.errors import summary_of
from redquake_chaos.actors.python.link import Records
from redquake_core.errors import UsageError

Function = Callable[..., Any]

_BY_NAME = ("env", "value", "records")


def takes(function: Function, parameter: str) -> bool:
    return parameter in _parameters(function)


def check_signature(name: str, function: Function, may_take: str) -> None:
    if not callable(function):
        raise UsageError(f"{name} must be a function, not {function!r}")
    known = dict.fromkeys(["env", may_take])
    others = [each for each in _parameters(function) if each not in known]
    if len(others) > 1 or set(others) & set(_BY_NAME):
        allowed = " and ".join(f"`{each}`" for each in known)
        raise UsageError(f"{name} may take the client, and by name {allowed}; not `{others[-1]}`")


class Functions:
    """The adapter of a general scenario."""

    def __init__(self, functions: Mapping[str, Function], client: object, env: ClientEnv) -> None:
        self._functions = functions
        self._client = client
        self._env = env

    def perform(self, name: str, value: object) -> Any:
        return then(self._call(name, value=plain(value)), plain)

    def check(self, name: str) -> Any:
        """Why the invariant is broken, or None."""

        async def awaited(result: Any) -> str | None:
            try:
                return _objection(await result)
            except AssertionError as error:
                return _failed(error)

        try:
            result = self._call(name, records=Records())
        except AssertionError as error:
            return _failed(error)
        return awaited(result) if inspect.isawaitable(result) else _objection(result)

    def _call(self, name: str, **offered: object) -> Any:
        function, offered = self._functions[name], {"env": self._env, **offered}
        arguments = [offered.get(each, self._client) for each in _parameters(function)]
        return function(*arguments)


@lru_cache(maxsize=256)
def _parameters(function: Function) -> tuple[str, ...]:
    """Those that it must be given, or that it asks for by name."""
    return tuple(
        name
        for name, each in inspect.signature(function).parameters.items()
        if each.kind < each.VAR_POSITIONAL and (each.default is each.empty or name in _BY_NAME)
    )


def _objection(result: object) -> str | None:
    return None if result is None or result else f"it returned {result!r}"


def _failed(error: AssertionError) -> str:
    source = traceback.extract_tb(error.__traceback__)[-1].line
    return summary_of(error).partition(": ")[2] or source or "an assertion failed"
