"""Stories of earlier findings, played before a search so that it need not find them again."""

from collections.abc import Iterable

from redquake_conformance.playing.run import ReadBack
from redquake_conformance.replay import check_allowed
from redquake_conformance.steps import Step, from_records, name_of
from redquake_conformance.target.target import Target
from redquake_conformance.triage.lab import PATIENT, TRIES_ON_NEW_KEYS, Trial
from redquake_conformance.triage.triage import Triage
from redquake_core.conformance import CommandStep
from redquake_core.errors import UsageError


def play_first(stories: Iterable[list[CommandStep]], triage: Triage) -> None:
    """What they show is a lead like any other. They may come from another target."""
    lab = triage.lab
    for steps in map(from_records, stories):
        if not _search_could_send(steps, lab.target):
            continue
        tries = TRIES_ON_NEW_KEYS if lab.target.is_sharded else 2
        read_backs = (ReadBack.NONE if attempt % 2 else ReadBack.ALL for attempt in range(tries))
        plays = (lab.play(steps, Trial(each, PATIENT, expects_crash=True)) for each in read_backs)
        for lead in next(filter(None, plays), []):
            triage.consider(lead)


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
