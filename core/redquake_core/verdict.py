"""What every kind of result has."""

import hashlib
import re
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Generic, Literal, TypeVar

import msgspec

Verdict = Literal["valid", "invalid", "unknown"]

EXIT_EXPECTED = 0
EXIT_FINDING = 1
EXIT_USAGE = 2
EXIT_UNKNOWN = 3

NOT_FINISHED = "interrupted before it was done"


class BaseResult(msgspec.Struct, kw_only=True, tag_field="kind"):
    name: str
    verdict: Verdict
    operations: int
    reason: str | None = None  # why the verdict is unknown, or what little a valid one rests on
    error: str | None = None  # bad input or an unreachable target: nothing was judged
    seed: int | None = None
    seconds: float = 0.0
    # `redquake report` sets these on what it carries over from an earlier run.
    run: str | None = None  # that run's folder
    version: str | None = None  # of the redquake that made it

    @property
    def exit_code(self) -> int:
        if self.error is not None:
            return EXIT_USAGE
        codes = {"valid": EXIT_EXPECTED, "invalid": EXIT_FINDING, "unknown": EXIT_UNKNOWN}
        return codes[self.verdict]


R_co = TypeVar("R_co", bound=BaseResult, covariant=True)


@dataclass(frozen=True)
class Outcome(Generic[R_co]):
    """A result, and the stories and histories that it names by path in the output folder."""

    result: R_co
    files: dict[str, bytes] = field(default_factory=dict)


def attach(files: dict[str, bytes], folder: str, name: str, content: bytes) -> str:
    """Add a file under a path that only this content has, so that no run overwrites another's."""
    wanted = PurePosixPath(name.replace("/", "-"))
    stem = "-".join(re.findall(r"[a-z0-9]+", wanted.stem.lower()))[:48]
    path = f"{folder}/{stem}-{hashlib.sha256(content).hexdigest()[:8]}{wanted.suffix}"
    files[path] = content
    return path
