"""What each kind of result hands to the writers.

All text here is raw. The writers escape it, so users' text may go in as it is.
"""

from dataclasses import dataclass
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


@dataclass(frozen=True)
class Gist:
    """A finding in brief."""

    identity: str  # the same whenever it is found again
    title: str
    sentence: str
