"""Replies as Python values.

`bytes` is a bulk string, `None` a null, `list` an array, and `int`, `float` and `bool` are
themselves. The classes here cover the rest. `Unordered` and `Loose` also tell conformance where
Redis is free to answer otherwise.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any, TypeAlias


class ProtocolError(Exception):
    """The peer sent bytes that are not RESP."""


class Status(bytes):
    """A simple string."""


class Verbatim(bytes):
    """Text for people: a verbatim string in RESP3, a bulk string in RESP2."""


class BigNumber(bytes):
    """Digits: a big number in RESP3, a bulk string in RESP2."""


class Error(Exception):
    """An error reply, as Latin-1 text that starts with its code. Commands raise it."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message

    @property
    def code(self) -> str:
        return self.message.partition(" ")[0]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Error) and other.message == self.message

    def __hash__(self) -> int:
        return hash(self.message)


class NullArray(Enum):
    NULL_ARRAY = "*-1"


class Map(list[Any]):
    """Keys and values in turn, the pairs in any order: a map in RESP3, an array in RESP2."""

    @classmethod
    def of(cls, entries: Mapping[bytes, Any]) -> "Map":
        return cls(item for entry in entries.items() for item in entry)


class Fields(Map):
    """A map that describes something. Newer servers add fields, which clients ignore."""


class Unordered(list[Any]):
    """An array whose items may come in any order."""


class Members(Unordered):
    """A set in RESP3, an array in RESP2."""


class Pairs(list[Any]):
    """Two-item lists: nested in RESP3, one flat array in RESP2."""


class Push(list[Any]):
    """An out-of-band message in RESP3, an array in RESP2."""


class Several(list[Any]):
    """Any number of whole replies to one request, as SUBSCRIBE gives."""


# A reply with its wire types set aside: bytes, int, None, Error, or a list of those, as in RESP2.
Plain: TypeAlias = Any


@dataclass(frozen=True, slots=True)
class Loose:
    """We send `reply`; another server may send any reply of that type that `allows` accepts."""

    reply: "Reply"
    allows: Callable[[Plain], bool]


Reply: TypeAlias = bytes | int | float | list[Any] | Error | NullArray | Loose | None

OK = Status(b"OK")
NULL_ARRAY = NullArray.NULL_ARRAY
