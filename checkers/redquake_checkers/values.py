"""The values in a history: when two are the same, and how they are written in a proof."""

import json
import math
from collections.abc import Hashable, Sequence
from typing import Any

import msgspec

# Python's own equality is right for these. It is wrong for 1, 1.0 and True, which it confuses.
SELF_FROZEN = frozenset({int, str, bytes, type(None)})
SEQUENCES = (list, tuple)

_MAX_ITEMS_SHOWN = 12
_MAX_CHARACTERS_SHOWN = 120


class _Scalar(msgspec.Struct, frozen=True, gc=False):
    """A boolean, a float or a foreign object, by its JSON text."""

    text: str


class _Map(msgspec.Struct, frozen=True):
    pairs: frozenset[tuple[Hashable, Hashable]]


def freeze(value: Any) -> Hashable:
    """A hashable stand-in, equal to another only if the values have one type and one content."""
    if type(value) in SELF_FROZEN:
        return value  # type: ignore[no-any-return]
    if isinstance(value, SEQUENCES):
        if SELF_FROZEN.issuperset(map(type, value)):
            return tuple(value)
        return tuple(map(freeze, value))
    if isinstance(value, bool | float):
        return _Scalar(json.dumps(value))
    if isinstance(value, dict):
        return _Map(frozenset((freeze(key), freeze(item)) for key, item in value.items()))
    if isinstance(value, set | frozenset):
        return frozenset(map(freeze, value))
    return value if isinstance(value, Hashable) else _Scalar(json.dumps(repr(value)))


def _thaw(value: Any) -> Any:
    if isinstance(value, _Scalar):
        return json.loads(value.text)
    if isinstance(value, _Map):
        return dict(sorted(value.pairs, key=show))
    return value


def is_pair(value: Any) -> bool:
    return isinstance(value, SEQUENCES) and len(value) == 2


def is_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def keyword(value: Any) -> Any:
    """One spelling for `ok`, `"OK"` and `":ok"`."""
    return value.removeprefix(":").lower() if isinstance(value, str) else value


def show(value: Any) -> str:
    """A value, frozen or not, as short EDN."""
    value = _thaw(value)
    if value is None:
        return "nil"
    if isinstance(value, SEQUENCES):
        text = f"[{_show_items(value)}]"
    elif isinstance(value, set | frozenset):
        text = f"#{{{_show_items(sorted(value, key=show))}}}"
    elif isinstance(value, dict):
        text = "{" + ", ".join(f"{show(key)} {show(item)}" for key, item in value.items()) + "}"
    elif isinstance(value, str | bytes | bool | float):
        text = json.dumps(to_json(value), ensure_ascii=False)
    else:
        text = str(value)
    if len(text) > _MAX_CHARACTERS_SHOWN:
        half = _MAX_CHARACTERS_SHOWN // 2
        return f"{text[:half]}…{text[-half:]}"
    return text


def _show_items(items: Sequence[Any]) -> str:
    if len(items) <= _MAX_ITEMS_SHOWN:
        return " ".join(map(show, items))
    return f"{_show_items(items[:3])} … {_show_items(items[-6:])}"


def to_json(value: Any) -> Any:
    """A value, frozen or not, as `results.json` can hold it."""
    value = _thaw(value)
    if value is None or isinstance(value, int) or is_number(value):
        return value
    if isinstance(value, bytes):
        return value.decode("latin-1")
    if isinstance(value, SEQUENCES):
        return [to_json(item) for item in value]
    if isinstance(value, set | frozenset):
        return [to_json(item) for item in sorted(value, key=show)]
    if isinstance(value, dict):
        return {
            to_json(key) if isinstance(key, str) else show(key): to_json(item)
            for key, item in value.items()
        }
    return str(value).encode(errors="backslashreplace").decode()
