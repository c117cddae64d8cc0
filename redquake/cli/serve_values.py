"""Reads the values that the options of `redquake serve` are given."""

import os
import re
from collections.abc import Sequence
from enum import StrEnum
from typing import TypeVar
from urllib.parse import unquote_to_bytes, urlsplit

from redquake_core.errors import UsageError
from redquake_reference.address import Address, format_address, parse_address
from redquake_reference.engine.config import parse_memory_bytes
from redquake_reference.proxy import ShardSpec

Choice = TypeVar("Choice", bound=StrEnum)

# No part of a password passes for a name, which is shown.
_NAMED = re.compile(r"(?:([^=/@]*)=(?=\w+://|[^@]*$))?(.*)", re.DOTALL)


class _Switch(StrEnum):
    YES = "yes"
    NO = "no"


def parse_switch(option: str, text: str) -> bool:
    return parse_choice(option, text, _Switch) is _Switch.YES


def parse_choice(option: str, text: str, choices: type[Choice]) -> Choice:
    try:
        return choices(text.lower())
    except ValueError:
        raise UsageError(f"{option} {text} is not one of {', '.join(choices)}") from None


def parse_size_bytes(text: str) -> int:
    try:
        return parse_memory_bytes(text)
    except ValueError:
        raise UsageError(f"--maxmemory {text} is not a size such as 100mb") from None


def parse_primary(text: str) -> Address:
    """Also as Redis's configuration has it, "HOST PORT", and as `serve` prints it."""
    host, _, port = ":".join(text.removeprefix("redis://").split()).rpartition(":")
    try:
        return parse_address(host.strip("[]"), port)
    except ValueError:
        raise UsageError("--replicaof needs HOST:PORT, such as 127.0.0.1:7000") from None


def parse_prefixes(rules: Sequence[str]) -> dict[bytes, str]:
    prefixes: dict[bytes, str] = {}
    for rule in rules:
        prefix, equals, name = rule.rpartition("=")
        if not equals:
            raise UsageError(f"--prefix {rule!r} is not PREFIX=SHARD, such as user:=shard-1")
        if prefixes.setdefault(os.fsencode(prefix), name) != name:
            raise UsageError(f"--prefix {prefix!r} is given two shards")
    return prefixes


def parse_backends(texts: Sequence[str]) -> list[ShardSpec]:
    return [_backend(text, number) for number, text in enumerate(texts, 1)]


def _backend(text: str, number: int) -> ShardSpec:
    """An error does not repeat the text, which may hold a password."""
    named = _NAMED.fullmatch(text)
    assert named is not None
    name, where = named.groups()
    try:
        parts = urlsplit(where if "://" in where else f"redis://{where}")
        address = parse_address(parts.hostname or "", str(parts.port))
    except ValueError:
        raise UsageError(
            f"--backend number {number} is not [NAME=]HOST:PORT "
            "or [NAME=]redis://[USER:PASSWORD@]HOST:PORT"
        ) from None
    if parts.scheme != "redis" or parts.path not in ("", "/", "/0") or parts.query:
        raise UsageError(f"--backend number {number}: the proxy uses database 0, over plain TCP")
    user, password = (
        unquote_to_bytes(os.fsencode(each or "")) for each in (parts.username, parts.password)
    )
    return ShardSpec(format_address(address) if name is None else name, address, user, password)
