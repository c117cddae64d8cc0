import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any

from redquake_reference.engine import errors, sort_order
from redquake_reference.engine.arguments import Options, double, integer
from redquake_reference.engine.context import Context
from redquake_reference.engine.hash import Hash
from redquake_reference.engine.option_keys import option_values
from redquake_reference.engine.quirks.bugs import BugQuirk
from redquake_reference.engine.quirks.cluster import ClusterQuirk
from redquake_reference.engine.quirks.data import DataQuirk
from redquake_reference.engine.scores import read_scored
from redquake_reference.engine.set import Set
from redquake_reference.engine.sort_order import Row
from redquake_reference.engine.strtod import c_string, numeral, saturating_double
from redquake_reference.engine.table import FIRST_KEY, GROWS, READS, Flag, Group
from redquake_reference.engine.values import List, Structure
from redquake_reference.slots import key_slot
from redquake_reference.wire import Error, Loose, Reply

command = Group("generic")

MAX_GET_LOOKUPS = 5_000_000

_ITSELF = b"#"
_WILDCARD = re.compile(rb"[*?[\\]")
_TAGGED = re.compile(rb"[^{]*\{[^}]+\}")
_NOT_A_NUMBER = "ERR One or more scores can't be converted into double"


@dataclass
class Request:
    by: bytes = _ITSELF
    sorts: bool = True
    alpha: bool = False
    descending: bool = False
    gets: list[bytes] = field(default_factory=list)
    offset: int = 0
    count: int = -1
    destination: bytes | None = None

    @classmethod
    def parse(cls, ctx: Context, key: bytes, words: Sequence[bytes]) -> "Request":
        request = cls()
        may_store, in_cluster = Flag.WRITE in ctx.command.flags, ctx.engine.config.cluster_enabled
        options = Options(words)
        for option in options:
            if option in (b"ASC", b"DESC"):
                request.descending = option == b"DESC"
            elif option == b"ALPHA":
                request.alpha = True
            elif option == b"LIMIT" and options.left >= 2:
                request.offset, request.count = integer(options.value()), integer(options.value())
            elif option == b"BY":
                request.by = options.value()
                request.sorts &= _names_keys(request.by)
                if in_cluster and _names_keys(request.by):
                    _check_slot(ctx, key, "BY", request.by)
                if _names_keys(request.by):
                    _check_access(ctx, "BY")
            elif option == b"GET":
                request.gets.append(options.value())
                is_itself = c_string(options.last) == _ITSELF
                if in_cluster and not (is_itself and ctx.has(ClusterQuirk.SORT_TAKES_GET_ITSELF)):
                    _check_slot(ctx, key, "GET", options.last)
                _check_access(ctx, "GET")
            elif option == b"STORE" and may_store:
                request.destination = options.value()
            else:
                raise Error(errors.SYNTAX)
        return request


def _names_keys(pattern: bytes) -> bool:
    return b"*" in c_string(pattern)


def _check_access(ctx: Context, option: str) -> None:
    ctx.engine.acl.check_pattern(
        ctx.client.caller or ctx.client, ctx.command, ctx.arguments, option
    )


def _check_slot(ctx: Context, key: bytes, option: str, pattern: bytes) -> None:
    denied = f"ERR {option} option of SORT denied in Cluster mode"
    if not ctx.has(ClusterQuirk.SORT_TAKES_PATTERNS_OF_ITS_SLOT):
        raise Error(f"{denied}.")
    fixed = _WILDCARD.split(pattern, 1)[0]
    is_placed = fixed == pattern or _TAGGED.match(fixed)
    if not is_placed or key_slot(fixed) != key_slot(key):
        raise Error(f"{denied} when keys formed by the pattern may be in different slots.")


def _keys(arguments: Sequence[bytes]) -> list[int]:
    """Patterns count as keys, since they lead to some."""
    return [
        *FIRST_KEY(arguments),
        *(
            position
            for position in option_values(arguments, 2, (b"BY", b"GET", b"STORE"))
            if arguments[position - 1].upper() == b"STORE" or _names_keys(arguments[position])
        ),
    ]


def _look_up(ctx: Context, pattern: bytes, element: bytes) -> bytes | None:
    """`#` is the element, `a*b` the string at a key, and `a*b->f` a field of the hash there."""
    if c_string(pattern) == _ITSELF:
        return element
    if not _names_keys(pattern):
        return None
    prefix, _, suffix = pattern.partition(b"*")
    key_end, _, field_start = c_string(suffix).partition(b"->")
    key = prefix + element + (key_end if field_start else suffix)
    if (value := ctx.db.get(key)) is None:
        ctx.db.notify(key, b"keymiss")
    if field_start:
        return value.get(suffix.partition(b"->")[2]) if isinstance(value, Hash) else None
    string = None if isinstance(value, Structure) else ctx.string(key)
    return None if string is None else bytes(string)


