"""Words that stand for much data, so that a large story stays short, and shrinks by its numbers.

<70000 bytes>              one value of that length
<for # in 1..500: f# v#>   f1 v1 f2 v2, and so on
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from random import Random

from redquake_conformance.story.steps import Step, Words
from redquake_core.errors import UsageError

MAX_WORDS = 2_000_000
MAX_BYTES = 200_000_000

_VALUE = re.compile(rb"<(\d{1,9}) bytes>")
_SERIES = re.compile(rb"<for # in (\d{1,9})\.\.(\d{1,9}): ([^>]{1,100})>")
_WORD = re.compile(r"<[^>]*>|\S+")


def step_of(line: str, client: int = 0) -> Step:
    return Step(client, tuple(word.encode("latin-1") for word in _WORD.findall(line)))


def series(first: int, last: int, words: str) -> str:
    return f"<for # in {first}..{last}: {words}>"


def remarks_on(steps: Sequence[Step]) -> list[str]:
    words = [word for step in steps for word in step.command]
    meanings = {
        _VALUE: "<N bytes> stands for a value of that length",
        _SERIES: "<for # in A..B: WORDS> stands for those words, once for each number",
    }
    return [text for form, text in meanings.items() if any(map(form.fullmatch, words))]


def expanded(steps: Sequence[Step]) -> list[Step]:
    """Raises UsageError if they stand for too much."""
    words = size_bytes = 0
    for word in (word for step in steps for word in step.command if word.startswith(b"<")):
        if match := _VALUE.fullmatch(word):
            size_bytes += int(match[1])
        elif match := _SERIES.fullmatch(word):
            count = max(0, int(match[2]) - int(match[1]) + 1)
            words += count * len(match[3].split())
            size_bytes += count * len(match[3].replace(b"#", match[2]))
    if words > MAX_WORDS or size_bytes > MAX_BYTES:
        raise UsageError(f"a story may stand for {MAX_WORDS:,} words and {MAX_BYTES:,} bytes")
    return [step._replace(command=_expanded(step.command)) for step in steps]


def _expanded(command: Words) -> Words:
    words = [command[0]]
    for word in command[1:]:
        if match := _VALUE.fullmatch(word):
            length, block = int(match[1]), _block()
            words.append((block * (length // len(block) + 1))[:length])
        elif match := _SERIES.fullmatch(word):
            parts = match[3].split()
            numbers = (b"%d" % number for number in range(int(match[1]), int(match[2]) + 1))
            words += [part.replace(b"#", number) for number in numbers for part in parts]
        else:
            words.append(word)
    return tuple(words)


@cache
def _block() -> bytes:
    """Its length is prime, so a piece that is moved by a buffer's size does not match."""
    return b"v" + Random(0).randbytes(4098)


def with_smaller_number(steps: list[Step]) -> Iterator[list[Step]]:
    """Each size in turn is made smaller, wherever it stands. Long strides come first."""
    words = (word for step in steps for word in step.command)
    for size in sorted({*map(_size_in, words)} - {0, 1}, reverse=True):
        for smaller in (1, *(size - (size >> shift) for shift in range(1, size.bit_length()))):
            yield [
                step._replace(command=tuple(_resized(word, size, smaller) for word in step.command))
                for step in steps
            ]


def with_small_numbers(steps: Sequence[Step]) -> list[Step]:
    def small(word: bytes) -> bytes:
        return _resized(word, _size_in(word), 3) if _size_in(word) > 3 else word

    return [step._replace(command=tuple(map(small, step.command))) for step in steps]


def _size_in(word: bytes) -> int:
    if match := _SERIES.fullmatch(word):
        return max(0, int(match[2]) - int(match[1]) + 1)
    return int(match[1]) if (match := _VALUE.fullmatch(word)) else 0


def _resized(word: bytes, old: int, new: int) -> bytes:
    if _size_in(word) != old:
        return word
    if match := _SERIES.fullmatch(word):
        return b"<for # in %b..%d: %b>" % (match[1], int(match[1]) + new - 1, match[3])
    return b"<%d bytes>" % new
