"""Markdown in which users' text stays text."""

import html
import re
from collections.abc import Iterable, Sequence

from redquake_core.text import printable

# Marks, what would start a list, and what GitHub would turn into a link.
_ACTIVE = re.compile(
    r"[\\`*_\[\]|~#!$@]|^[-+=]|(?:(?<=http)|(?<=https)|(?<=ftp)):|(?<=www)\.",
    re.IGNORECASE,
)
_NUMBERED = re.compile(r"^\d+(?=[.)]( |$))")


def text(raw: str) -> str:
    escaped = _ACTIVE.sub(r"\\\g<0>", printable(raw).strip())
    return html.escape(_NUMBERED.sub(r"\g<0>\\", escaped), quote=False)


def block(lines: Iterable[str], language: str = "") -> str:
    body = "\n".join(map(printable, lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}{language}\n{body}\n{fence}"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    cells = [map(text, headings), ["---"] * len(headings), *(map(text, row) for row in rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)
