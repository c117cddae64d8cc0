"""EDN, read into the values that the same history would have in JSON.

Keywords, symbols and characters become strings, lists become vectors, and a tag is dropped.
"""

import functools
import json
import math
import re
from typing import Any

from redquake_checkers.readers.records import DISCARDED, Malformed, Unfinished
from redquake_checkers.readers.source import MAX_NESTING, TOO_DEEP
from redquake_checkers.values import freeze

_TOKEN = re.compile(
    r"""(?:[\s,]++|;[^\n]*+)*+
    (?: (?P<atom>   (?:[^\s,;"\#\\()\[\]{}]|\#\#|\\.) [^\s,;"\\()\[\]{}]*+ )
      | (?P<open>   [(\[{] | \#\{ )
      | (?P<close>  [)\]}] )
      | (?P<string> "(?:[^"\\]++|\\.)*+" )
      | (?P<discard> \#_ )
      | (?P<tag>    \#[^\s,;"()\[\]{}]*+ )
      | (?P<end>    ["\\] | \Z )
    )""",
    re.VERBOSE | re.DOTALL,
)
_NUMBER = re.compile(
    r"[-+]?(?:(?P<int>\d+)N?|(?P<hex>0x[\da-fA-F]+)|(?P<ratio>\d+/\d+)|\d+(\.\d*)?([eE][-+]?\d+)?M?)"
)
_STARTS_AS_NUMBER = re.compile(r"[-+]?\d")
_CONSTANTS = {
    "nil": None,
    "true": True,
    "false": False,
    "##Inf": math.inf,
    "##-Inf": -math.inf,
    "##NaN": math.nan,
    r"\newline": "\n",
    r"\return": "\r",
    r"\space": " ",
    r"\tab": "\t",
}
_CLOSERS = {"(": ")", "[": "]", "{": "}", "#{": "}"}


def parse(text: str, start: int) -> tuple[Any, int]:
    outer: list[tuple[str, list[Any], int]] = []
    opener, discards = "", 0
    items: list[Any] = []
    for token in _TOKEN.finditer(text, start):
        kind = token.lastgroup
        try:
            if kind == "atom":
                value = _atom(token[kind])
            elif kind == "open":
                if len(outer) == MAX_NESTING:
                    raise ValueError(TOO_DEEP)
                outer.append((opener, items, discards))
                opener, items, discards = token[kind], [], 0
                continue
            elif kind == "close":
                if token[kind] != _CLOSERS.get(opener):
                    raise ValueError(f"not valid EDN: unexpected {token[kind]}")
                value = items if opener in "[(" else _collection(opener, items)
                opener, items, discards = outer.pop()
            elif kind == "string":
                value = _string(token[kind])
            elif kind == "end":
                break
            else:
                discards += kind == "discard"
                continue
        except ValueError as error:
            raise Malformed(token.end() - 1, str(error)) from None
        if discards:
            discards -= 1
            if not outer and not discards:
                return DISCARDED, token.end()
        elif outer:
            items.append(value)
        else:
            return value, token.end()
    raise Unfinished


@functools.lru_cache(maxsize=4096)
def _atom(word: str) -> Any:
    if word in _CONSTANTS:
        return _CONSTANTS[word]
    if word[0] in ":\\":
        return word[1:]
    if not _STARTS_AS_NUMBER.match(word):
        return word
    number = _NUMBER.fullmatch(word)
    if number is None:
        raise ValueError(f"not valid EDN: {word[:40]} is not a number")
    if number["ratio"]:
        return word
    if not (number["int"] or number["hex"]):
        return float(word.removesuffix("M"))
    try:
        return int(word.removesuffix("N"), 16 if number["hex"] else 10)
    except ValueError:
        raise ValueError("a number has too many digits") from None


def _string(quoted: str) -> Any:
    if "\\" not in quoted:
        return quoted[1:-1]
    try:
        return json.loads(quoted, strict=False)
    except json.JSONDecodeError:
        raise ValueError("not valid EDN: a string has an unknown escape") from None


def _collection(opener: str, items: list[Any]) -> Any:
    if opener == "#{":
        return frozenset(map(freeze, items))
    if len(items) % 2:
        raise ValueError("not valid EDN: a map has a key without a value")
    pairs = dict(zip(map(freeze, items[::2]), items[1::2], strict=True))
    if 2 * len(pairs) < len(items):
        raise ValueError("a map has the same key twice")
    return pairs
