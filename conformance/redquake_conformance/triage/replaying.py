"""Runs a story as `redquake replay` does: past the target's other bugs, to the story's own."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from redquake_conformance.oracle.compare import WRONG_VALUE
from redquake_conformance.oracle.difference import CRASH, HANGS_UP_AFTER_ERROR, Difference
from redquake_conformance.oracle.engine.judge import MISSED_BY_WATCH
from redquake_conformance.oracle.lockstep.run import ReadBack
from redquake_conformance.story.steps import Step, keys_of, may_write, name_of
from redquake_conformance.story.tags import first_tag
from redquake_conformance.target.target import Target
from redquake_conformance.triage.causes import Cause
from redquake_conformance.triage.reproducer import PATIENT, TRIES_ON_NEW_KEYS, Reproducer, Trial
from redquake_reference.wire import Error
from redquake_worlds.external.connection import Broken
from redquake_worlds.external.naming import new_prefix

_SECONDS_FOR_TRIES = 5
_ASPECT_READ_BY = dict.fromkeys(("XPENDING", "XINFO GROUPS", "XINFO CONSUMERS"), "consumer groups")


def runs_of(
    steps: Sequence[Step], reproducer: Reproducer, is_its_own: Callable[[Difference], bool]
) -> Iterator[list[Difference]]:
    """The differences of each run, on new keys. A story is about its end, so those come first."""
    target, began_s = reproducer.target, time.monotonic()
    may_need_a_tag = target.is_sharded and not first_tag(step.command for step in steps)
    attempt = 0
    while attempt < TRIES_ON_NEW_KEYS:
        read_back = ReadBack.NONE if attempt % 2 else ReadBack.ALL
        # A story from a server without shards needs all its keys in one slot.
        prefix = new_prefix(as_tag=may_need_a_tag and attempt % 3 == 0)
        differences = reproducer.run(steps, Trial(read_back, PATIENT, prefix, expects_crash=True))
        yield sorted(differences, key=lambda d: (not d.ends_run, len(d.steps) != len(steps)))
        last = differences[-1] if differences else None
        if last and last.mismatch == CRASH:
            return
        if last and last.ends_run and not is_its_own(last) and _gets_past(last, steps, reproducer):
            continue
        if attempt and time.monotonic() - began_s > _SECONDS_FOR_TRIES:
            return
        attempt += 1


def _gets_past(found: Difference, steps: Sequence[Step], reproducer: Reproducer) -> bool:
    """Adapts as the search had done. Each way is taken only once."""
    target, aspect = reproducer.target, found.aspect
    if found.mismatch == HANGS_UP_AFTER_ERROR and not target.hangs_up_after_errors:
        target.hangs_up_after_errors = True
    elif aspect and aspect.dispensable and aspect.name not in target.unreadable_aspects:
        target.unreadable_aspects.add(aspect.name)
    elif found.read and isinstance(found.actual, Broken | Error) and aspect is None:
        if found.command in {*target.unsupported, *(name_of(step.command) for step in steps)}:
            return False
        target.unsupported.add(found.command)
    else:
        return False
    return True


def has_title(found: Difference, title: str) -> bool:
    """Whether a story with this title is about that difference."""
    subject = title.removesuffix(found.mismatch.detail)
    if found.mismatch == MISSED_BY_WATCH:
        subject = title.removeprefix("WATCH misses ")
    names = (found.command, name_of(found.culprit))
    return subject != title and any(f"{subject} ".startswith(f"{name} ") for name in names)


def as_replayed(found: Difference, reproducer: Reproducer) -> Difference | None:
    """Itself, if a replay shows it; or the wrong data that a replay finds behind a wrong reply."""
    cause = Cause.of(found)
    with _unadapted(reproducer.target):
        story = [*found.steps, *found.read]
        for differences in runs_of(story, reproducer, lambda each: Cause.of(each) == cause):
            for each in differences:
                if _is_behind(each, found):
                    return each
                if Cause.of(each) == cause:
                    return found
    return None


def _is_behind(spoilt: Difference, found: Difference) -> bool:
    """The search may have stopped reading that aspect, and so have blamed the story's own read."""
    if spoilt.aspect is None or found.mismatch != WRONG_VALUE or may_write(found.culprit):
        return False
    read = spoilt.read[-1].command
    writes = [step.command for step in found.steps if may_write(step.command)]
    is_last_write = spoilt.culprit == writes[-1]
    return keys_of(read) == keys_of(found.culprit) and (
        name_of(read) == found.command
        or (is_last_write and spoilt.aspect.name == _ASPECT_READ_BY.get(found.command))
    )


@contextmanager
def _unadapted(target: Target) -> Iterator[None]:
    before = target.hangs_up_after_errors, target.unreadable_aspects, target.unsupported
    target.hangs_up_after_errors, target.unreadable_aspects = False, set()
    target.unsupported = set(target.unsupported)
    try:
        yield
    finally:
        target.hangs_up_after_errors, target.unreadable_aspects, target.unsupported = before
