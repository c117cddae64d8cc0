"""Plays a saved conformance story on a target."""

import time
from functools import partial

import msgspec

from redquake_conformance.checks.check import Check
from redquake_conformance.checks.schedule import check_named
from redquake_conformance.oracle.difference import CRASH, Difference, NotJudged
from redquake_conformance.oracle.engine.meter import Meter
from redquake_conformance.oracle.engine.throttle_keys import (
    FOREIGN_KEY,
    ThrottleKeys,
    throttled_keys,
)
from redquake_conformance.oracle.lockstep.run import ReadBack
from redquake_conformance.setup.footprint import story_footprint
from redquake_conformance.setup.opening import TargetSpec, open_target, options_for
from redquake_conformance.story.steps import Step, from_records
from redquake_conformance.story.tags import first_tag
from redquake_conformance.target.admission import check_allowed, refused
from redquake_conformance.target.target import Target
from redquake_conformance.triage.causes import Case, Cause
from redquake_conformance.triage.findings import finding_of
from redquake_conformance.triage.investigation import Investigator
from redquake_conformance.triage.reproducer import (
    PATIENT,
    TRIES_ON_NEW_KEYS,
    Reproducer,
    TargetDown,
    Trial,
)
from redquake_conformance.triage.server_bugs import bugs_of
from redquake_core.conformance import CheckSettings, ConformanceResult, ConformanceStory
from redquake_core.errors import UsageError
from redquake_core.verdict import Outcome
from redquake_reference.engine.profiles import profile_named
from redquake_worlds.external.naming import new_prefix

_SECONDS_FOR_TRIES = 5
_FEW_STEPS = 10


def replay(story: ConformanceStory, spec: TargetSpec) -> Outcome[ConformanceResult]:
    began_s = time.monotonic()
    steps = from_records(story.steps)
    check = check_named(story.check) if story.check else None
    own = profile_named(story.profile) if story.profile else None
    with open_target(spec, story_footprint(steps), partial(_check_harmless, steps), own) as target:
        for bug in bugs_of(target):
            if bug.unrouted and not target.disposable:
                bug.get_past(target)
        for number, step in enumerate(steps, 1):
            check_allowed(number, step, target)
        reproducer = Reproducer(target)
        if check is None:
            found, runs = _in_order(reproducer, steps)
            judged = min(len(steps), reproducer.most_steps_judged)
        else:
            runs, (found, judged) = 1, _by_check(check, reproducer, steps, story.settings)
        target.memory.check()

    files: dict[str, bytes] = {}
    findings = []
    if found is not None:
        shrunk = (
            found.mismatch != CRASH or target.process is not None or len(found.steps) <= _FEW_STEPS
        )
        case = Case(Cause.of(found), found, {found.command}, shrunk=shrunk)
        findings.append(finding_of(case, target, story.seed, files))
    whole = judged >= len(steps)
    result = ConformanceResult(
        name=target.name,
        verdict="invalid" if findings else "valid" if whole else "unknown",
        reason=None if findings or whole else "not every step could be played and judged",
        operations=len(found.steps) if found else judged,
        seed=story.seed,
        seconds=time.monotonic() - began_s,
        findings=findings,
        server=target.identity.server,
        profile=target.identity.profile_name,
        replay_options=options_for(target, spec),
        runs=runs,
    )
    return Outcome(result, files)


def _by_check(
    check: type[Check], reproducer: Reproducer, steps: list[Step], settings: CheckSettings
) -> tuple[Difference | None, int]:
    """What shows, and how many steps were judged."""
    try:
        found = check.replay(steps, settings, reproducer)
    except NotJudged:
        return None, 0
    except TargetDown as down:
        found = down.difference
    except msgspec.ValidationError as error:
        raise UsageError(f"the story's settings are not those of {check.name}: {error}") from None
    if found is not None:
        found.check, found.settings = check.name, found.settings or settings
    return found, len(steps)


def _in_order(reproducer: Reproducer, steps: list[Step]) -> tuple[Difference | None, int]:
    """What shows, and after how many runs."""
    target, began_s = reproducer.target, time.monotonic()
    found = None
    may_need_a_tag = target.is_sharded and not first_tag(step.command for step in steps)
    for attempt in range(TRIES_ON_NEW_KEYS):
        read_back = ReadBack.NONE if attempt % 2 else ReadBack.ALL
        # A story from a server without shards needs all its keys in one slot.
        prefix = new_prefix(as_tag=may_need_a_tag and attempt % 3 == 0)
        found = _worst(reproducer, steps, Trial(read_back, PATIENT, prefix, expects_crash=True))
        if found or (attempt and time.monotonic() - began_s > _SECONDS_FOR_TRIES):
            break
    if found is not None and found.mismatch == CRASH and target.process is not None:
        found = Investigator(reproducer).investigate(found) or found
    return found, attempt + 1


def _check_harmless(steps: list[Step], target: Target) -> None:
    """Plays the story on the model alone, where its data could matter to the target."""
    throttles = any(throttled_keys(step.command) for step in steps)
    if target.disposable or not (throttles or target.memory.has_limit):
        return
    meter = Meter(target)
    throttle_keys = ThrottleKeys(meter.model, b"", target.databases)
    for number, step in enumerate(steps, 1):
        check_allowed(number, step, target)
        if not throttle_keys.admit(step):
            raise refused(number, step, FOREIGN_KEY)
        meter.add(step)
    target.memory.require(story_footprint(steps, meter.peak_bytes))


def _worst(reproducer: Reproducer, steps: list[Step], trial: Trial) -> Difference | None:
    """A story is about its end. On the way it may meet a smaller difference."""
    try:
        differences = reproducer.play(steps, trial)
    except TargetDown as down:
        return down.difference
    differences.sort(key=lambda found: (not found.ends_run, len(found.steps) != len(steps)))
    return next(
        (found for found in differences if not reproducer.another_profile_allows(found)), None
    )
