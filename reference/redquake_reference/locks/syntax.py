"""Reads a command's arguments by its usage line, such as `session name [WAIT wait-ms]`."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from redquake_reference.wire import Error

MAX_NAME_BYTES = 256
MAX_DURATION_MS = 24 * 60 * 60 * 1000
MIN_TTL_MS = 100
MIN_BEAT_MS = 50

_MAX_NUMBER = 2**63 - 1
_RANGES = {
    "ttl-ms": (MIN_TTL_MS, MAX_DURATION_MS),
    "lease-ms": (1, MAX_DURATION_MS),
    "wait-ms": (0, MAX_DURATION_MS),
    "beat-ms": (MIN_BEAT_MS, MAX_DURATION_MS),
    "token": (1, _MAX_NUMBER),
    "request-id": (1, _MAX_NUMBER),
    "protocol": (2, 3),
}
_OPTION = re.compile(r"\[([A-Z]+) ([a-z-]+)\]")
_OPTIONAL = re.compile(r"\[([a-z-]+)\]")


@dataclass(frozen=True)
class Usage:
    line: str

    @cached_property
    def name(self) -> bytes:
        return self.line.split()[0].encode()

    @cached_property
    def required(self) -> list[str]:
        return self.line.partition("[")[0].split()[1:]

    @cached_property
    def optional(self) -> list[str]:
        return _OPTIONAL.findall(self.line)

    @cached_property
    def options(self) -> dict[bytes, str]:
        return {word.encode(): field for word, field in _OPTION.findall(self.line)}

    def parse(self, arguments: list[bytes]) -> dict[str, Any]:
        """Values by their fields' names, with `_` for `-`. Raises an Error for the client."""
        positional = self.required + self.optional
        given = dict(zip(positional, arguments, strict=False))
        rest = arguments[len(positional) :]
        if len(arguments) < len(self.required) or (rest and not self.options):
            raise self._misuse("wrong number of arguments")
        for at in range(0, len(rest), 2):
            field = self.options.get(rest[at].upper())
            if field is None:
                raise self._misuse(f"unknown option {quoted(rest[at])}")
            if field in given or at + 1 == len(rest):
                raise self._misuse(f"{rest[at].upper().decode()} takes one value, once")
            given[field] = rest[at + 1]
        return {field.replace("-", "_"): _value(field, word) for field, word in given.items()}

    def _misuse(self, problem: str) -> Error:
        return Error(f"ERR {problem}; usage: {self.line}")


def quoted(word: bytes) -> str:
    return repr(word[:40])[1:]


def _value(field: str, word: bytes) -> bytes | int:
    if field not in _RANGES:
        if not 0 < len(word) <= MAX_NAME_BYTES:
            raise Error(f"ERR {field} must have 1 to {MAX_NAME_BYTES} bytes, not {len(word)}")
        return word
    low, high = _RANGES[field]
    if not (word.isdigit() and len(word) < 20 and low <= int(word) <= high):
        raise Error(f"ERR {field} must be a whole number from {low} to {high}, not {quoted(word)}")
    return int(word)
