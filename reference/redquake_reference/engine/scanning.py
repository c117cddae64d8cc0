"""Cursors for SCAN, HSCAN, SSCAN and ZSCAN.

Names are visited in the order of their checksums and a cursor is the next checksum, so a name
that is present throughout is returned whatever else changes.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import TYPE_CHECKING
from zlib import crc32

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import Options, integer
from redquake_reference.engine.glob import matcher
from redquake_reference.engine.quirks.options import OptionQuirk
from redquake_reference.wire import Error

if TYPE_CHECKING:
    from redquake_reference.engine.context import Context

# The options that leave out values, each with the one command that takes it.
NAMES_ONLY = {
    b"NOVALUES": ("HSCAN", OptionQuirk.HSCAN_TAKES_NOVALUES),
    b"NOSCORES": ("ZSCAN", OptionQuirk.ZSCAN_TAKES_NOSCORES),
}

_CACHED_ORDERS = 16
_ONE_PAGE = 128  # Redis, too, returns a small collection whole
_CURSOR = re.compile(rb"[+-]?\d{1,20}")


def parse_cursor(word: bytes) -> int:
    if not word or word[:1].isspace():
        raise errors.Unspecified("ERR invalid cursor")
    if not _CURSOR.fullmatch(word) or abs(int(word)) >= 2**64:
        raise Error("ERR invalid cursor")
    return int(word) % 2**64


@dataclass
class ScanOptions:
    count: int = 10
    matches: Callable[[bytes], object] = lambda name: True
    type_name: bytes | None = None
    names_only: bool = False

    @classmethod
    def parse(cls, ctx: "Context", words: Sequence[bytes]) -> "ScanOptions":
        parsed = cls()
        options = Options(words)
        for option in options:
            if option == b"COUNT":
                parsed.count = integer(options.value())
                if parsed.count < 1:
                    raise Error(errors.SYNTAX)
            elif option == b"MATCH":
                parsed.matches = matcher(options.value())
            elif option == b"TYPE" and ctx.command.name == "SCAN":
                parsed.type_name = options.value().lower()
            elif option in NAMES_ONLY and ctx.has(NAMES_ONLY[option][1]):
                if (taker := NAMES_ONLY[option][0]) != ctx.command.name:
                    raise Error(f"ERR {option.decode()} option can only be used in {taker}")
                parsed.names_only = True
            else:
                raise Error(errors.SYNTAX)
        return parsed


class Scanner:
    """Keeps the sorted order of the collections being scanned, so that a page is cheap."""

    def __init__(self) -> None:
        self._orders: dict[Hashable, list[tuple[int, bytes]]] = {}

    def page(
        self, place: Hashable, names: Collection[bytes], cursor: int, options: ScanOptions
    ) -> tuple[bytes, list[bytes]]:
        """The next cursor, and this page's matching names. `place` says where `names` live."""
        order = self._orders.pop(place, None)
        if cursor == 0 and len(names) <= _ONE_PAGE:
            return b"0", [name for name in names if options.matches(name)]
        # An order made since an iteration began holds every name that it must return.
        if order is None or cursor == 0:
            order = sorted((crc32(name) + 1, name) for name in names)
        start = bisect_left(order, cursor, key=itemgetter(0))
        end = min(start + options.count, len(order))
        if end < len(order):
            end = bisect_right(order, order[end - 1][0], key=itemgetter(0))
        page = [name for _, name in order[start:end] if name in names and options.matches(name)]
        if end == len(order):
            return b"0", page
        self._orders[place] = order
        if len(self._orders) > _CACHED_ORDERS:
            del self._orders[next(iter(self._orders))]
        return b"%d" % order[end][0], page
