"""Two replies, each cut into the parts that the other has too and the parts that differ."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby, takewhile
from typing import Literal, NamedTuple

# An escape stays whole. A long word is cut up, so that one wrong byte in it can be marked.
_TOKEN = re.compile(r"\\x[0-9a-f]{2}|\\.|\([a-z]+\)|(?<!\w)\w{1,20}(?!\w)|.", re.DOTALL)
# What a finding says after a reply, outside its quotes, is no part of it.
_REMARKED = re.compile(
    r'((?:"(?:\\.|[^"\\])*+"|[^"])+?)'
    r"( for [A-Z].*, (?:in the order that fits best|as if .*)|; no order .*| on connection \d+"
    r'| for ".*")'
)
_NOT_RESP = re.compile(r'(.* goes on with )(".*")(.*)', re.DOTALL)
_MOST_TOKENS = 600  # beyond this, matching is slow, and all between the ends is marked
_LEAST_LIKENESS = 0.4  # below this, what matches does so by chance
_CONTEXT = 60
_LONGEST_MARK = 400


class Part(NamedTuple):
    kind: Literal["same", "differs", "left-out", "remark"]
    text: str  # where it differs, empty if only the other reply has something here


def compared(expected: str, actual: str) -> tuple[list[Part], list[Part]]:
    if garbled := _NOT_RESP.fullmatch(actual):
        before, wrong, after = garbled.groups()
        parts = [Part("same", before), Part("differs", wrong), Part("same", after)]
        return list(_shortened(Part("same", expected))), parts
    replies, remarks = zip(*map(_without_remark, (expected, actual)), strict=True)
    pairs = _aligned(*map(_TOKEN.findall, replies))
    sides: tuple[list[Part], list[Part]] = [], []
    for is_same, run in groupby(filter(any, pairs), key=lambda pair: pair[0] == pair[1]):
        for side, texts in zip(sides, zip(*run, strict=True), strict=True):
            side.extend(_shortened(Part("same" if is_same else "differs", "".join(texts))))
    for side, remark in zip(sides, remarks, strict=True):
        if remark:
            side.append(Part("remark", remark))
    return sides


def _without_remark(text: str) -> tuple[str, str]:
    remarked = _REMARKED.fullmatch(text)
    return (remarked[1], remarked[2]) if remarked else (text, "")


def _aligned(left: list[str], right: list[str]) -> Iterator[tuple[str, str]]:
    start = _alike(left, right)
    end = _alike(left[start:][::-1], right[start:][::-1])
    ours, theirs = left[start : len(left) - end], right[start : len(right) - end]
    yield "".join(left[:start]), "".join(right[:start])
    if max(len(ours), len(theirs)) <= _MOST_TOKENS and _likeness(ours, theirs) >= _LEAST_LIKENESS:
        matcher = SequenceMatcher(None, ours, theirs, autojunk=False)
        for _, first, last, their_first, their_last in matcher.get_opcodes():
            yield "".join(ours[first:last]), "".join(theirs[their_first:their_last])
    else:
        yield "".join(ours), "".join(theirs)
    yield "".join(left[len(left) - end :]), "".join(right[len(right) - end :])


def _likeness(left: Sequence[str], right: Sequence[str]) -> float:
    """Spaces do not count, or any two sentences would be alike."""
    ours, theirs = ([token for token in side if token != " "] for side in (left, right))
    return SequenceMatcher(None, ours, theirs, autojunk=False).ratio()


def _alike(left: Sequence[str], right: Sequence[str]) -> int:
    """How many tokens they start with in common."""
    pairs = zip(left, right, strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _shortened(part: Part) -> Iterator[Part]:
    kept = _CONTEXT if part.kind == "same" else _LONGEST_MARK // 2
    if len(part.text) <= 3 * kept:
        yield part
        return
    yield Part(part.kind, part.text[:kept])
    yield Part("left-out", f"… {len(part.text) - 2 * kept:,} characters …")
    yield Part(part.kind, part.text[-kept:])