def _number(ctx: Context, word: bytes | None) -> float:
    if word is None:
        return 0.0
    if not c_string(word) and ctx.has(DataQuirk.SORT_REFUSES_EMPTY_NUMBER):
        raise Error(_NOT_A_NUMBER)
    try:
        number = double(numeral(ctx, word, _NOT_A_NUMBER), _NOT_A_NUMBER)
    except Error:
        if not ctx.has(DataQuirk.SORT_SATURATES_NUMBERS):
            raise
        return saturating_double(ctx, word, _NOT_A_NUMBER)
    if 0 < abs(number) < sys.float_info.min and not ctx.has(DataQuirk.SORT_TAKES_TINY_NUMBERS):
        raise Error(_NOT_A_NUMBER)  # strtod calls this an underflow
    return number


def _fails_spuriously(ctx: Context) -> bool:
    """A server that tests `errno` without clearing it goes by what other clients have sent."""
    return ctx.has(BugQuirk.SORT_SEES_STALE_RANGE_ERROR) and ctx.chooser.choose(
        False, lambda seen: isinstance(seen, Error) and seen.message.startswith(_NOT_A_NUMBER)
    )


def _ranked(
    ctx: Context, request: Request, elements: list[bytes]
) -> list[tuple[int | None, bytes]]:
    """The elements in order, each with its rank as `Row` means it."""
    weights = [_look_up(ctx, request.by, element) for element in elements]
    keys: list[tuple[Any, bytes]]
    if request.alpha:
        keys = [(weight is not None, weight or b"") for weight in weights]
    else:
        # Equal numbers are no tie: the elements themselves then decide.
        keys = list(zip(map(partial(_number, ctx), weights), elements, strict=True))
        if any(weight is not None for weight in weights) and _fails_spuriously(ctx):
            raise Error(_NOT_A_NUMBER)
    order = sorted(zip(keys, elements, strict=True), key=itemgetter(0), reverse=request.descending)
    # What is stored is compared as bytes, so that replicas agree.
    collates = request.alpha and request.destination is None
    return [
        (None if collates and not sort_order.is_portable(word) else rank, element)
        for rank, ((_, word), tied) in enumerate(groupby(order, key=itemgetter(0)))
        for _, element in tied
    ]


def _arrange(ctx: Context, request: Request, key: bytes) -> Sequence[tuple[int | None, bytes]]:
    value = ctx.db.get(key)
    elements = list(value if isinstance(value, List | Set) else read_scored(ctx, key))
    if request.sorts:
        return _ranked(ctx, request, elements)
    if not isinstance(value, Set):
        return list(enumerate(reversed(elements) if request.descending else elements))
    if request.destination is None and ctx.client.caller is None:
        return [(0, element) for element in elements]
    # A set has no order of its own, and a write or a script must have one.
    request.by, request.alpha = _ITSELF, True
    return _ranked(ctx, request, elements)


def _rows(ctx: Context, request: Request, key: bytes) -> list[Row]:
    ranked = _arrange(ctx, request, key)
    if len(ranked) * len(request.gets) > MAX_GET_LOOKUPS:
        raise Error(f"ERR SORT makes at most {MAX_GET_LOOKUPS} GET lookups")
    patterns = request.gets or [_ITSELF]
    return [
        Row(rank, tuple(_look_up(ctx, pattern, element) for pattern in patterns))
        for rank, element in ranked
    ]


@command("SORT", -2, GROWS, _keys, since="1.0.0")
@command("SORT_RO", -2, READS, _keys, since="7.0.0")
def sort(ctx: Context, key: bytes, *words: bytes) -> Reply:
    request = Request.parse(ctx, key, words)
    rows = _rows(ctx, request, key)
    window = range(max(0, request.offset), len(rows))
    if request.count >= 0:
        window = window[: request.count]
    items = [item for position in window for item in rows[position].output]
    is_settled = sort_order.is_settled(rows, window)
    if request.destination is None:
        return items if is_settled else Loose(items, partial(sort_order.allows, rows, window))
    if not is_settled:
        ctx.unspecified()
    ctx.store(request.destination, List(item or b"" for item in items), b"sortstore")
    return len(items)
