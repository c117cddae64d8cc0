"""Tests one target from start to end."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from redquake_conformance.checks.check import Search
from redquake_conformance.checks.documented import Documented
from redquake_conformance.checks.first_stories import run_first
from redquake_conformance.checks.jobs import Jobs
from redquake_conformance.checks.schedule import CHECKS, Schedule, arbiter_for, check_named
from redquake_conformance.generate.command_set import GROUPS, CommandSet
from redquake_conformance.results.summary import (
    commands_of,
    doubt_about,
    notes_on,
    unsupported_by,
    why_nothing_to_test,
)
from redquake_conformance.results.untested import options_to_look_for, unreached_on, untested_on
from redquake_conformance.setup.opening import TargetSpec, open_target, options_for
from redquake_conformance.setup.probing import Prober
from redquake_conformance.triage.acceptance import Acceptance
from redquake_conformance.triage.causes import Case
from redquake_conformance.triage.findings import finding_of
from redquake_conformance.triage.known import Known, KnownDifference, KnownSupport
from redquake_conformance.triage.reproducer import Reproducer, TargetDown
from redquake_conformance.triage.support import Support, supported_by
from redquake_conformance.triage.triage import Triage
from redquake_core.budget import Budget, Progress
from redquake_core.collector import collecting_seldom
from redquake_core.conformance import CommandStep, ConformanceResult
from redquake_core.reducer import SHRINK_SECONDS
from redquake_core.verdict import Outcome
from redquake_worlds.external.memory import OutOfMemory

MAX_FINDINGS = 200
INTERRUPTED = "interrupted"


@dataclass(frozen=True)
class Plan:
    seed: int
    seconds: float
    runs: int | None = None
    groups: Sequence[str] = tuple(GROUPS)
    known: Sequence[Known] = ()
    stop_at_first: bool = False
    first: Sequence[list[CommandStep]] = ()  # stories to run before the search
    checks: Sequence[str] | None = None  # by name; all, unless they are given
    jobs: int = 1  # the most processes; a count of runs takes one, so that its seed repeats it


def conform(
    spec: TargetSpec, plan: Plan, progress: Progress = lambda share, note: None
) -> Outcome[ConformanceResult]:
    """Raises UsageError if the target cannot be tested. Ctrl-C gives what has been found."""
    began_s = time.monotonic()
    acceptance = Acceptance([each for each in plan.known if isinstance(each, KnownDifference)])
    known_support = [each for each in plan.known if isinstance(each, KnownSupport)]
    kinds = CHECKS if plan.checks is None else list(map(check_named, plan.checks))
    interrupted = False
    idle_because = stopped_because = None
    with collecting_seldom(), open_target(spec) as target:
        budget = Budget(plan.seconds, plan.runs)
        triage = Triage(
            Reproducer(target), budget, max(plan.seconds / 2, SHRINK_SECONDS), plan.groups
        )

        prober = Prober(target, lambda steps: triage.consider(triage.reproducer.crashed(steps)))
        support = Support(known_support, target, plan.groups)

        arbiter = arbiter_for(target)

        def new_cases() -> list[Case]:
            return [
                *support.cases,
                *filter(arbiter.upholds, acceptance.new_among(triage.casebook.cases)),
            ]

        def is_done() -> bool:
            return len(new_cases()) >= (1 if plan.stop_at_first else MAX_FINDINGS)

        command_set = CommandSet(target, plan.groups)
        search = Search(target, command_set, triage, budget, plan.seed, is_done, progress)
        checks = [kind(search) for kind in kinds]
        schedule, jobs = Schedule(checks, search), Jobs(search)
        try:
            prober.probe()
            support.judge(prober.rejections)
            search.tally.unsent_options = options_to_look_for(target)
            acceptance.retry(
                triage,
                {kind.name: kind.replay for kind in kinds if kind.is_for(target)},
                [kind.name for kind in kinds if kind.vets_own_steps],
            )
            idle_because = why_nothing_to_test(target, plan.groups)
            run_first(plan.first, triage)
            budget.begin()
            if idle_because is None or any(c.has_work for c in checks if type(c) is Documented):
                command_set.refresh()
                jobs.start(spec, kinds, plan.jobs)
                schedule.run(jobs.exchange)
                jobs.finish()
            if any(search.tally.sent[name] for name in search.tally.documented):
                idle_because = None
            if not is_done():
                triage.finish()
            new_cases()  # while the oracle can still be asked
            target.memory.check()
        except OutOfMemory as error:  # earlier findings were each checked to be free of it
            idle_because, stopped_because = None, str(error)
        except TargetDown as down:
            triage.record(jobs.with_their_steps(down.difference), shrunk=False)
        except KeyboardInterrupt:
            interrupted = True
        finally:
            jobs.stop()

    arbiter.is_open = False
    files: dict[str, bytes] = {}
    new = sorted(new_cases(), key=lambda case: case.rank)
    cases = [
        c
        for c in triage.casebook.cases
        if c in new or c.has_recurred or triage.is_asked_for(c.difference) or c.difference.check
        if not arbiter.has_dismissed(c)
    ]
    commands = commands_of(target, search.tally, plan.groups, [*cases, *support.cases], new)
    lacking = unsupported_by(target, plan.groups)
    doubt = (
        None
        if new
        else stopped_because
        or idle_because
        or doubt_about(search.tally, triage, commands, budget)
        or next(filter(None, (check.doubt for check in checks)), None)
        or (schedule.doubt if plan.checks else None)
        or triage.doubt
        or support.doubt
        or arbiter.doubt
        or _unshrunk_crash(cases)
    )
    doubt = INTERRUPTED if interrupted else doubt
    result = ConformanceResult(
        name=target.name,
        verdict="invalid" if new else "unknown" if doubt else "valid",
        reason=doubt,
        operations=search.tally.compared,
        seed=plan.seed,
        seconds=time.monotonic() - began_s,
        findings=[finding_of(case, target, plan.seed, files) for case in new],
        known=[finding_of(case, target, plan.seed, files) for case in cases if case not in new],
        fixed=[] if stopped_because else [*acceptance.fixed, *support.fixed],
        unsupported=[name for name in lacking if name not in target.denied],
        denied=[name for name in lacking if name in target.denied],
        probed=[*lacking, *supported_by(target)],
        untested=untested_on(target, search.tally, plan.groups),
        unreached=unreached_on(target, search.tally, plan.groups),
        notes=[
            *notes_on(target, search.tally, triage, plan.groups),
            *schedule.notes,
            *(note for check in checks for note in check.notes),
            *dict.fromkeys(jobs.notes),
            *triage.notes,
            *acceptance.notes,
            *arbiter.notes,
        ],
        wording=list(search.tally.wording.values()),
        commands=commands,
        server=target.identity.server,
        profile=target.identity.profile_name,
        replay_options=options_for(target, spec),
        runs=budget.runs_done,
        systematic_cases=search.tally.cases_planned,
        systematic_cases_compared=search.tally.cases_compared,
        concurrent_operations=search.tally.concurrent_operations,
        nothing_to_test=idle_because is not None and not new,
        primaries=len(target.primaries) if target.cluster else 0,
        slot_moves=search.tally.slot_moves,
        slot_move_steps=dict(search.tally.slot_move_steps),
        redirects=dict(search.tally.redirects),
        refused_across_shards=search.tally.refused_across_shards,
    )
    if new and stopped_because:
        result.notes.append(f"The search ended early: {stopped_because}.")
    if len(new) >= MAX_FINDINGS:
        result.notes.append(f"The search ended at {MAX_FINDINGS} findings.")
    return Outcome(result, files)


def _unshrunk_crash(known: Sequence[Case]) -> str | None:
    """A known entry whose story could not be run accepts a crash by its last command alone."""
    names = ", ".join(sorted({case.cause.command for case in known if not case.shrunk}))
    return (
        f"a crash at or before {names} could not be told apart from a known one" if names else None
    )
