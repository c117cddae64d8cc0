"""What each kind of result hands to the terminal summary and to JUnit.

All text here is raw. The writers escape it, so users' text may go in as it is.
"""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Line:
    """One line of the terminal summary. It is never wrapped."""

    text: str
    style: Literal["plain", "strong", "faint"] = "plain"


@dataclass(frozen=True)
class Case:
    """One JUnit test case."""

    name: str
    state: Literal["passed", "failure", "error", "skipped"] = "passed"
    message: str = ""
    details: tuple[str, ...] = ()  # lines


def replay_command(folder: Path, story: str, *options: str) -> str:
    """The shell line that plays a story, given its path within the output folder."""
    path = str(folder / story)
    return shlex.join(["redquake", "replay", f"./{path}" if path[0] == "-" else path, *options])
