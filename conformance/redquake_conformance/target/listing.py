"""What a target says it has, from its replies to COMMAND DOCS or COMMAND."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from redquake_reference.wire import Plain

LISTING_BYTES = 1_000_000  # what either reply takes of a server's memory

_NAME = re.compile(rb"[!-~]{1,64}")
_SUBCOMMANDS_AT = 9


class Listed(NamedTuple):
    group: str = ""
    options: frozenset[str] = frozenset()


def from_docs(reply: Plain) -> dict[str, Listed]:
    """Empty if the reply has another shape."""
    listing = {}
    for name, docs in fields_of(reply).items():
        for full_name, entry in (
            fields_of(fields_of(docs).get(b"subcommands")) or {name: docs}
        ).items():
            if is_name(full_name) and (fields := fields_of(entry)):
                group = fields.get(b"group", b"")
                group_name = group.decode() if is_name(group) else ""
                listing[shown(full_name)] = Listed(group_name, frozenset(_tokens(fields)))
    return listing


def from_table(reply: Plain) -> dict[str, Listed]:
    listing = {}
    for row in reply if isinstance(reply, list) else ():
        if isinstance(row, list) and row and is_name(row[0]):
            subcommands = from_table(row[_SUBCOMMANDS_AT]) if len(row) > _SUBCOMMANDS_AT else {}
            listing.update(subcommands or {shown(row[0]): Listed()})
    return listing


def fields_of(reply: Plain) -> dict[bytes, Plain]:
    pairs = zip(reply[::2], reply[1::2], strict=False) if isinstance(reply, list) else ()
    return {name: value for name, value in pairs if isinstance(name, bytes)}


def _tokens(fields: dict[bytes, Plain]) -> Iterator[str]:
    arguments = fields.get(b"arguments")
    for argument in map(fields_of, arguments if isinstance(arguments, list) else ()):
        if is_name(token := argument.get(b"token", b"")):
            yield token.decode().upper()
        yield from _tokens(argument)


def is_name(word: Plain) -> bool:
    return isinstance(word, bytes) and _NAME.fullmatch(word) is not None


def shown(name: bytes) -> str:
    return name.decode().upper().replace("|", " ")
