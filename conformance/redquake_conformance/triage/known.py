"""Known-differences files, in TOML."""

import json
import os
import re
import shutil
import textwrap
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec

from redquake_conformance.triage.causes import ANY_COMMAND
from redquake_core.conformance import CheckSettings, CommandSteps, ConformanceFinding
from redquake_core.errors import UsageError

KNOWN_FORMAT = 3  # format 2 has no `support`, and format 1 only `cause`, `reason` and `steps`
MAX_KNOWN_BYTES = 16 * 1024 * 1024

# The findings that `support` accepts, and not a `difference`.
GONE = "is no longer supported"
LISTED_IN_VAIN = "is unknown to the server, whose COMMAND table lists it"

# A mistake of this many commands is taken to reach those that no search has yet seen it in.
_COMMANDS_THAT_STAND_FOR_ALL = 8

_HEADER = f"""\
# Differences that `redquake conform --known` accepts. Delete an entry to have it fail again.
format = {KNOWN_FORMAT}
"""
_OLDER_FORMAT = re.compile(r"""((?:\A\ufeff?|[\r\n])[ \t]*["']?format["']?[ \t]*=[ \t]*)[12]\b""")


class KnownDifference(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    cause: str
    reason: str = ""  # the user's own words
    steps: CommandSteps | None = None  # without them, we cannot tell when it is fixed
    # These are a finding's. Without `keys`, the rest is learnt by running the steps.
    answer: str | None = None
    keys: list[Literal["missing", "present"]] | None = None
    wrong: list[str] = []
    commands: list[str] = []  # that share it; for a cause that starts with `*`, none means any
    check: str = ""  # the one that runs the steps, if they do not show it when sent in order
    settings: CheckSettings = {}  # for that check

    def replaces(self, old: "KnownDifference") -> bool:
        """An entry that says less about the same bug would go on accepting more."""
        says_more = self.keys is not None and old.keys is None
        return says_more and self.cause == old.cause and old.steps in (None, self.steps)


class KnownSupport(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """Commands and options, such as "GETEX" or "SET NX". A file's entries add up."""

    reason: str = ""
    unsupported: list[str] = []  # or denied
    probed: list[str] = []  # the target had all but the unsupported; of the rest we know nothing


Known = KnownDifference | KnownSupport


class _KnownFile(msgspec.Struct, forbid_unknown_fields=True):
    format: int
    difference: list[KnownDifference] = []
    support: list[KnownSupport] = []


def read_known(path: Path) -> list[Known]:
    file = _parse(_read_text(path), path)
    return [*file.difference, *file.support]


def check_writable(path: Path) -> None:
    """We add to a known-differences file, and replace nothing else."""
    if path.exists():
        read_known(path)
    needed = [path.resolve().parent, *([path] if path.exists() else [])]
    if not all(os.access(each, os.W_OK) for each in needed):
        raise UsageError(f"cannot write {path}: no such folder, or no permission")


def add_known(
    path: Path, findings: Sequence[ConformanceFinding], support: KnownSupport | None = None
) -> int:
    """Append what the file lacks, keeping its comments and reasons. Returns how many."""
    text = _read_text(path) if path.exists() else _HEADER
    file = _parse(text, path)
    new = [
        each
        for each in findings
        if not each.cause.endswith((GONE, LISTED_IN_VAIN))
        and not any(_lists(known, each) for known in file.difference)
    ]
    more = _beyond(support or KnownSupport(), file.support)
    added = "".join(map(_entry, new)) + _support_entry(more)
    if added or not path.exists():
        newline = "\r\n" if "\r\n" in text else "\n"
        text = _OLDER_FORMAT.sub(rf"\g<1>{KNOWN_FORMAT}", text, count=1)
        text += added.replace("\n", newline)
        _parse(text, path)
        _replace(path, text)
    return len(new) + len(more.unsupported)


def _beyond(support: KnownSupport, listed: Sequence[KnownSupport]) -> KnownSupport:
    unsupported = {name for entry in listed for name in entry.unsupported}
    probed = {name for entry in listed for name in entry.probed}
    return KnownSupport(
        unsupported=[name for name in support.unsupported if name not in unsupported],
        probed=[name for name in support.probed if name not in probed],
    )


def _support_entry(support: KnownSupport) -> str:
    if not (support.unsupported or support.probed):
        return ""
    unsupported = "".join(f"    {json.dumps(name)},\n" for name in support.unsupported)
    words = " ".join(f"{json.dumps(name)},".replace(" ", "\0") for name in support.probed)
    lines = textwrap.wrap(words, 96, break_on_hyphens=False)
    probed = "".join(f"    {line}\n" for line in lines).replace("\0", " ")
    return f'\n[[support]]\nreason = ""\nunsupported = [\n{unsupported}]\nprobed = [\n{probed}]\n'


def _lists(known: KnownDifference, finding: ConformanceFinding) -> bool:
    is_same = (known.cause, known.steps, known.answer) == (
        finding.cause,
        finding.steps,
        finding.answer,
    )
    needs_none = known.cause.startswith(ANY_COMMAND) or len(finding.commands) < 2
    has_commands = set(finding.commands) <= set(known.commands) if known.commands else needs_none
    return is_same and has_commands and known.keys is not None


def _replace(path: Path, text: str) -> None:
    """All at once, so that a full disk cannot take the user's comments."""
    real = path.resolve()
    draft = real.with_name(f".{real.name}.{os.getpid()}")
    try:
        draft.write_bytes(text.encode())
        if real.exists():
            shutil.copymode(real, draft)
        draft.replace(real)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def _entry(finding: ConformanceFinding) -> str:
    is_family = finding.cause.startswith(ANY_COMMAND)
    count = len(finding.commands)
    is_closed = count < _COMMANDS_THAT_STAND_FOR_ALL if is_family else count > 1
    fields = {
        "cause": finding.cause,
        "reason": "",
        "answer": finding.answer,
        "keys": finding.keys,
        "wrong": finding.wrong or None,
        "commands": finding.commands if is_closed else None,
        "check": finding.check or None,
    }
    lines = "".join(
        f"{name} = {msgspec.json.encode(value).decode()}\n".replace("\x7f", "\\u007f")
        for name, value in fields.items()
        if value is not None
    )
    lines += f"settings = {{ {_inline(finding.settings)} }}\n" if finding.settings else ""
    steps = "".join(f"    {{ {_inline(step)} }},\n" for step in finding.steps)
    return f"\n[[difference]]\n{lines}steps = [\n{steps}]\n"


def _inline(table: msgspec.Struct | CheckSettings) -> str:
    # JSON's strings, numbers and arrays are TOML's too, as long as the text is Latin-1.
    fields = msgspec.to_builtins(table).items()
    return ", ".join(f"{name} = {json.dumps(value)}" for name, value in fields)


def _read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8", newline="") as file:
            text = file.read(MAX_KNOWN_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    if len(text) > MAX_KNOWN_BYTES:
        raise UsageError(f"{path}: known differences may take at most {MAX_KNOWN_BYTES >> 20} MiB")
    return text


def _parse(text: str, path: Path) -> _KnownFile:
    try:
        fields = tomllib.loads(re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")))
        version = fields.get("format")
        if isinstance(version, int) and not 1 <= version <= KNOWN_FORMAT:
            raise UsageError(
                f"{path}: format {version!r} is unknown; this version reads 1 to {KNOWN_FORMAT}"
            )
        return msgspec.convert(fields, _KnownFile)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, RecursionError) as error:
        raise UsageError(f"{path}: not a file of known differences: {error}") from None
