"""Both ends of a call to the shared object: `env.shared`, and the object's own process."""

import asyncio
import inspect
import pickle
from collections.abc import Awaitable, Callable
from functools import cache, partial
from io import BytesIO
from types import FunctionType
from typing import Any, Literal, NoReturn

import cloudpickle

from redquake_chaos.actors.messages import SharedCall, SharedMember
from redquake_chaos.actors.python.errors import summary_of, traceback_of, without_addresses
from redquake_chaos.actors.python.link import current_link
from redquake_core.errors import UsageError

_LONGEST_TEXT = 80

_Member = Literal["plain", "async", "data", "missing"]
_Outcome = tuple[bytes, str]  # a result and an error, pickled; and the same in words


class SharedProxy:
    """What goes in and what comes out are copies."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or (member := _member(name)) == "missing":
            raise AttributeError(f"the shared object has no method {name!r}")
        if member == "data":
            _refuse_data(name)
        call = partial(_call, name)
        return partial(asyncio.to_thread, call) if member == "async" else call

    def __setattr__(self, name: str, value: object) -> None:
        _refuse_data(name)

    def __getitem__(self, key: object) -> Any:
        return _call("__getitem__", key)

    def __setitem__(self, key: object, value: object) -> None:
        _call("__setitem__", key, value)

    def __delitem__(self, key: object) -> None:
        _call("__delitem__", key)

    def __contains__(self, key: object) -> bool:
        return bool(_call("__contains__", key))

    __iter__ = None  # or Python would count up through `__getitem__`


def _refuse_data(name: str) -> NoReturn:
    raise UsageError(
        f"env.shared offers only methods, as a client would get a mere copy of `{name}`; "
        "add a method that reads or changes it"
    )


@cache
def _member(name: str) -> _Member:
    member: _Member = current_link().wait_for(SharedMember(name))
    return member


def _call(method: str, /, *args: object, **kwargs: object) -> Any:
    words = [*map(_text, args), *(f"{name}={_text(each)}" for name, each in kwargs.items())]
    call = SharedCall(method, _pickled((args, kwargs), method), ", ".join(words))
    result, error = pickle.loads(current_link().wait_for(call))
    if error is not None:
        raise error
    return result


def build_shared(make: Callable[[], object], env: object) -> "SharedServer":
    try:
        return SharedServer(make())
    except Exception as error:
        raise UsageError(f"shared= could not make its object:\n{traceback_of(error)}") from None


class SharedServer:
    def __init__(self, shared: object) -> None:
        self._shared = shared

    def describe(self, name: str) -> _Member:
        if not hasattr(self._shared, name):
            return "missing"
        if not callable(member := getattr(self._shared, name)):
            return "data"
        return "async" if inspect.iscoroutinefunction(member) else "plain"

    def call(self, method: str, arguments: bytes) -> _Outcome | Awaitable[_Outcome]:
        async def awaited(result: Awaitable[object]) -> _Outcome:
            try:
                value = await result
            except Exception as error:
                return _raised(method, error)
            return _returned(method, value)

        try:
            args, kwargs = pickle.loads(arguments)
            result = getattr(self._shared, method)(*args, **kwargs)
        except Exception as error:
            return _raised(method, error)
        return awaited(result) if inspect.isawaitable(result) else _returned(method, result)


def _returned(method: str, result: object) -> _Outcome:
    return _pickled((result, None), method), "" if result is None else f" and gets {_text(result)}"


def _raised(method: str, error: Exception) -> _Outcome:
    words = f", which raises {summary_of(error)}"
    vars(error)["__notes__"] = [f"In the shared object:\n{traceback_of(error).rstrip()}"]
    return _pickled((None, error), method), words


def _text(value: object) -> str:
    text = without_addresses(repr(value))
    return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "…"


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        """Pickle would give an exception's `args` to an `__init__` that may take others."""
        kind = type(value)
        if isinstance(value, BaseException) and isinstance(kind.__init__, FunctionType):
            return _new_exception, (kind, value.args), vars(value)
        return super().reducer_override(value)


def _new_exception(kind: type[BaseException], args: tuple[object, ...]) -> BaseException:
    error = kind.__new__(kind, *args)
    error.args = args
    return error


def _pickled(value: object, method: str) -> bytes:
    try:
        _Pickler(file := BytesIO()).dump(value)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        cause = f"what env.shared.{method} takes and gives must be fit to pickle: {error}"
        raise UsageError(cause) from None
    return file.getvalue()
