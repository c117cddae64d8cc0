"""Runs a saved conformance story on a target."""

import time
from dataclasses import replace
from functools import partial
from itertools import filterfalse

import msgspec

from redquake_conformance.checks.check import Check
from redquake_conformance.checks.oracle_sequences import OracleSequences
from redquake_conformance.checks.schedule import arbiter_for, check_named
from redquake_conformance.oracle.difference import CRASH, Difference, NotJudged
from redquake_conformance.oracle.engine.meter import Meter
from redquake_conformance.oracle.engine.throttle_keys import (
    FOREIGN_KEY,
    ThrottleKeys,
    throttled_keys,
)
from redquake_conformance.setup.footprint import story_footprint
from redquake_conformance.setup.opening import TargetSpec, open_target, options_for
from redquake_conformance.story.steps import Step, from_records
from redquake_conformance.target.admission import check_allowed, refused
from redquake_conformance.target.target import Target
from redquake_conformance.triage.causes import Case, Cause
from redquake_conformance.triage.findings import finding_of
from redquake_conformance.triage.investigation import Investigator
from redquake_conformance.triage.replaying import has_title, runs_of
from redquake_conformance.triage.reproducer import Reproducer, TargetDown
from redquake_conformance.triage.server_bugs import bugs_of
from redquake_conformance.triage.variations import steady_answer
from redquake_core.conformance import CheckSettings, ConformanceResult, ConformanceStory
from redquake_core.errors import UsageError
from redquake_core.verdict import Outcome
from redquake_reference.engine.profiles import profile_named

_FEW_STEPS = 10


def replay(story: ConformanceStory, spec: TargetSpec) -> Outcome[ConformanceResult]:
    began_s = time.monotonic()
    steps = from_records(story.steps)
    check = check_named(story.check) if story.check else None
    own = profile_named(story.profile) if story.profile else None
    vetted = [] if check and check.vets_own_steps else steps
    if story.oracle and not (spec.profile or spec.against):  # the oracle answered as this does
        spec = replace(spec, profile=story.profile or None)
    with open_target(spec, story_footprint(steps), partial(_check_harmless, vetted), own) as target:
        target.oracle_name = target.oracle_name or story.oracle
        for bug in bugs_of(target):
            if bug.unrouted and not target.disposable:
                bug.get_past(target)
        for number, step in enumerate(vetted, 1):
            check_allowed(number, step, target)
        reproducer = Reproducer(target)
        if check is None:
            found, runs = _in_order(reproducer, steps, story.title)
            judged = min(len(steps), reproducer.most_steps_judged)
        else:
            runs, (found, judged) = 1, _by_check(check, reproducer, steps, story.settings)
        if target.oracle is not None and found is not None:
            arbiter, case = arbiter_for(target), Case(Cause.of(found), found, set())
            case.answer = None if found.check else steady_answer(found, reproducer)
            found = case.difference if arbiter.upholds(case) else None
            judged = 0 if arbiter.doubt else max(judged, len(steps))
        elif target.oracle is not None and check is None and judged:
            found, judged = _by_check(OracleSequences, reproducer, steps, {})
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
        reason=None if findings or whole else "not every step could be run and judged",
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


def _in_order(
    reproducer: Reproducer, steps: list[Step], title: str
) -> tuple[Difference | None, int]:
    """What shows, and after how many runs. Another difference counts if its own does not show."""
    is_its_own = partial(has_title, title=title)
    found, runs = None, 0
    try:
        for differences in runs_of(steps, reproducer, is_its_own):
            runs += 1
            differences.sort(key=lambda each: not is_its_own(each))
            first = next(filterfalse(reproducer.another_profile_allows, differences), None)
            if first is not None and (first.mismatch == CRASH or is_its_own(first)):
                found = first
                break
            found = found or first
    except TargetDown as down:
        return down.difference, runs + 1
    if found is not None and found.mismatch == CRASH and reproducer.target.process is not None:
        found = Investigator(reproducer).investigate(found) or found
    return found, runs


def _check_harmless(steps: list[Step], target: Target) -> None:
    """Runs the story on the model alone, where its data could matter to the target."""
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
