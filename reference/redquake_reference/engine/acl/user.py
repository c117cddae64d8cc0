"""A user: how it logs in, and its selectors."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from hmac import compare_digest

from redquake_reference.engine.acl.selector import Denial, RuleError, Selector
from redquake_reference.engine.errors import text
from redquake_reference.engine.table import Command, Table
from redquake_reference.engine.versions import Release
from redquake_reference.wire import Error

DEFAULT = b"default"

_HASH = re.compile(rb"[0-9a-f]{64}")


@dataclass(slots=True)
class User:
    """A change makes a new one."""

    name: bytes
    is_on: bool = False
    takes_any_password: bool = False
    hashes: list[bytes] = field(default_factory=list)
    payload_flag: bytes | None = None  # only shown: we check every payload
    selectors: list[Selector] = field(default_factory=lambda: [Selector()])
    is_limited: bool = True

    def accepts(self, password: bytes) -> bool:
        given = _hash(password)
        fits = self.takes_any_password or any(compare_digest(given, each) for each in self.hashes)
        return self.is_on and fits

    def denial(
        self, command: Command, arguments: Sequence[bytes], release: Release
    ) -> Denial | None:
        denials = [each.denial(command, arguments, release) for each in self.selectors]
        return max(filter(None, denials), key=lambda each: each[:2]) if all(denials) else None

    def changed(self, words: Sequence[bytes], table: Table) -> "User":
        selectors = [
            replace(each, commands=[*each.commands], keys={**each.keys}, channels={**each.channels})
            for each in self.selectors
        ]
        user = replace(self, hashes=[*self.hashes], selectors=selectors)
        for rule in list(_join_selectors(words)):
            try:
                user._apply(rule, table)
            except RuleError as error:
                raise Error(f"ERR Error in ACL SETUSER modifier '{text(rule)}': {error}") from None
        user.is_limited = not any(each.allows_everything for each in user.selectors)
        return user

    def _apply(self, rule: bytes, table: Table) -> None:
        word = rule.lower()
        if word in (b"on", b"off"):
            self.is_on = word == b"on"
        elif word in (b"nopass", b"resetpass"):
            self.hashes, self.takes_any_password = [], word == b"nopass"
        elif word in (b"sanitize-payload", b"skip-sanitize-payload"):
            self.payload_flag = word
        elif word == b"clearselectors":
            del self.selectors[1:]
        elif word == b"reset":
            self.selectors = [Selector()]
            for each in (b"off", b"resetpass", b"sanitize-payload"):
                self._apply(each, table)
        elif rule.startswith((b">", b"#", b"<", b"!")):
            self._change_password(rule[:1], rule[1:])
        elif rule.startswith(b"("):
            self.selectors.append(Selector())
            for each in rule[1:-1].split():
                self.selectors[-1].apply(each, table)
        elif rule:
            self.selectors[0].apply(rule, table)

    def _change_password(self, sign: bytes, word: bytes) -> None:
        digest = _hash(word) if sign in b"><" else word
        if not _HASH.fullmatch(digest):
            raise RuleError(
                "The password hash must be exactly 64 characters and contain only lowercase "
                "hexadecimal characters"
            )
        if sign in b">#":
            self.hashes = list(dict.fromkeys([*self.hashes, digest]))
            self.takes_any_password = False
        elif digest in self.hashes:
            self.hashes.remove(digest)
        else:
            raise RuleError("The password you are trying to remove from the user does not exist")


def password_rules(password: bytes) -> tuple[bytes, ...]:
    """What `requirepass` means for the default user."""
    return (b"resetpass", b">" + password) if password else (b"nopass",)


def _hash(password: bytes) -> bytes:
    return sha256(password).hexdigest().encode()


def _join_selectors(words: Sequence[bytes]) -> Iterator[bytes]:
    """A selector may come as several words."""
    opened: list[bytes] = []
    for word in words:
        if not opened and not word.startswith(b"("):
            yield word
            continue
        opened.append(word)
        if word.endswith(b")"):
            yield b" ".join(opened)
            opened = []
    if opened:
        raise Error(f"ERR Unmatched parenthesis in acl selector starting at '{text(opened[0])}'.")
