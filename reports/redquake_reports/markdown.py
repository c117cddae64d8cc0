"""Markdown in which users' text stays text."""

import html
import re
from collections.abc import Iterable, Sequence

from redquake_core.text import printable

# Marks, what would start a list, and what GitHub would turn into a link.
_ACTIVE = re.compile(
    r"[\\`*_\[\]|~#!$@]|^[-+=]|(?<=\d)[.)](?= )|(?:(?<=http)|(?<=https)|(?<=ftp)):|(?<=www)\.",
    re.IGNORECASE,
)


def text(raw: str) -> str:
    return html.escape(_ACTIVE.sub(r"\\\g<0>", printable(raw).strip()), quote=False)


def block(lines: Iterable[str], language: str = "") -> str:
    body = "\n".join(map(printable, lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}{language}\n{body}\n{fence}"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    cells = [map(text, headings), ["---"] * len(headings), *(map(text, row) for row in rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)
