"""Checks a history of a leased semaphore for `too-many-holders` and `never-freed`.

Its operations and holds are those of `locks`. Once all has healed and every lease is over, new
owners ask for each permit in turn.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from redquake_checkers.judgement import Judgement
from redquake_checkers.locks import (
    Hold,
    LockCall,
    calls_by_lock,
    holds_of,
    judgement_of,
    never_freed,
    witness_of,
)
from redquake_checkers.witness import listed
from redquake_core.check import CheckFinding
from redquake_core.history import HEALED, NEMESIS, Event, spoken_time
from redquake_core.text import counted


def check_semaphore(history: Sequence[Event], permits: int) -> Judgement:
    calls = [call for each in calls_by_lock(history) for call in each]
    holds = holds_of(calls)
    findings = [*_too_many(holds, permits), *_leaked(calls, history, permits)]
    refusals = (call.last_event for call in calls if call.refused)
    if findings or any(len(_holding(holds, each)) >= permits for each in refusals):
        return judgement_of(findings, calls)
    return Judgement.unknown("no client asked for a permit while all were held")


def _holding(holds: list[Hold], event: Event) -> list[Hold]:
    return [each for each in holds if each.start <= (event.time, event.index) < each.end]


def _too_many(holds: list[Hold], permits: int) -> Iterator[CheckFinding]:
    at_once: list[Hold] = []
    for hold in holds:
        at_once = _holding([*at_once, hold], hold.grant)
        if len(at_once) > permits:
            others = listed([f"client {each.owner}" for each in at_once[:-1]])
            yield CheckFinding(
                anomaly="too-many-holders",
                sentences=[
                    f"Client {hold.owner} got a permit at {spoken_time(hold.grant.time)}, while "
                    f"{others} held one, unreleased and within its lease.",
                    f"That makes {len(at_once)} holders of {counted(permits, 'permit')}.",
                ],
                operations=witness_of(each.calls[0] for each in at_once),
                culprit=hold.calls[0].invoke.index,
            )
            return


def _leaked(
    calls: list[LockCall], history: Sequence[Event], permits: int
) -> Iterator[CheckFinding]:
    healed = next((e for e in history if e.process == NEMESIS and e.f == HEALED), None)
    if healed is None:
        return
    before = [call for call in calls if call.invoke.index < healed.index]
    for granted, call in enumerate(calls[len(before) :][:permits]):
        if call.outcome != "ok":
            for found in never_freed([*before, call], healed) if call.refused else ():
                sentence = (
                    f"No fault was left after {spoken_time(healed.time)}, and every earlier lease "
                    f"had run out, yet new clients got only {granted} of "
                    f"{counted(permits, 'permit')}."
                )
                yield replace(found, sentences=[sentence])
            return
