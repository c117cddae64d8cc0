"""Jepsen's log lines: `INFO  jepsen.util - 3  :ok  :cas  [1 2]`, with or without the prefix."""

import re
from collections.abc import Iterator

from redquake_checkers.entry import BadHistory, Entry, NumberedEntries
from redquake_checkers.readers import edn
from redquake_checkers.readers.records import Malformed, Unfinished
from redquake_checkers.readers.source import Source
from redquake_checkers.values import keyword
from redquake_core.history import NEMESIS

_LOG_RECORD = re.compile(r"(?:[\d:,. -]*+)(?:TRACE|DEBUG|INFO|WARN|ERROR)\b.*? - ")
_OUR_LOGGER = re.compile(r"jepsen\.(?:util|print)(?: -|:)?\s*")
_OPERATION = re.compile(r"(\d{1,18}|:?[a-zA-Z][\w-]*)\s+(:[a-zA-Z]+)\s+(\S+)\s+(\S.*)")
_STARTS_AS_OPERATION = re.compile(r"[\d:]|$")


def read_lines(source: Source) -> Iterator[NumberedEntries]:
    while text := source.whole_lines():
        lines = enumerate(text.split("\n"), source.line)
        yield [(line, entry) for line, words in lines if (entry := _parse(words.strip(), line))]
        source.consume(source.at + len(text))


def _parse(text: str, line: int) -> Entry | None:
    if not text:
        return None
    logger = _OUR_LOGGER.search(text)
    if logger is None and _LOG_RECORD.match(text):
        return None
    message = text[logger.end() :] if logger else text
    fields = _OPERATION.fullmatch(message)
    if fields is None:
        if logger and not _STARTS_AS_OPERATION.match(message):
            return None
        raise BadHistory(
            line,
            "not EDN, JSON, or a whole line of a Jepsen log (process, type, function and value)",
        )
    process, kind, f, rest = fields.groups()
    if keyword(process) == NEMESIS:
        return Entry(kind, process, f)
    try:
        if rest in ("n", "ni"):  # what is left of nil would pass for a symbol
            raise Unfinished
        value, _ = edn.parse(rest, 0)  # an error message may follow
    except Unfinished:
        raise BadHistory(line, "the value is cut off") from None
    except Malformed as error:
        raise BadHistory(line, str(error)) from None
    return Entry(kind, int(process) if process.isdecimal() else process, f, value)
