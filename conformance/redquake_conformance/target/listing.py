"""What a target says it has, from its replies to COMMAND DOCS or COMMAND."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from redquake_reference.wire import Plain

_NAME = re.compile(rb"[!-~]{1,64}")
_SUBCOMMANDS_AT = 9


class Listed(NamedTuple):
    group: str = ""
    options: frozenset[str] = frozenset()


def from_docs(reply: Plain) -> dict[str, Listed]:
    """Empty if the reply has another shape."""
    listing = {}
    for name, docs in _fields(reply).items():
        for full_name, entry in (
            _fields(_fields(docs).get(b"subcommands")) or {name: docs}
        ).items():
            if _is_name(full_name) and (fields := _fields(entry)):
                group = fields.get(b"group", b"")
                group_name = group.decode() if _is_name(group) else ""
                listing[_shown(full_name)] = Listed(group_name, frozenset(_tokens(fields)))
    return listing


def from_table(reply: Plain) -> dict[str, Listed]:
    listing = {}
    for row in reply if isinstance(reply, list) else ():
        if isinstance(row, list) and row and _is_name(row[0]):
            subcommands = from_table(row[_SUBCOMMANDS_AT]) if len(row) > _SUBCOMMANDS_AT else {}
            listing.update(subcommands or {_shown(row[0]): Listed()})
    return listing


def _fields(reply: Plain) -> dict[bytes, Plain]:
    pairs = zip(reply[::2], reply[1::2], strict=False) if isinstance(reply, list) else ()
    return {name: value for name, value in pairs if isinstance(name, bytes)}


def _tokens(fields: dict[bytes, Plain]) -> Iterator[str]:
    arguments = fields.get(b"arguments")
    for argument in map(_fields, arguments if isinstance(arguments, list) else ()):
        if _is_name(token := argument.get(b"token", b"")):
            yield token.decode().upper()
        yield from _tokens(argument)


def _is_name(word: Plain) -> bool:
    return isinstance(word, bytes) and _NAME.fullmatch(word) is not None


def _shown(name: bytes) -> str:
    return name.decode().upper().replace("|", " ")
