"""One cause for each bug, however often and by whatever route it is met."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple

from redquake_conformance.generate.syntax import KEYWORDS, PLAIN_KEYWORDS
from redquake_conformance.oracle.compare import (
    ERR_BEFORE_CODE,
    SEVERITIES,
    UNEXPECTED_ERROR,
    WRONG_VALUE,
    Mismatch,
)
from redquake_conformance.oracle.difference import (
    HANGS_UP_AFTER_ERROR,
    HANGS_UP_INSTEAD_OF_ERROR,
    Difference,
)
from redquake_conformance.oracle.engine.judge import BREAKS_WATCH, MISSED_BY_WATCH
from redquake_conformance.oracle.notices import OF_NOTICES
from redquake_conformance.story.steps import name_of
from redquake_conformance.triage.attribution import IN_SENDING
from redquake_conformance.triage.traits import Traits, is_large

ANY_COMMAND = "*"

# A mistake that this many commands make alike lies in something that they share.
COMMANDS_IN_A_FAMILY = 4
_IN_ERROR_HANDLING = (ERR_BEFORE_CODE, HANGS_UP_AFTER_ERROR, HANGS_UP_INSTEAD_OF_ERROR)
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
        severity = self.mismatch.severity
        # The others say too little to suggest that two commands have one cause.
        shared = severity in ("type", "error") and self.mismatch != UNEXPECTED_ERROR
        shared |= self.is_in_error_handling
        if shared or self.mismatch in (MISSED_BY_WATCH, BREAKS_WATCH, *OF_NOTICES):
            return Cause(ANY_COMMAND, (), self.mismatch)
        return None

    @property
    def is_in_error_handling(self) -> bool:
        """Whether the mistake lies in how errors are sent, whichever command has failed."""
        return self.mismatch in _IN_ERROR_HANDLING

    @property
    def is_of_any_command(self) -> bool:
        """Whether it reaches commands that it was not seen in."""
        return self.is_in_error_handling or self.mismatch in IN_SENDING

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


@dataclass(eq=False)
class Case:
    """One bug, with the best difference that shows it."""

    cause: Cause
    difference: Difference
    commands: set[str]
    traits: Traits = field(default_factory=Traits)
    answer: str | None = None  # what its story always gets
    shrunk: bool = True
    is_shortest: bool = True  # if the time ran out, its story may not need its size or options
    is_known: bool = False
    server_bug: str = ""  # of a known one that is not the user's, but in our own list
    is_avoided: bool = False  # the search sends nothing more that could show that bug
    has_recurred: bool = False  # the search met it again
    known_commands: frozenset[str] = frozenset()  # of a known family, if they were stored
    siblings: list[Cause] = field(default_factory=list)  # kindred commands that do the same

    @classmethod
    def reported(cls, found: Difference) -> "Case":
        """Of a difference that its check has confirmed and shrunk."""
        traits = Traits(wrong=frozenset(filter(None, [found.way])))
        return cls(Cause.of(found), found, {found.command}, traits)

    def add_siblings(self, siblings: Iterable[Cause]) -> None:
        self.siblings += siblings
        self.commands |= {each.command for each in self.siblings}

    def resembles(self, found: Difference) -> bool:
        """Whether `found` may be this bug, with data and options that it does not need."""
        if self.is_avoided:
            return False
        cause = Cause.of(replace(found, culprit=found.blamed))
        if self.known_commands and cause.command not in self.known_commands:
            return False
        pairs = product((self.cause, *self.siblings), (cause, Cause.of(found)))
        is_covered = any(own.covers(its) for own, its in pairs)
        return is_covered and self.traits.allow(found)

    def covers(self, found: Difference) -> bool:
        """Whether `found`, as it stands, is this bug. If not, it may be once it is shrunk."""
        if not self.resembles(found):
            return False
        if self.cause.command == ANY_COMMAND or not self.shrunk:
            return True
        is_worse = _rank_of(found.mismatch) < _rank_of(self.cause.mismatch)
        if is_worse and not self.is_known:  # it takes this one's place
            return False
        is_outcome = found.mismatch.severity in ("state", "value")
        # A known entry has only the names of a check's siblings, and not their options.
        is_named = bool(self.difference.check) and found.command != self.cause.command
        if is_outcome and Cause.of(found).options and not (self.cause.options or is_named):
            return False
        return is_large(list(found.steps)) == is_large(list(self.difference.steps))

    @property
    def rank(self) -> tuple[int, int, str]:
        return _rank_of(self.cause.mismatch), len(self.difference.steps), str(self.cause)


class Casebook:
    def __init__(self) -> None:
        self._cases: list[Case] = []

    @property
    def cases(self) -> list[Case]:
        """Worst first."""
        return sorted(self._cases, key=lambda case: case.rank)

    def resembling(self, found: Difference) -> Case | None:
        return next((case for case in self._cases if case.resembles(found)), None)

    def covering(self, found: Difference) -> Case | None:
        return next((case for case in self._cases if case.covers(found)), None)

    def became_another_bug(self, before: Difference, after: Difference) -> bool:
        """Whether a step of shrinking has left one bug for another that we already have."""
        return any(
            case.resembles(after) and not case.traits.allow(before)
            for case in self._cases
            if case.cause.command == before.command == after.command
        )

    def add(self, case: Case) -> None:
        """Known cases join no family, so that none takes in a new bug or turns into one."""
        if not case.is_known:
            case = self._family_of(case) or case
        for each in self._new:
            is_exact = each.shrunk and each.is_shortest
            if (case.covers if is_exact else case.resembles)(each.difference):
                case.commands |= each.commands
                self._cases.remove(each)
        self._cases.append(case)

    @property
    def _new(self) -> list[Case]:
        return [case for case in self._cases if not case.is_known]

    def _family_of(self, case: Case) -> Case | None:
        family = case.cause.family
        kin = [each for each in (*self._new, case) if each.cause.family == family]
        names = {cause.command for each in kin for cause in (each.cause, *each.siblings)}
        if family is None or len(names) < COMMANDS_IN_A_FAMILY:
            return None
        plainest = min(kin, key=lambda each: _size(each.difference))
        return Case(family, plainest.difference, set(case.commands), answer=plainest.answer)


def _rank_of(mismatch: Mismatch) -> int:
    return SEVERITIES.index(mismatch.severity)


def _size(difference: Difference) -> tuple[int, int]:
    steps = [*difference.steps, *difference.read]
    return len(steps), sum(len(word) + 1 for step in steps for word in step.command)
