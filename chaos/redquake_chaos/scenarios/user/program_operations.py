"""For `scenario` over a program: its operations are names, and each becomes a call to it."""

import re
from collections.abc import Iterable
from functools import partial
from typing import Any

from redquake_chaos.scenarios.user.functions import Function
from redquake_chaos.scenarios.user.judging import CHECK, SETUP
from redquake_core.errors import UsageError

_OPERATION = re.compile(r"([\w-]+)(\(value\))?")


def operations_named(names: object) -> dict[str, Function]:
    """From such as "read" and "write(value)"."""
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise UsageError('give a program\'s operations as a list, as in ["read", "write(value)"]')
    functions: dict[str, Function] = {}
    for each in names:
        found = _OPERATION.fullmatch(each) if isinstance(each, str) else None
        if found is None or found[1] in functions:
            raise UsageError(
                'a program\'s operations are different names, as in "read" or "write(value)"; '
                f"not {each!r:.80}"
            )
        functions[found[1]] = partial(_send_value if found[2] else _send, found[1])
    return functions


def setup_if(is_wanted: object) -> Function | None:
    return partial(_send, SETUP) if _yes_or_no(SETUP, is_wanted) else None


def invariant_if(is_wanted: object) -> Function | None:
    return _invariant if _yes_or_no(CHECK, is_wanted) else None


def _yes_or_no(option: str, value: object) -> bool:
    if value is not None and not isinstance(value, bool):
        raise UsageError(f"a program answers `{option}` itself, so give {option}=True")
    return bool(value)


def _send(name: str, client: Any) -> Any:
    return client.call(name)


def _send_value(name: str, client: Any, value: object) -> Any:
    return client.call(name, value=value)


def _invariant(client: Any) -> Any:
    return client.call(CHECK, records=client.records())


_invariant.__name__ = "the program's invariant"
