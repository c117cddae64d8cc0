"""Runs variations of a shrunk story, to learn which of its traits belong to the bug."""

import time
from collections.abc import Iterator
from itertools import product
from random import Random

from redquake_conformance.oracle.compare import WRONG_VALUE
from redquake_conformance.oracle.difference import CRASH, Difference
from redquake_conformance.oracle.engine.model import Model
from redquake_conformance.oracle.lockstep.run import ReadBack
from redquake_conformance.story.fixtures import FIXTURES
from redquake_conformance.story.prefixing import OUR_NAME
from redquake_conformance.story.slot_steps import slot_step
from redquake_conformance.story.steps import Step, about, keys_of, may_block
from redquake_conformance.triage.reproducer import Reproducer, Trial
from redquake_conformance.triage.traits import Traits, answer_of, off_by
from redquake_reference.engine import find_command
from redquake_reference.wire import Error
from redquake_worlds.external.connection import Broken

_REPEATS = 3
_VARIATIONS = 48
_NUMBERS = (b"-3", b"-2", b"-1", b"0", b"1", b"2", b"3", b"7", b"12")
_STRINGS = (b"", b"a", b"b", b"xyz", b"a" * 12, b"\xff\x01")


def steady_answer(found: Difference, reproducer: Reproducer) -> str | None:
    """None if there is no reply, or it changes from run to run, as a random pick does."""
    if isinstance(found.actual, Broken):
        return None
    story = [*found.steps, *found.read]
    again = (each for _ in range(_REPEATS) for each in _showing(found, story, reproducer))
    answer = answer_of(found)
    return answer if all(answer_of(each) == answer for each in again) else None


def traits_of_its_bug(found: Difference, reproducer: Reproducer) -> Traits:
    own = Traits.of(found)
    keys, wrong = own
    story = [*found.steps, *found.read]
    if found.had_keys is False:
        fixtures = [each for each in _fixtures(found) if _has_usable_type(each, found, reproducer)]
        keys = keys if fixtures else frozenset()  # nothing shows that they must be missing
        # What a missing key shows, a missing member often does too.
        stories = dict.fromkeys([tuple(story), tuple(map(_with_a_stranger, story))])
        for fixture, steps in product(fixtures, stories):
            for other in _showing(found, [*fixture, *steps], reproducer):
                its = Traits.of(other)
                if its.wrong == own.wrong or (off_by(found) and off_by(found) == off_by(other)):
                    keys, wrong = keys | its.keys, wrong | its.wrong
    if found.mismatch == WRONG_VALUE and not any(may_block(step.command) for step in story):
        random = Random(0)
        for _ in range(_VARIATIONS):
            for other in _showing(found, [_varied(step, random) for step in story], reproducer):
                if other.had_keys == found.had_keys and not Traits.of(other).wrong <= wrong:
                    return Traits(keys)  # the answer varies with the data
    return Traits(keys, wrong)


def run_variation(story: list[Step], like: Difference, reproducer: Reproducer) -> list[Difference]:
    """It is run in the way that shows `like`."""
    reads = ReadBack.NONE if like.aspect is None else ReadBack.ALL
    trial = Trial(reads, reproducer.hasty, expects_crash=like.mismatch == CRASH, finishes=False)
    return reproducer.run(story, trial)


def _showing(found: Difference, story: list[Step], reproducer: Reproducer) -> list[Difference]:
    return [
        other
        for other in run_variation(story, found, reproducer)
        if (other.command, other.mismatch) == (found.command, found.mismatch)
    ]


def _fixtures(found: Difference) -> Iterator[list[Step]]:
    """Steps that make each of the command's keys, and then all of them."""
    entry, keys = find_command(found.blamed), list(dict.fromkeys(keys_of(found.culprit)))
    groups = dict.fromkeys([entry.group if entry else "string", "string"])
    for lines in filter(None, map(FIXTURES.get, groups)):
        for some in [[key] for key in keys[:2]] + [keys] * (len(keys) > 1):
            yield [Step(0, about(key, line)) for key in some for line in lines]


def _has_usable_type(fixture: list[Step], found: Difference, reproducer: Reproducer) -> bool:
    """Not if it only makes the command fail, as a key of another type does."""
    model, now_ms = Model(0, reproducer.target.profile), int(time.time() * 1000)
    for step in fixture:
        model.predict(0, step.command, now_ms)
    reply = model.predict(0, found.culprit, now_ms).reply
    return not isinstance(reply, Error) or isinstance(found.expected, Error)


def _with_a_stranger(step: Step) -> Step:
    """It names a member that no fixture has."""
    return step._replace(command=tuple(b"zz" if word == b"a" else word for word in step.command))


def _varied(step: Step, random: Random) -> Step:
    def vary(word: bytes) -> bytes:
        if OUR_NAME.match(word) or word.isupper() or len(word) > 3 or random.random() < 0.5:
            return word
        return random.choice(_NUMBERS if word.lstrip(b"-").isdigit() else _STRINGS)

    if slot_step(step.command):
        return step
    return step._replace(command=(step.command[0], *map(vary, step.command[1:])))
