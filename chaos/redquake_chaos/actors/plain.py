"""A user's values, as a history can hold them."""

from typing import Any

import msgspec


def plain(value: object) -> Any:
    """A copy made of JSON's types. Bytes become Latin-1 text, and a set a sorted list."""
    match value:
        case None | bool() | int() | float() | str():
            return msgspec.to_builtins(value)
        case bytes() | bytearray():
            return value.decode("latin-1")
        case dict():
            return {str(plain(key)): plain(each) for key, each in value.items()}
        case list() | tuple():
            return [plain(each) for each in value]
        case set() | frozenset():
            return sorted(map(plain, value), key=repr)
    return plain(msgspec.to_builtins(value, builtin_types=(bytes,), enc_hook=_refuse))


def _refuse(value: object) -> None:
    raise TypeError(f"a history holds only plain data, and not a {type(value).__name__}")
