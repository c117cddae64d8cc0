"""Plays a saved conformance story on a target."""

import time
from functools import partial

from redquake_conformance.oracle.difference import CRASH, Difference
from redquake_conformance.oracle.engine.meter import Meter
from redquake_conformance.oracle.engine.throttle_keys import (
    FOREIGN_KEY,
    ThrottleKeys,
    throttled_keys,
)
from redquake_conformance.oracle.lockstep.run import ReadBack
from redquake_conformance.setup.footprint import story_footprint
from redquake_conformance.setup.opening import TargetSpec, open_target, options_for
from redquake_conformance.story.slot_steps import AtomicMove, slot_step
from redquake_conformance.story.steps import REPLICA, Step, from_records, name_of
from redquake_conformance.story.tags import first_tag
from redquake_conformance.target.safety import refusal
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
from redquake_core.conformance import ConformanceResult, ConformanceStory
from redquake_core.errors import UsageError
from redquake_core.verdict import Outcome
from redquake_reference.engine.profiles import profile_named
from redquake_reference.wire.inline import join_words
from redquake_worlds.external.naming import new_prefix

_SECONDS_FOR_TRIES = 5
_FEW_STEPS = 10


def replay(story: ConformanceStory, spec: TargetSpec) -> Outcome[ConformanceResult]:
    began_s = time.monotonic()
    steps = from_records(story.steps)
    own = profile_named(story.profile) if story.profile else None
    with open_target(spec, story_footprint(steps), partial(_check_harmless, steps), own) as target:
        for bug in bugs_of(target):
            if bug.unrouted and not target.disposable:
                bug.get_past(target)
        for number, step in enumerate(steps, 1):
            check_allowed(number, step, target)
        reproducer = Reproducer(target)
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
        target.memory.check()

    files: dict[str, bytes] = {}
    findings = []
    if found is not None:
        shrunk = (
            found.mismatch != CRASH or target.process is not None or len(found.steps) <= _FEW_STEPS
        )
        case = Case(Cause.of(found), found, {found.command}, shrunk=shrunk)
        findings.append(finding_of(case, target, story.seed, files))
    whole = reproducer.most_steps_judged >= len(steps)
    result = ConformanceResult(
        name=target.name,
        verdict="invalid" if findings else "valid" if whole else "unknown",
        reason=None if findings or whole else "not every step could be played and judged",
        operations=len(found.steps) if found else min(len(steps), reproducer.most_steps_judged),
        seed=story.seed,
        seconds=time.monotonic() - began_s,
        findings=findings,
        server=target.identity.server,
        profile=target.identity.profile_name,
        replay_options=options_for(target, spec),
        runs=attempt + 1,
    )
    return Outcome(result, files)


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
            raise _refused(number, step, FOREIGN_KEY)
        meter.add(step)
    target.memory.require(story_footprint(steps, meter.peak_bytes))


def _refused(number: int, step: Step, reason: str) -> UsageError:
    return UsageError(f"step {number}, {join_words(step.command)[:60]}, {reason}")


def check_allowed(number: int, step: Step, target: Target) -> None:
    reason = refusal(step.command, target)
    if reason is None and (why := target.left_out.get(name_of(step.command))):
        reason = f"is left out, as {why}"
    if reason is None and not target.is_in_profile(name_of(step.command)):
        reason = f"is not a command of {target.profile.release.series}"
    move = slot_step(step.command)
    if (needed := 1 + max(step.node or 0, move.peer if move else 0)) > len(target.primaries):
        reason = f"needs a cluster of {needed} primaries"
    elif isinstance(move, AtomicMove) and target.cluster and target.cluster.dialect != move.dialect:
        reason = reason or f"needs a cluster that has {move.dialect.name}"
    if step.client == REPLICA and target.replica is None:
        reason = "goes to a replica, so it is only for --bundled"
    if reason is not None:
        raise _refused(number, step, reason)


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
