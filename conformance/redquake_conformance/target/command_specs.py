"""How a server describes its commands: flags and key specs by COMMAND, arguments by its DOCS."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from redquake_conformance.replies import MISSHAPEN, plain
from redquake_conformance.story.steps import Words
from redquake_conformance.target.listing import LISTING_BYTES, fields_of, is_name, shown
from redquake_conformance.target.target import Target
from redquake_reference.wire import Plain

_MAX_DEPTH = 8
_MAX_ARITY = 32


class Argument(NamedTuple):
    name: str
    type: str  # such as key, string, integer, pure-token, oneof or block
    token: bytes = b""
    flags: frozenset[str] = frozenset()  # optional, multiple, multiple_token
    parts: tuple["Argument", ...] = ()

    @property
    def tokens(self) -> set[bytes]:
        own = {self.token.upper()} if self.token else set()
        return own.union(*(part.tokens for part in self.parts))


class CommandSpec(NamedTuple):
    name: str  # such as "VADD" or "XINFO GROUPS"
    group: str
    module: str
    marks: frozenset[str]  # its flags, ACL categories and tips, in lower case
    arguments: tuple[Argument, ...]
    key_range: tuple[int, int, int]  # the first, the last and the step
    key_specs: list[Plain]

    @property
    def words(self) -> Words:
        return tuple(self.name.encode().split())

    @property
    def tokens(self) -> set[bytes]:
        return Argument("", "block", parts=self.arguments).tokens

    @property
    def may_write(self) -> bool:
        return "readonly" not in self.marks

    def key_positions(self, command: Words) -> list[int] | None:
        """None if the server does not say where all of them are."""
        if not self.key_specs:
            first, last, step = self.key_range
            if "movablekeys" in self.marks:
                return None
            end = len(command) + last if last < 0 else min(last, len(command) - 1)
            return list(range(first, end + 1, max(step, 1))) if first > 0 else []
        try:
            found = {at for each in self.key_specs for at in _positions(fields_of(each), command)}
        except (*MISSHAPEN, ArithmeticError):
            return None
        return sorted(found)


Specs = Mapping[str, CommandSpec]


def spec_for(command: Words, specs: Specs) -> CommandSpec | None:
    names = (b" ".join(command[:count]).upper().decode("latin-1") for count in (2, 1))
    return next((specs[name] for name in names if name in specs), None)


def read_specs(server: Target) -> dict[str, CommandSpec]:
    """Empty if it does not answer COMMAND."""
    server.memory.spend(LISTING_BYTES)
    table, docs = server.ask(b"COMMAND"), server.ask(b"COMMAND", b"DOCS")
    rows = plain(table) if isinstance(table, list) else []
    return {spec.name: spec for spec in _specs(rows, plain(docs) if isinstance(docs, list) else [])}


def _specs(rows: Plain, docs: Plain) -> Iterator[CommandSpec]:
    by_name = {name.lower(): fields_of(entry) for name, entry in fields_of(docs).items()}
    for row in rows:
        with contextlib.suppress(*MISSHAPEN):
            name, arity, flags, first, last, step, *rest = row
            padded: list[Plain] = [*rest, [], [], [], []]
            categories, tips, key_specs, subcommands = padded[:4]
            own = by_name.get(name.lower(), {})
            if subcommands:
                yield from _specs(subcommands, own.get(b"subcommands"))
            elif is_name(name):
                yield CommandSpec(
                    shown(name),
                    _text(own.get(b"group")),
                    _text(own.get(b"module")),
                    frozenset(map(_text, (*flags, *categories, *tips))),
                    _arguments(own.get(b"arguments")) or _by_arity(arity, name.count(b"|") + 1),
                    (int(first), int(last), int(step)),
                    list(key_specs),
                )


def _arguments(listing: Plain, depth: int = 0) -> tuple[Argument, ...]:
    return tuple(
        Argument(
            _text(each.get(b"name")),
            _text(each.get(b"type")),
            bytes(each.get(b"token") or b""),
            frozenset(map(_text, each.get(b"flags") or ())),
            _arguments(each.get(b"arguments"), depth + 1),
        )
        for each in map(fields_of, listing if listing and depth < _MAX_DEPTH else ())
    )


def _by_arity(arity: int, name_words: int) -> tuple[Argument, ...]:
    """Many modules have no docs. The key specs still say which of these words are keys."""
    count = min(abs(arity), _MAX_ARITY) - name_words
    more = Argument("more", "string", flags=frozenset({"optional", "multiple"}))
    return (*(Argument(str(at), "string") for at in range(count)), *[more] * (arity < 0))


def _positions(key_spec: dict[bytes, Plain], command: Words) -> range:
    """Raises one of MISSHAPEN for a spec of an unknown type, or one that may miss keys."""
    if b"incomplete" in key_spec.get(b"flags", ()):
        raise ValueError("incomplete")
    begin, find = (
        fields_of(fields_of(key_spec[part])[b"spec"]) for part in (b"begin_search", b"find_keys")
    )
    size = len(command)
    if b"index" in begin:
        start = begin[b"index"]
    else:
        origin, keyword = begin[b"startfrom"], begin[b"keyword"].upper()
        places = range(origin, size) if origin >= 0 else range(size + origin, 0, -1)
        start = next((at + 1 for at in places if command[at].upper() == keyword), size)
    if start >= size:
        return range(0)
    step = find[b"keystep"]
    if b"keynumidx" in find:
        first, count = start + find[b"firstkey"], int(command[start + find[b"keynumidx"]])
        return range(first, min(first + count * step, size), step)
    last = find[b"lastkey"]
    end = start + last if last >= 0 else start + (size - start) // (find[b"limit"] or 1) + last
    return range(start, min(end + 1, size), step)


def _text(word: Plain) -> str:
    return word.decode().lower() if is_name(word) else ""
