"""Holds a target's reply against the model's, and says how badly they differ."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import repeat
from typing import Any, NamedTuple, get_args

from redquake_conformance.replies import MISSHAPEN, plain
from redquake_core.conformance import Severity
from redquake_reference.engine.arguments import FLOAT_SYNTAX
from redquake_reference.redirects import ROUTING_CODES, redirect_in
from redquake_reference.wire import (
    NULL_ARRAY,
    BigNumber,
    Error,
    Fields,
    Loose,
    Map,
    Members,
    NullArray,
    Pairs,
    Plain,
    Push,
    Reply,
    Several,
    Status,
    Unordered,
    Verbatim,
)

SEVERITIES: tuple[Severity, ...] = get_args(Severity)


_NOT_A_NUMBER = re.compile(r"not an integer|not a (valid )?float")
_PARTICULARS = re.compile(r"((?: for| in)? '|:| pair ).*", re.DOTALL)  # of one command or argument

_RESP3_NAMES: dict[type, str] = {
    bytes: "a bulk string",
    Status: "a simple string",
    Verbatim: "a verbatim string",
    BigNumber: "a big number",
    int: "an integer",
    bool: "a boolean",
    float: "a double",
    type(None): "a null",
    NullArray: "a null array",
    list: "an array",
    Unordered: "an array",
    Pairs: "an array",
    Several: "several replies",
    Map: "a map",
    Fields: "a map",
    Members: "a set",
    Push: "a push",
    Error: "an error",
}
# How the model's types look on the wire. A target's are named as they came.
_EXPECTED_NAMES = {
    3: _RESP3_NAMES | {NullArray: "a null"},
    2: _RESP3_NAMES
    | dict.fromkeys((Verbatim, BigNumber, float), "a bulk string")
    | dict.fromkeys((Map, Fields, Members, Push), "an array")
    | {bool: "an integer"},
}


class Mismatch(NamedTuple):
    severity: Severity
    detail: str  # the same for each reply that is wrong in this way


WRONG_VALUE = Mismatch("value", "gives a wrong reply")
ERR_BEFORE_CODE = Mismatch("error", "puts ERR before an error's own code")
UNEXPECTED_ERROR = Mismatch("error", "fails where it should not")
_MISDIRECTED = Mismatch("error", "is redirected to the wrong slot or node")


def worst(mismatches: Iterable[Mismatch | None]) -> Mismatch | None:
    found = filter(None, mismatches)
    return min(found, key=lambda mismatch: SEVERITIES.index(mismatch.severity), default=None)


def compare(expected: Reply, actual: Reply, protocol: int) -> Mismatch | None:
    """Two errors with one code match, whatever their words, unless they are redirects."""
    kind = type(expected)
    if isinstance(expected, list) and isinstance(actual, list):
        if kind is type(actual) is list:
            return _compare_in_order(expected, actual, protocol)
        inside = _compare_items(expected, actual, protocol)
        outside = _compare_types(expected, actual, protocol)
        return worst([outside, inside]) if outside else inside
    if kind is type(actual) and expected == actual:
        return None
    if kind is float and type(actual) is bytes and protocol == 2:
        return None if _number(actual) == expected else WRONG_VALUE
    if isinstance(expected, Loose):
        return _compare_loose(expected, actual, protocol)
    if isinstance(expected, Error):
        return _compare_error(expected, actual)
    if isinstance(actual, Error) and actual.code in ROUTING_CODES:
        return Mismatch("error", f"gets {actual.code} where it should be served")
    if isinstance(actual, Error):
        return UNEXPECTED_ERROR
    if not _same_scalar(expected, actual):
        return WRONG_VALUE
    return _compare_types(expected, actual, protocol)


def _compare_types(expected: Reply, actual: Reply, protocol: int) -> Mismatch | None:
    wanted, given = _EXPECTED_NAMES[protocol][type(expected)], _RESP3_NAMES[type(actual)]
    return None if wanted == given else Mismatch("type", f"replies with {given} for {wanted}")


def _compare_error(expected: Error, actual: Reply) -> Mismatch | None:
    if not isinstance(actual, Error):
        return Mismatch("error", _missing(expected))
    if expected.code == actual.code:
        return None if redirect_in(expected) in (None, redirect_in(actual)) else _MISDIRECTED
    if expected.code in ("ERR", "WRONGTYPE") and actual.message.startswith("Cell error:"):
        return None  # redis-cell has no codes
    if expected.message.partition(" ")[2] and actual.message == f"ERR {expected.message}":
        return ERR_BEFORE_CODE
    if expected.code in ROUTING_CODES and actual.code not in ROUTING_CODES:  # it was served
        return Mismatch("error", _missing(expected))
    given = actual.code if actual.code.isupper() else "no code"
    return Mismatch("error", f"fails with {given[:20]} for {expected.code}")


def _missing(error: Error) -> str:
    if error.code != "ERR":
        return f"lacks the {error.code} error"
    if _NOT_A_NUMBER.search(error.message):
        return "accepts what is not a valid number"
    return f'lacks the error "{_PARTICULARS.sub("", error.message.removeprefix("ERR "))}"'


def _compare_loose(expected: Loose, actual: Reply, protocol: int) -> Mismatch | None:
    try:
        allowed = expected.allows(plain(actual))
    except MISSHAPEN:
        allowed = False
    if not allowed or isinstance(actual, Error):
        return compare(expected.reply, actual, protocol)
    comparable = type(plain(expected.reply)) is type(plain(actual))
    if comparable and not isinstance(expected.reply, Loose):
        return _compare_types(expected.reply, actual, protocol)
    return None


def _same_scalar(expected: Reply, actual: Reply) -> bool:
    """Whether the two say the same, in whatever type."""
    wanted, given = plain(expected), plain(actual)
    if isinstance(expected, float):
        return isinstance(given, bytes | int) and _number(given) == expected
    if wanted in (None, []) and given in (None, []):
        return NULL_ARRAY in (expected, actual) or wanted == given
    return bool(_as_text(wanted) == _as_text(given))


def _as_text(value: Plain) -> Plain:
    return b"%d" % value if isinstance(value, int) else value


def _number(text: bytes | int) -> float | None:
    if isinstance(text, int) or text.isdigit():
        return float(text)
    match = FLOAT_SYNTAX.fullmatch(text)
    return float(text) if match and not match["hex"] else None


def _compare_items(expected: list[Reply], actual: list[Reply], protocol: int) -> Mismatch | None:
    if isinstance(expected, Pairs):
        nested = bool(actual) and all(isinstance(item, list) for item in actual)
        flat = [item for pair in expected for item in pair]
        inside = _compare_items(list(expected) if nested else flat, actual, protocol)
        if inside is None and actual and nested != (protocol == 3):
            return Mismatch("type", "nests its pairs" if nested else "does not nest its pairs")
        return inside
    if isinstance(expected, Fields) and len(actual) % 2 == 0:
        names = expected[::2]
        actual = [
            item
            for name, value in zip(actual[::2], actual[1::2], strict=True)
            if name in names
            for item in (name, value)
        ]
    if len(expected) != len(actual):
        return WRONG_VALUE
    if not isinstance(expected, (Map, Unordered)):
        return _compare_in_order(expected, actual, protocol)
    is_map = isinstance(expected, Map)
    if {*map(type, expected), *map(type, actual)} <= {bytes}:  # the usual case, quickly
        if expected == actual:
            return None
        return None if _sorted(expected, is_map) == _sorted(actual, is_map) else WRONG_VALUE
    if not any(map(compare, expected, actual, repeat(protocol))):  # most come in the model's order
        return None
    if is_map:
        return worst(_match_up(_entries(expected), _entries(actual), protocol))
    return worst(_match_up(expected, actual, protocol))


def _compare_in_order(expected: list[Reply], actual: list[Reply], protocol: int) -> Mismatch | None:
    if len(expected) != len(actual):
        return WRONG_VALUE
    found = None
    for at, wanted in enumerate(expected):
        given = actual[at]
        is_same_string = type(wanted) is type(given) is bytes and wanted == given
        if not is_same_string and (mismatch := compare(wanted, given, protocol)):
            found = worst([found, mismatch])
    return found


def _sorted(strings: list[Any], in_pairs: bool) -> list[Any]:
    return sorted(zip(strings[::2], strings[1::2], strict=False) if in_pairs else strings)


def _entries(flat: list[Reply]) -> list[Reply]:
    return [flat[index : index + 2] for index in range(0, len(flat), 2)]


def _match_up(
    expected: list[Reply], actual: list[Reply], protocol: int
) -> Iterator[Mismatch | None]:
    """Pair each expected item with the closest of those that have the same first string."""
    by_name = all(_first_string(item) is not None for item in expected)
    unmatched: defaultdict[Hashable, list[Reply]] = defaultdict(list)
    for item in actual:
        unmatched[_first_string(item) if by_name else None].append(item)
    for item in expected:
        candidates = unmatched[_first_string(item) if by_name else None]
        closest: Mismatch | None = WRONG_VALUE
        for index, candidate in enumerate(candidates):
            mismatch = compare(item, candidate, protocol)
            if mismatch is None or mismatch.severity == "type":
                closest = mismatch
                del candidates[index]
                break
        yield closest


def _first_string(reply: Reply) -> bytes | None:
    if isinstance(reply, list) and reply:
        return _first_string(reply[0])
    return bytes(reply) if isinstance(reply, bytes) else None
