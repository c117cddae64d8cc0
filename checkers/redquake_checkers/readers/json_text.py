"""JSON: whole blocks of JSON Lines at once, and one value at a time for anything else."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from redquake_checkers.entry import Entry, NumberedEntries, PlainEntry, gaps_in
from redquake_checkers.readers.records import Malformed, Unfinished
from redquake_checkers.readers.source import MAX_NESTING, TOO_DEEP, Source

_PLAIN_LINES = msgspec.json.Decoder(PlainEntry)
_LINES = msgspec.json.Decoder(Entry)
_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_VALUES = json.JSONDecoder()
_BRACES_TO_BRACKETS = bytes.maketrans(b"{", b"[")
_ALL_BUT_OPENERS = bytes(set(range(256)) - set(b"[{\n"))


def read_lines(source: Source) -> Iterator[NumberedEntries]:
    """Read as far as each line is a plain entry. `parse` takes, or explains, what is left."""
    while source.text.startswith("{", source.at) and (text := source.whole_lines()):
        block = text.encode()
        openers = block.translate(_BRACES_TO_BRACKETS, _ALL_BUT_OPENERS)
        if b"[" * (MAX_NESTING + 1) in openers:
            return
        try:
            entries = _decode(block)
        except (msgspec.DecodeError, RecursionError):
            return
        lines = [line for line, held in enumerate(openers.split(b"\n"), source.line) if held]
        if len(lines) != len(entries):
            return
        yield zip(lines, entries, strict=True)
        source.consume(source.at + len(text))
        source.skip_blanks()


def _decode(block: bytes) -> Sequence[Entry]:
    try:
        return _PLAIN_LINES.decode_lines(block)
    except msgspec.ValidationError:
        entries = _LINES.decode_lines(block)
    for entry, fields in zip(entries, _FIELDS.decode_lines(block), strict=True):
        entry.gaps = gaps = gaps_in(tuple(fields))
        if gaps and gaps.time_field:
            entry.time = msgspec.json.decode(fields[gaps.time_field])
    return entries


def parse(text: str, start: int) -> tuple[Any, int]:
    try:
        value, end = _VALUES.raw_decode(text, start)
    except json.JSONDecodeError as error:
        if not text[error.pos :].strip():
            raise Unfinished from None
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        if text[error.pos] == "\n":
            cause = "the line is cut off inside a string"
        raise Malformed(error.pos, f"not valid JSON: {cause}") from None
    except RecursionError:
        raise Malformed(start, TOO_DEEP) from None
    except ValueError:
        raise Malformed(start, "a number has too many digits") from None
    if text.count("[", start, end) + text.count("{", start, end) > MAX_NESTING:
        _check_nesting(value, start)
    return value, end


def _check_nesting(value: Any, start: int) -> None:
    level = [value]
    for _ in range(MAX_NESTING):
        level = [
            inner
            for outer in level
            if isinstance(outer, list | dict)
            for inner in (outer.values() if isinstance(outer, dict) else outer)
            if isinstance(inner, list | dict)
        ]
        if not level:
            return
    raise Malformed(start, TOO_DEEP)
