"""Known-differences files, in TOML."""

import json
import os
import tomllib
from collections.abc import Sequence
from pathlib import Path

import msgspec

from redquake_core.conformance import CommandSteps, ConformanceFinding
from redquake_core.errors import UsageError

KNOWN_FORMAT = 1
MAX_KNOWN_BYTES = 16 * 1024 * 1024

_HEADER = f"""\
# Differences that `redquake conform --known` accepts. Delete an entry to have it fail again.
format = {KNOWN_FORMAT}
"""


class KnownDifference(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    cause: str
    reason: str = ""  # the user's own words
    steps: CommandSteps | None = None  # without them, we cannot tell when it is fixed


class _KnownFile(msgspec.Struct, forbid_unknown_fields=True):
    format: int
    difference: list[KnownDifference] = []


def read_known(path: Path) -> list[KnownDifference]:
    return _parse(_read_text(path), path)


def check_writable(path: Path) -> None:
    """We add to a known-differences file, and replace nothing else."""
    if path.exists():
        read_known(path)
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise UsageError(f"cannot write {path}: no such folder, or no permission")


def add_known(path: Path, findings: Sequence[ConformanceFinding]) -> int:
    """Append what the file lacks, keeping its comments and reasons. Returns how many."""
    text = _read_text(path) if path.exists() else _HEADER
    listed = {known.cause for known in _parse(text, path)}
    new = [finding for finding in findings if finding.cause not in listed]
    addition = "".join(map(_entry, new))
    _parse(text + addition, path)
    try:
        with path.open("a", encoding="utf-8") as file:
            file.write(addition if file.tell() else text + addition)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    return len(new)


def _entry(finding: ConformanceFinding) -> str:
    fields = f'cause = {json.dumps(finding.cause)}\nreason = ""\n'
    steps = "".join(f"    {{ {_inline(step)} }},\n" for step in finding.steps)
    return f"\n[[difference]]\n{fields}steps = [\n{steps}]\n"


def _inline(step: msgspec.Struct) -> str:
    # JSON's strings, numbers and arrays are TOML's too, as long as the text is Latin-1.
    fields = msgspec.to_builtins(step).items()
    return ", ".join(f"{name} = {json.dumps(value)}" for name, value in fields)


def _read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_KNOWN_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    if len(text) > MAX_KNOWN_BYTES:
        raise UsageError(f"{path}: known differences may take at most {MAX_KNOWN_BYTES >> 20} MiB")
    return text


def _parse(text: str, path: Path) -> list[KnownDifference]:
    try:
        fields = tomllib.loads(text)
        version = fields.get("format")
        if isinstance(version, int) and version != KNOWN_FORMAT:
            raise UsageError(
                f"{path}: format {version!r} is unknown; this version reads {KNOWN_FORMAT}"
            )
        return msgspec.convert(fields, _KnownFile).difference
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, RecursionError) as error:
        raise UsageError(f"{path}: not a file of known differences: {error}") from None
