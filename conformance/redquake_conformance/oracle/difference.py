"""One place where the target departs from an oracle, and the command to blame."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from redquake_conformance.oracle.compare import Mismatch
from redquake_conformance.story.steps import Step, Words, may_block, name_of
from redquake_conformance.target.safety import called_command
from redquake_core.conformance import CheckSettings, Race
from redquake_reference.redirects import is_redirect
from redquake_reference.wire import Plain, Reply
from redquake_worlds.external.connection import Breakage, Broken

HANGS_UP_INSTEAD_OF_ERROR = Mismatch("hang", "closes the connection in place of an error")
HANGS_UP_AFTER_ERROR = Mismatch("hang", "closes the connection after an error")
CRASH = Mismatch("crash", "brings the server down")


Reads = list[Words]
Way = Callable[[bytes, Callable[..., Plain]], Reads]  # from a bare key, and a peek at the model


class Aspect(NamedTuple):
    """Something about a key that can be read back, such as its value or its TTL."""

    name: str
    ways: list[Way]
    # If a target always gets this wrong, we can stop reading it and still test the rest.
    dispensable: bool = False


class NotJudged(Exception):
    """Nothing can be concluded from here on in this run."""


@dataclass(slots=True)
class Difference:
    mismatch: Mismatch
    culprit: Words
    expected: Reply | str  # a str where it is not a reply
    actual: Reply | Broken
    client: int  # the one that saw it
    ends_run: bool = True
    guessed: bool = False  # the culprit is only the likeliest of several commands
    aspect: Aspect | None = None  # of the key, if a read-back saw it
    read: Sequence[Step] = ()  # that read-back
    output: Sequence[str] = ()  # the last lines of a target that we started, if it crashed
    remarks: Sequence[str] = ()  # what else a reader must do to see it
    # The run fills these in.
    steps: Sequence[Step] = ()
    prefix: bytes = b""
    protocol: int = 2
    had_keys: bool | None = None  # whether any key of the culprit existed; None if we cannot say
    # Where the steps, sent in order, do not show it: the check that replays them, and how.
    check: str = ""
    settings: CheckSettings = field(default_factory=dict)
    way: str = ""  # what tells it from other bugs with its cause, if the check knows
    race: Race | None = None

    @property
    def blamed(self) -> Words:
        """The culprit, or the command that it is a script for."""
        return called_command(self.culprit) or self.culprit

    @property
    def command(self) -> str:
        return name_of(self.blamed)

    @property
    def is_silence(self) -> bool:
        return isinstance(self.actual, Broken) and self.actual.how is Breakage.SILENT

    @property
    def is_hang_up(self) -> bool:
        return isinstance(self.actual, Broken) and self.actual.how is Breakage.CLOSED

    @property
    def may_be_misrouted(self) -> bool:
        """Whether it could come of a layout that has changed since we learnt it."""
        return any(map(is_redirect, (self.expected, self.actual))) or self.is_hang_up

    @property
    def may_be_a_race(self) -> bool:
        return self.is_silence or may_block(self.culprit)
