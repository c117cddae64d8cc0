"""Jepsen's log lines: `INFO  jepsen.util - 3  :ok  :cas  [1 2]`, with any prefix or none.

Whichever logger wrote an operation, it is read. Other records are skipped, with the lines that
continue them, unless they may be an operation that was damaged.
"""

import re
from collections.abc import Iterator

from redquake_checkers.entry import BadHistory, Entry, Gaps, NumberedEntries
from redquake_checkers.readers import edn
from redquake_checkers.readers.records import Malformed, Unfinished
from redquake_checkers.readers.source import Source
from redquake_checkers.values import keyword
from redquake_core.history import NEMESIS

_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # in a log that was taken from a console
_TYPE = r":(?i:invoke|ok|fail|info)"
_OPERATION = re.compile(
    rf"(?<!\S)(\d{{1,18}}|:?[a-zA-Z][\w-]*+)\s++({_TYPE})\s++(\S++)\s++(\S.*)",
)
_PART_OF_OPERATION = re.compile(rf"(?<!\S)\d++\s++{_TYPE}(?!\S)")
_TYPE_COLUMN = re.compile(rf"\t{_TYPE} *\t")
_ENTRY_AS_MAP = re.compile(r'\{.*?type"?:? *[:"]invoke')
_RECORD = re.compile(
    r"""(?:[\d:,.TZ+ -]|\{\w+\}|\t)*+ (?:TRACE|DEBUG|INFO|WARN|ERROR|FATAL)\b \s*+
    (?: \[\d[^\]]*+\] .*? \s-\s (?P<console>\S++)   # [date] thread - logger
      | \[.*?\]\s (?P<file>\S+):(?!\S)              # [thread] logger:
      | .*? (?<!\S)(?P<old>\S++) \s-(?!\S)          # logger -
    )\s*+""",
    re.VERBOSE,
)
_DATE = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[-+]\d\d:?\d\d)?")
_OPERATION_LOGGERS = ("jepsen.util", "jepsen.print")
_STARTS_AS_OPERATION = re.compile(r"(?:\d+|:\w*)(?:\s+:|\s*$)|$")
_MAY_BE_CUT = re.compile(r"(?!(?:nil|true|false)$).*[^\])}\"]", re.DOTALL)
_NOT_A_LINE = "not EDN, JSON, or a whole line of a Jepsen log (process, type, function and value)"


def read_lines(source: Source) -> Iterator[NumberedEntries]:
    in_other_record = False
    while text := source.whole_lines():
        lines = _COLOUR.sub("", text).split("\n")
        # If the file ends in a newline, this line is empty.
        last_line = source.line + len(lines) - 2 if source.ended else None
        entries = []
        for line, words in enumerate(lines, source.line):
            if not words or words.isspace():
                continue
            if entry := _operation(words, line, line == last_line):
                entries.append((line, entry))
            else:
                _check_skippable(words, line, in_other_record, line == last_line)
            in_other_record = entry is None
        yield entries
        source.consume(source.at + len(text))


def _operation(text: str, line: int, lacks_newline: bool) -> Entry | None:
    fields = _OPERATION.search(text)
    if fields is None:
        return None
    prefix, (process, kind, f, rest) = text[: fields.start()], fields.groups()
    if process == ":type" or "{:" in prefix or '"' in prefix:  # an operation that is only quoted
        return None
    if keyword(process) == NEMESIS:
        entry, end = Entry(kind, process, f), 0
    else:
        try:
            if rest in ("n", "ni"):  # what is left of nil would pass for a symbol
                raise Unfinished
            value, end = edn.parse(rest, 0)  # an error message may follow
        except Unfinished:
            raise BadHistory(line, "the value is cut off") from None
        except Malformed as error:
            raise BadHistory(line, str(error)) from None
        entry = Entry(kind, int(process) if process.isdecimal() else process, f, value)
        if date := _DATE.search(prefix):
            entry.time = date[0]
        if lacks_newline and end == len(rest) and _MAY_BE_CUT.fullmatch(rest):
            entry.gaps = Gaps(may_be_cut=True)
    if _PART_OF_OPERATION.search(rest, end) or _PART_OF_OPERATION.search(prefix):
        raise BadHistory(line, "two operations are on one line, and the first may be cut off")
    return entry


def _check_skippable(text: str, line: int, in_other_record: bool, lacks_newline: bool) -> None:
    is_damaged: object
    if record := _RECORD.match(text):
        message = text[record.end() :].rstrip()
        is_damaged = _STARTS_AS_OPERATION.match(message) and (
            lacks_newline or ":" in message or record[record.lastgroup or 0] in _OPERATION_LOGGERS
        )
    else:
        is_cut = lacks_newline and re.match(r"\d|INFO", text)
        is_damaged = not in_other_record or is_cut or _ENTRY_AS_MAP.match(text)
    part = _PART_OF_OPERATION.search(text)
    if (
        is_damaged
        or _TYPE_COLUMN.search(text)
        or (part and not re.search(r'\{:|"', text[: part.start()]))
    ):
        raise BadHistory(line, _NOT_A_LINE)
