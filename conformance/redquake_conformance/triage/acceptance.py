"""Holds a search's cases against the differences that the user already knows.

A known story is run first. Only if it still shows, with the answer that was stored, does it
become a known case, which then covers the differences of the same bug and no others.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress

import msgspec

from redquake_conformance.oracle.difference import CRASH, Difference, NotJudged
from redquake_conformance.oracle.lockstep.run import ReadBack
from redquake_conformance.story.steps import Step, from_records, name_of
from redquake_conformance.target.safety import refusal
from redquake_conformance.triage.arbiter import Replay
from redquake_conformance.triage.causes import ANY_COMMAND, Case, Cause
from redquake_conformance.triage.known import KnownDifference
from redquake_conformance.triage.reproducer import PATIENT, TRIES_ON_NEW_KEYS, Reproducer, Trial
from redquake_conformance.triage.server_bugs import ServerBug, bugs_of
from redquake_conformance.triage.siblings import siblings_that_share
from redquake_conformance.triage.traits import Traits, answer_of
from redquake_conformance.triage.triage import Triage
from redquake_core.errors import UsageError

_TRIES_FOR_A_SERVER_BUG = 2  # every search of a server pays for them


class Acceptance:
    def __init__(self, known: Sequence[KnownDifference]) -> None:
        self._known = [old for old in known if not any(new.replaces(old) for new in known)]
        self._not_run: list[KnownDifference] = []
        self._untried: list[str] = []  # about servers' bugs whose stories could do harm
        self.fixed: list[str] = []  # the causes of those whose story shows no more

    def new_among(self, cases: Sequence[Case]) -> list[Case]:
        new = [case for case in cases if not case.is_known]
        for entry in self._not_run:
            listed = [case for case in new if _matches_entry(entry, case)]
            # An entry stands for one bug. Of several, we cannot tell which.
            if len(listed) == 1 or entry.cause.startswith(ANY_COMMAND):
                new = [case for case in new if case not in listed]
        return new

    @property
    def notes(self) -> list[str]:
        causes = "; ".join(entry.cause for entry in self._not_run if not entry.steps)
        text = "Known differences without steps match by cause alone (--write-known adds steps)"
        return [*([f"{text}: {causes}."] if causes else []), *self._untried]

    def retry(
        self, triage: Triage, replays: Mapping[str, Replay], self_vetting: Collection[str] = ()
    ) -> None:
        """Run each one's story, which also spares the search from shrinking it again.

        The checks in `self_vetting` see to it themselves that their steps are safe.
        """
        target = triage.reproducer.target
        changed: list[tuple[KnownDifference, Difference]] = []
        for entry in self._known:
            steps = from_records(entry.steps or [])
            if entry.cause.endswith(CRASH.detail) and target.process is None:
                self._not_run.append(entry)
                for step in steps[-1:]:
                    target.left_out[name_of(step.command)] = "they are known to crash the server"
            elif (
                (entry.check and entry.check not in replays)
                or not steps
                or not all(
                    target.can_send(name_of(step.command))
                    and (entry.check in self_vetting or not refusal(step.command, target))
                    for step in steps
                )
            ):
                self._not_run.append(entry)
            elif entry.check:
                self._retry_by(replays[entry.check], entry, triage)
            elif (found := _closest(entry, steps, triage.reproducer)) is None:
                self.fixed.append(entry.cause)
            elif entry.answer in (None, answer_of(found)):
                triage.keep(_known_case(entry, found, triage))
            else:
                changed.append((entry, found))
        known = {(Cause.of(case.difference), case.answer) for case in triage.casebook.cases}
        for entry, found in changed:
            if (Cause.of(found), answer_of(found)) in known:  # a later entry has the new answer
                self.fixed.append(entry.cause)
            elif triage.is_asked_for(found):
                triage.keep(triage.case_of(found))
        for bug in bugs_of(target):
            if not bug.check or bug.check in replays:
                self._retry_server_bug(bug, triage, replays)

    def _retry_by(self, replay: Replay, entry: KnownDifference, triage: Triage) -> None:
        try:
            found = _replayed(replay, entry, triage.reproducer)
        except (NotJudged, UsageError):
            return self._not_run.append(entry)
        if found is None:
            return self.fixed.append(entry.cause)
        case = Case.reported(found)
        case.is_known = case.cause.is_listed_as(entry.cause)
        others = {*entry.commands} - {found.command} if case.is_known else ()
        case.add_siblings(Cause(name, (), found.mismatch) for name in others)
        return triage.keep(case)

    def _retry_server_bug(
        self, bug: ServerBug, triage: Triage, replays: Mapping[str, Replay]
    ) -> None:
        target, steps = triage.reproducer.target, from_records(bug.steps or [])
        is_sendable = all(target.can_send(name_of(step.command)) for step in steps)
        if not is_sendable or any((step.node or 0) >= len(target.primaries) for step in steps):
            return None
        if bug.crashes or (bug.needs_disposable and not target.disposable):
            if target.identity.release is not None:
                self._untried.append(f"A known bug of this server, not tried here: {bug.reason}")
            return bug.get_past(target)
        found = None
        if bug.check:
            with suppress(NotJudged, UsageError):
                found = _replayed(replays[bug.check], bug, triage.reproducer)
            if found is not None and not Cause.of(found).is_listed_as(bug.cause):
                return None
        else:
            found = _closest(bug, steps, triage.reproducer, _TRIES_FOR_A_SERVER_BUG)
        if bug.unrouted:
            target.tidy([(b"FLUSHALL",)])
        if found is None or bug.answer not in (None, answer_of(found)):
            return None
        if triage.casebook.covering(found) is None:
            case = _known_case(bug, found, triage)
            case.server_bug, case.is_avoided = bug.reason, bool(bug.request)
            triage.keep(case)
        return bug.get_past(target)


def _replayed(replay: Replay, entry: KnownDifference, reproducer: Reproducer) -> Difference | None:
    try:
        found = replay(from_records(entry.steps or []), entry.settings, reproducer)
    except msgspec.ValidationError as error:
        raise UsageError(f"the settings are not those of {entry.check}: {error}") from None
    if found is not None:
        found.check, found.settings = entry.check, entry.settings
    return found


def _matches_entry(entry: KnownDifference, case: Case) -> bool:
    return case.cause.is_listed_as(entry.cause) and _stored(entry).allow(case.difference)


def _stored(entry: KnownDifference) -> Traits:
    return Traits(frozenset(entry.keys or ()), frozenset(entry.wrong))


def _known_case(entry: KnownDifference, found: Difference, triage: Triage) -> Case:
    if entry.keys is None:  # only the story was stored, so we learn the rest from the target
        case = triage.case_of(found, looks_for_siblings=False)
    else:
        case = Case(Cause.of(found), found, {found.command}, _stored(entry), entry.answer)
    if entry.cause.startswith(ANY_COMMAND):
        case.cause, case.traits = case.cause.family or case.cause, Traits()
        case.commands |= set(entry.commands)
        if not case.cause.is_of_any_command:
            case.known_commands = frozenset(entry.commands)
    elif entry.commands:
        shared = map(Cause.of, siblings_that_share(case, triage.reproducer))
        case.add_siblings(each for each in shared if each.command in entry.commands)
    case.is_known = True
    return case


def _closest(
    entry: KnownDifference,
    steps: list[Step],
    reproducer: Reproducer,
    tries: int = TRIES_ON_NEW_KEYS,
) -> Difference | None:
    """A difference with the entry's cause, and if possible with its answer."""
    found = None
    for found in _differences(entry, steps, reproducer, tries):
        if entry.answer in (None, answer_of(found)):
            break
    return found


def _differences(
    entry: KnownDifference, steps: list[Step], reproducer: Reproducer, tries: int
) -> Iterator[Difference]:
    crashes = entry.cause.endswith(CRASH.detail)
    patience = PATIENT._replace(reply_s=reproducer.hasty.reply_s * 4)
    for read_back in (ReadBack.ALL, ReadBack.NONE) * tries:
        differences = reproducer.run(steps, Trial(read_back, patience, expects_crash=crashes))
        yield from (found for found in differences if Cause.of(found).is_listed_as(entry.cause))
