"""Stories of earlier findings, run before a search so that it need not find them again."""

from collections.abc import Iterable

from redquake_conformance.oracle.lockstep.run import ReadBack
from redquake_conformance.story.steps import Step, from_records, name_of
from redquake_conformance.target.admission import check_allowed
from redquake_conformance.target.target import Target
from redquake_conformance.triage.reproducer import PATIENT, TRIES_ON_NEW_KEYS, Trial
from redquake_conformance.triage.triage import Triage
from redquake_core.conformance import CommandStep
from redquake_core.errors import UsageError


def play_first(stories: Iterable[list[CommandStep]], triage: Triage) -> None:
    """What they show is a candidate like any other. They may come from another target."""
    reproducer = triage.reproducer
    for steps in map(from_records, stories):
        if not _search_could_send(steps, reproducer.target):
            continue
        tries = TRIES_ON_NEW_KEYS if reproducer.target.is_sharded else 2
        read_backs = (ReadBack.NONE if attempt % 2 else ReadBack.ALL for attempt in range(tries))
        plays = (
            reproducer.play(steps, Trial(each, PATIENT, expects_crash=True)) for each in read_backs
        )
        for candidate in next(filter(None, plays), []):
            triage.consider(candidate)


def _search_could_send(steps: list[Step], target: Target) -> bool:
    try:
        for number, step in enumerate(steps, 1):
            check_allowed(number, step, target)
    except UsageError:
        return False
    return all(_is_supported(step, target) for step in steps)


def _is_supported(step: Step, target: Target) -> bool:
    name = name_of(step.command)
    words = {word.decode("latin-1").upper() for word in step.command}
    return target.can_send(name) and words.isdisjoint(target.unsupported_options.get(name, ()))
