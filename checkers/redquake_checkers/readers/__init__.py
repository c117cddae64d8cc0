"""Reads a history in any format, telling which by its content."""

import gzip
import io
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from redquake_checkers.entry import NumberedEntries
from redquake_checkers.limits import Limits
from redquake_checkers.readers import edn, json_text, log
from redquake_checkers.readers.records import DISCARDED, Malformed, Unfinished, read_records
from redquake_checkers.readers.source import Source
from redquake_core.errors import UsageError

STDIN = "-"

_GZIP_MAGIC = b"\x1f\x8b"
_JSON = re.compile(r'(\[\s*)?\{\s*"')
_EDN = re.compile(r"[\[({#]")


def source_name(path: str) -> str:
    return "stdin" if path == STDIN else path


def read_value(text: str, name: str) -> Any:
    """One value in JSON or EDN, such as an option's."""
    for parse in (json_text.parse, edn.parse):
        with suppress(Malformed, Unfinished):
            value, end = parse(text.strip(), 0)
            if end == len(text.strip()) and value is not DISCARDED:
                return value
    raise UsageError(f"{name} must be one value in JSON or EDN, such as 0, '\"a\"' or '[1 2]'")


def read_entries(path: str, limits: Limits) -> NumberedEntries:
    return chain.from_iterable(_read_batches(path, limits))


def _read_batches(path: str, limits: Limits) -> Iterator[NumberedEntries]:
    try:
        with ExitStack() as opened:
            source = Source(limits.run(_open, path, opened), limits)
            source.skip_blanks()
            if _JSON.match(source.text, source.at):
                yield from json_text.read_lines(source)
                yield from read_records(source, json_text.parse)
            elif _EDN.match(source.text, source.at):
                yield from read_records(source, edn.parse)
            else:
                yield from log.read_lines(source)
    except OSError as error:
        raise UsageError(f"{source_name(path)}: {error.strerror}") from None


def _open(path: str, opened: ExitStack) -> io.BufferedIOBase:
    file = sys.stdin.fileno() if path == STDIN else Path(path)
    stream = opened.enter_context(io.BufferedReader(io.FileIO(file, closefd=path != STDIN)))
    if stream.peek(2).startswith(_GZIP_MAGIC):
        return opened.enter_context(gzip.GzipFile(fileobj=stream))
    return stream
