"""A run of maps, bare or inside one vector or list: the outer form of both EDN and JSON."""

from collections.abc import Callable, Iterator
from typing import Any

from redquake_checkers.entry import BadHistory, NumberedEntries, to_entry
from redquake_checkers.readers.source import Source

_CLOSERS = {"[": "]", "(": ")"}
DISCARDED = object()


class Malformed(Exception):
    def __init__(self, position: int, cause: str) -> None:
        super().__init__(cause)
        self.position = position


class Unfinished(Exception):
    """The text ends inside a value."""


Parser = Callable[[str, int], tuple[Any, int]]  # (text, start) to (value or DISCARDED, end)


def read_records(source: Source, parse: Parser) -> Iterator[NumberedEntries]:
    closer = _CLOSERS.get(source.skip_blanks(), "")
    if closer:
        source.consume(source.at + 1)
    last_line = source.line
    while (following := source.skip_blanks()) != closer:
        if not following:
            raise BadHistory(last_line, f"the file is cut off: its closing {closer} is missing")
        line = source.line
        record = _parse_next(source, parse)
        last_line = source.line
        if record is not DISCARDED:
            yield ((line, to_entry(record, line)),)
    source.consume(source.at + len(closer))
    if source.skip_blanks():
        raise BadHistory(source.line, f"there is more text after the history's closing {closer}")


def _parse_next(source: Source, parse: Parser) -> Any:
    while True:
        try:
            record, end = parse(source.text, source.at)
        except Unfinished:
            if not source.fetch():
                cause = "the entry that starts here is cut off, or lacks a closing bracket or quote"
                raise BadHistory(source.line, cause) from None
        except Malformed as error:
            # On the last line at hand, the fault may be just where the block ends.
            on_last_line = source.text.find("\n", error.position) < 0
            if not (on_last_line and source.fetch()):
                line = source.line_at(error.position)
                start = f" (in the entry that starts on line {source.line})"
                raise BadHistory(line, f"{error}{start * (line != source.line)}") from None
        else:
            source.consume(end)
            return record
