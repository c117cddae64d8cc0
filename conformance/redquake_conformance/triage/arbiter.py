"""Under --against the model only proposes differences. A real server says which of them count."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from redquake_conformance.oracle.compare import WRONG_VALUE, compare
from redquake_conformance.oracle.difference import CRASH, Difference, NotJudged
from redquake_conformance.oracle.lockstep.run import ReadBack
from redquake_conformance.story.steps import Step, name_of
from redquake_conformance.target.admission import check_allowed
from redquake_conformance.target.target import Target
from redquake_conformance.triage.causes import Case
from redquake_conformance.triage.reproducer import PATIENT, Reproducer, TargetDown, Trial
from redquake_conformance.triage.traits import answer_of
from redquake_core.conformance import CheckSettings
from redquake_core.errors import UsageError
from redquake_reference.wire import Reply
from redquake_worlds.external.connection import Broken

Replay = Callable[[Sequence[Step], CheckSettings, Reproducer], Difference | None]

_RUNS = 4
# These checks have asked the oracle themselves, or hold the target against its own data.
_NEED_NO_ORACLE = ("documented", "oracle", "restart", "replica", "reload")


class Arbiter:
    def __init__(self, oracle: Target | None, replays: Mapping[str, Replay]) -> None:
        """With no oracle, every case counts. `replays` runs the stories of each check."""
        self._oracle = oracle
        self._replays = replays
        self._verdicts: dict[Case, bool] = {}
        self._shared: list[str] = []
        self._unasked: list[str] = []
        self.is_open = True  # whether the oracle can still be asked

    def upholds(self, case: Case) -> bool:
        """Whether the oracle answers its story otherwise. That answer is then the expected one."""
        if case not in self._verdicts:
            self._verdicts[case] = self._has_upheld_member(case) or self._ask(case)
        return self._verdicts[case]

    def has_dismissed(self, case: Case) -> bool:
        return not self._verdicts.get(case, True)

    @property
    def notes(self) -> list[str]:
        shared = "; ".join(self._shared)
        return [f"Target and oracle both depart from our model in: {shared}."] if shared else []

    @property
    def doubt(self) -> str | None:
        causes = "; ".join(self._unasked)
        return f"the oracle could not be asked about {causes}" if causes else None

    def _has_upheld_member(self, case: Case) -> bool:
        """A family takes the place of its members, and its own story may be one that is shared."""
        for member, is_upheld in self._verdicts.items() if self._oracle else ():
            if is_upheld and member.cause.family == case.cause:
                case.difference, case.answer = member.difference, member.answer
                return True
        return False

    def _ask(self, case: Case) -> bool:
        found = case.difference
        if self._oracle is None or found.mismatch == CRASH or found.check in _NEED_NO_ORACLE:
            return True
        try:
            if not self.is_open:
                raise NotJudged
            reproducer = Reproducer(self._oracle)
            check_sendable([*found.steps, *found.read], self._oracle)
            if found.check:
                story = [*found.steps, *found.read]
                own = self._replays[found.check](story, found.settings, reproducer)
            else:
                own = same_step(found, reproducer)
        except (NotJudged, TargetDown, UsageError):
            self._unasked.append(str(case.cause))
            return False
        if own is None:
            return True
        is_steady = case.answer is not None and not found.check
        if own.mismatch == found.mismatch and (not is_steady or answer_of(own) == case.answer):
            self._shared.append(str(case.cause))
            return False
        if not found.check:
            case.difference = replace(found, expected=_as_expected(own.actual))
        return True


def check_sendable(steps: Sequence[Step], server: Target) -> None:
    """Raises NotJudged unless it may be sent them all, and has what they need."""
    for number, step in enumerate(steps, 1):
        name = name_of(step.command)
        words = {word.decode("latin-1").upper() for word in step.command}
        if not server.can_send(name) or words & server.unsupported_options.get(name, set()):
            raise NotJudged
        try:
            check_allowed(number, step, server)
        except UsageError:
            raise NotJudged from None


def same_step(found: Difference, reproducer: Reproducer) -> Difference | None:
    """How another server departs from the model at that point of the story. Raises NotJudged."""
    story = [*found.steps, *found.read]
    for read_back in (ReadBack.ALL, ReadBack.NONE) * (_RUNS // 2):
        differences = reproducer.run(story, Trial(read_back, PATIENT))
        alike = [each for each in differences if each.command == found.command]
        if alike:
            return next((each for each in alike if each.mismatch == found.mismatch), alike[-1])
    if reproducer.most_steps_judged < len(story):
        raise NotJudged
    return None


def turned_round(found: Difference, actual: Reply | Broken) -> Difference:
    """From how the oracle departs from the model to how the target departs from the oracle."""
    expected = _as_expected(found.actual)
    mismatch = found.mismatch if found.aspect else WRONG_VALUE
    if not (found.aspect or isinstance(expected, str) or isinstance(actual, Broken)):
        mismatch = compare(expected, actual, found.protocol) or mismatch
    return replace(found, mismatch=mismatch, expected=expected, actual=actual)


def _as_expected(answer: Reply | Broken) -> Reply | str:
    return str(answer) if isinstance(answer, Broken) else answer
