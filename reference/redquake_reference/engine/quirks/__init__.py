"""How other releases differ from Redis 7.0. Each row names those that do, as in `versions`."""

from enum import Enum
from typing import Self

from redquake_reference.engine.versions import parse_spans


class Quirk(Enum):
    versions: str
    __hash__ = object.__hash__  # Enum's own is in Python, and most commands ask for a quirk

    def __new__(cls, versions: str) -> Self:
        parse_spans(versions)
        quirk = object.__new__(cls)
        quirk._value_ = len(cls.__members__)  # rows with equal versions must not be aliases
        quirk.versions = versions
        return quirk


def every_quirk() -> list[Quirk]:
    return [quirk for area in Quirk.__subclasses__() for quirk in area]
