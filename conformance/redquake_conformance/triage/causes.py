"""One cause for each bug, however often and by whatever route it is met."""

from dataclasses import dataclass
from typing import NamedTuple

from redquake_conformance.generators.syntax import KEYWORDS, PLAIN_KEYWORDS
from redquake_conformance.oracle.compare import SEVERITIES, UNEXPECTED_ERROR, WRONG_VALUE, Mismatch
from redquake_conformance.playing.difference import Difference
from redquake_conformance.playing.judge import BREAKS_WATCH, MISSED_BY_WATCH
from redquake_conformance.steps import name_of

ANY_COMMAND = "*"

# A mistake that this many commands make alike lies in something that they share.
_COMMANDS_IN_A_FAMILY = 4
_WRONG_OUTCOMES = (WRONG_VALUE.detail, "leaves the wrong", "loses the TTL", "keeps the TTL")


class Cause(NamedTuple):
    command: str
    options: tuple[str, ...]
    mismatch: Mismatch

    @classmethod
    def of(cls, difference: Difference) -> "Cause":
        """Of a shrunk difference, this names only what is needed to show it."""
        name = name_of(difference.culprit)
        words = {word.upper() for word in difference.culprit[1:]}
        used = {word.decode() for word in words.intersection(KEYWORDS.get(name, ()))}
        options = sorted(used - PLAIN_KEYWORDS.get(name, set()))
        return cls(name, tuple(options), difference.mismatch)

    @property
    def family(self) -> "Cause | None":
        severity, detail = self.mismatch
        # The others say too little to suggest that two commands have one cause.
        shared = severity in ("type", "error") and self.mismatch != UNEXPECTED_ERROR
        shared |= severity == "hang" and detail.endswith("an error")
        if shared or self.mismatch in (MISSED_BY_WATCH, BREAKS_WATCH):
            return Cause(ANY_COMMAND, (), self.mismatch)
        return None

    def covers(self, other: "Cause") -> bool:
        return other.is_listed_as(str(self))

    def is_listed_as(self, text: str) -> bool:
        """Whether the cause that `text` names, as a known-differences file does, covers this one.

        A mistake that needs few options is also made, as a rule, when more are given. And a
        mishandled option shows now in the reply, and now in the data.
        """
        subject, _, detail = text.partition(": ")
        if subject == ANY_COMMAND or not f"{subject} ".startswith(f"{self.command} "):
            return subject == ANY_COMMAND and detail == self.mismatch.detail
        options = set(subject.removeprefix(self.command).split())
        both_wrong = all(
            each.startswith(_WRONG_OUTCOMES) for each in (detail, self.mismatch.detail)
        )
        same_mistake = detail == self.mismatch.detail or (both_wrong and bool(options))
        return same_mistake and options <= set(self.options)

    def __str__(self) -> str:
        """Known-differences files hold this text, so it must not change between releases."""
        return f"{' '.join((self.command, *self.options))}: {self.mismatch.detail}"


@dataclass
class Case:
    """A cause, with the best difference that shows it."""

    cause: Cause
    difference: Difference
    commands: set[str]
    shrunk: bool = True

    @property
    def rank(self) -> tuple[int, int, str]:
        severity = SEVERITIES.index(self.cause.mismatch.severity)
        return severity, len(self.difference.steps), str(self.cause)


class Casebook:
    def __init__(self) -> None:
        self._cases: dict[Cause, Case] = {}

    @property
    def cases(self) -> list[Case]:
        """Worst first."""
        return sorted(self._cases.values(), key=lambda case: case.rank)

    def covering(self, cause: Cause) -> Case | None:
        return next((case for case in self._cases.values() if case.cause.covers(cause)), None)

    def add(self, case: Case) -> bool:
        """Whether its cause is new."""
        if (old := self.covering(case.cause)) is not None:
            old.commands |= case.commands
            return False
        family = case.cause.family
        kin = [
            each for each in (*self._cases.values(), case) if family and each.cause.family == family
        ]
        if (
            family is not None
            and len({each.cause.command for each in kin}) >= _COMMANDS_IN_A_FAMILY
        ):
            plainest = min((each.difference for each in kin), key=_size)
            case = Case(family, plainest, case.commands)
        for covered in [cause for cause in self._cases if case.cause.covers(cause)]:
            case.commands |= self._cases.pop(covered).commands
        self._cases[case.cause] = case
        return True


def _size(difference: Difference) -> tuple[int, int]:
    steps = [*difference.steps, *difference.read]
    return len(steps), sum(len(word) + 1 for step in steps for word in step.command)
