"""One cause for each bug, however often and by whatever route it is met."""

from dataclasses import dataclass, field
from typing import NamedTuple

from redquake_conformance.compare import SEVERITIES, Mismatch
from redquake_conformance.difference import Difference
from redquake_conformance.generators.syntax import KEYWORDS, PLAIN_KEYWORDS
from redquake_conformance.judge import BREAKS_WATCH, MISSED_BY_WATCH
from redquake_conformance.steps import name_of

ANY_COMMAND = "*"

# A mistake that this many commands make alike lies in something that they share.
_COMMANDS_IN_A_FAMILY = 4
_SHARED_MISTAKES = (
    "closes the connection after an error",
    "closes the connection in place of an error",
    "puts ERR before",
    'lacks the error "value is not',
)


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
        shared = severity == "type" or detail.startswith(_SHARED_MISTAKES)
        if shared or self.mismatch in (MISSED_BY_WATCH, BREAKS_WATCH):
            return Cause(ANY_COMMAND, (), self.mismatch)
        return None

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
    output: list[str] = field(default_factory=list)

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

    def __contains__(self, cause: Cause) -> bool:
        return cause in self._cases or cause.family in self._cases

    def explaining(self, cause: Cause) -> Case | None:
        """The case that a difference, before it is shrunk, most likely belongs to."""
        if cause.family in self._cases:
            return self._cases[cause.family]
        return next(
            (
                case
                for known, case in self._cases.items()
                if (known.command, known.mismatch) == (cause.command, cause.mismatch)
                and set(known.options) <= set(cause.options)
            ),
            None,
        )

    def add(self, case: Case) -> bool:
        """Whether its cause is new."""
        family = case.cause.family
        old = self._cases.get(family if family in self._cases else case.cause)
        if old is not None:
            old.commands |= case.commands
            return False
        self._cases[case.cause] = case
        kin = [each for each in self._cases.values() if family and each.cause.family == family]
        commands = {command for each in kin for command in each.commands}
        if family is not None and (len(commands) >= _COMMANDS_IN_A_FAMILY or family == case.cause):
            for each in kin:
                del self._cases[each.cause]
            plainest = min((each.difference for each in kin), key=_size)
            self._cases[family] = Case(family, plainest, commands)
        return True


def _size(difference: Difference) -> tuple[int, int]:
    steps = [*difference.steps, *difference.read]
    return len(steps), sum(len(word) + 1 for step in steps for word in step.command)
