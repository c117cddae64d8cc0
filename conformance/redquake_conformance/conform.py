"""Tests one target from start to end."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from redquake_conformance.first_stories import play_first
from redquake_conformance.generators.repertoire import GROUPS, Repertoire
from redquake_conformance.probing import Prober
from redquake_conformance.search import Search
from redquake_conformance.summary import (
    commands_of,
    doubt_about,
    notes_on,
    unsupported_by,
    why_nothing_to_test,
)
from redquake_conformance.target.opening import Aim, open_target, options_for
from redquake_conformance.triage.acceptance import Acceptance
from redquake_conformance.triage.causes import Case
from redquake_conformance.triage.findings import finding_of
from redquake_conformance.triage.known import KnownDifference
from redquake_conformance.triage.lab import Lab, TargetDown
from redquake_conformance.triage.triage import Triage
from redquake_core.budget import Budget, Progress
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
    known: Sequence[KnownDifference] = ()
    stop_at_first: bool = False
    first: Sequence[list[CommandStep]] = ()  # stories to play before the search


def conform(
    aim: Aim, plan: Plan, progress: Progress = lambda share, note: None
) -> Outcome[ConformanceResult]:
    """Raises UsageError if the target cannot be tested. Ctrl-C gives what has been found."""
    began_s = time.monotonic()
    acceptance = Acceptance(plan.known)
    interrupted = False
    idle_because = stopped_because = None
    with open_target(aim) as target:
        budget = Budget(plan.seconds, plan.runs)
        triage = Triage(Lab(target), budget, max(plan.seconds, SHRINK_SECONDS), plan.groups)

        def new_cases() -> list[Case]:
            return acceptance.new_among(triage.casebook.cases)

        def is_done() -> bool:
            return len(new_cases()) >= (1 if plan.stop_at_first else MAX_FINDINGS)

        search = Search(
            triage, Repertoire(target, plan.groups), budget, plan.seed, is_done, progress
        )
        try:
            Prober(target, lambda steps: triage.consider(triage.lab.crashed(steps))).probe()
            acceptance.retry(triage)
            idle_because = why_nothing_to_test(target, plan.groups)
            play_first(plan.first, triage)
            budget.begin()
            if idle_because is None:
                search.search()
            target.memory.check()
        except OutOfMemory as error:  # earlier findings were each checked to be free of it
            idle_because, stopped_because = None, str(error)
        except TargetDown as down:
            triage.record(down.difference, shrunk=False)
        except KeyboardInterrupt:
            interrupted = True

    files: dict[str, bytes] = {}
    new = new_cases()
    cases = [c for c in triage.casebook.cases if c in new or triage.is_asked_for(c.difference)]
    commands = commands_of(target, search.tally, plan.groups, cases, new)
    doubt = (
        None
        if new
        else stopped_because or idle_because or doubt_about(search, triage, commands, budget)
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
        fixed=[] if stopped_because else acceptance.fixed,
        unsupported=unsupported_by(target, plan.groups),
        notes=[*notes_on(target, search.tally, triage, plan.groups), *acceptance.notes],
        wording=list(search.tally.wording.values()),
        commands=commands,
        server=target.identity.server,
        profile=target.identity.profile_name,
        replay_options=options_for(target, aim),
        runs=budget.runs_done,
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
