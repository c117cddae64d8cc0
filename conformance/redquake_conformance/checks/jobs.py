"""More processes for one search. They report what differs, and only the first does triage.

Under --start each job has its own server. On a server that is not disposable, each has its own
prefixes. A disposable one is flushed, and so cannot be shared.
"""

import multiprocessing
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from redquake_conformance.checks.check import Check, Search
from redquake_conformance.checks.worker import Candidate, Order, Report, work
from redquake_conformance.oracle.difference import CRASH, Difference
from redquake_conformance.oracle.lockstep.run import ReadBack
from redquake_conformance.setup.opening import TargetSpec
from redquake_conformance.story.steps import OPERATOR, Step, keys_of
from redquake_conformance.target.process import TargetProcess
from redquake_conformance.target.target import Target, ask_at
from redquake_conformance.triage.causes import ANY_COMMAND
from redquake_conformance.triage.reproducer import PATIENT, TargetDown, Trial
from redquake_core.errors import UsageError
from redquake_worlds.external.connection import Unreachable
from redquake_worlds.external.naming import new_prefix

# The fields of a target that probing and triage fill in.
_LEARNT = (
    *("profile", "unsupported", "unsupported_options", "left_out", "avoided_options"),
    *("hangs_up_after_errors", "unreadable_aspects", "runs_canary", "avoided_requests"),
)
_POLL_S = 0.1
_STOP_SECONDS = 30.0  # for a job to end its run and delete its keys


class Jobs:
    """The other processes, as the first sees them. Call `stop` before the target is closed."""

    def __init__(self, search: Search) -> None:
        self._search = search
        self._running: dict[Connection, BaseProcess] = {}
        self._told: dict[str, str] = {}
        self._unconsidered: list[Candidate] = []
        self.notes: list[str] = []

    def start(self, spec: TargetSpec, kinds: Sequence[type[Check]], jobs: int) -> None:
        search, target = self._search, self._search.target
        has_own_server = target.process is not None
        # Jobs on one server cannot tell whose command crashed it, so the pass stays with the first.
        kinds = [k for k in kinds if k.runs_in_every_job and (has_own_server or not k.is_finite)]
        if jobs == 1 or not kinds or search.budget.runs is not None or search.is_over:
            return
        if reason := _why_one_job(spec, target):
            self.notes.append(f"One process did the search, as {reason}.")
            return
        search.share = (0, jobs if has_own_server else 1)
        context = multiprocessing.get_context("spawn")
        own_spec = TargetSpec(spec.url, spec.start, profile=spec.profile)
        for job in range(1, jobs):
            seed, options = search.seed + (job << 32), search.tally.unsent_options
            groups = search.command_set.groups
            order = Order(own_spec, groups, kinds, seed, (job, jobs), _learnt(target), options)
            ours, theirs = context.Pipe()
            process = context.Process(target=work, args=(order, theirs), daemon=True)
            process.start()
            theirs.close()
            self._running[ours] = process

    def exchange(self) -> None:
        """Take in what they have reported, and tell them what triage has learnt."""
        if not self._running:
            return
        for pipe in list(self._running):
            self._receive(pipe, 0)
        self._consider_reported()
        learnt = _learnt(self._search.target)
        news = {name: each for name, each in learnt.items() if repr(each) != self._told.get(name)}
        if news:
            self._told |= {name: repr(each) for name, each in news.items()}
            self._tell(news)

    def finish(self) -> None:
        """Where the first job runs out of work early, the others get to end theirs."""
        while self._running and not self._search.is_over:
            wait(list(self._running), _POLL_S)
            self.exchange()
        self.stop()
        self._consider_reported()

    def stop(self) -> None:
        self._tell(None)
        for pipe, process in list(self._running.items()):
            self._receive(pipe, _STOP_SECONDS)
            process.kill()
            process.join()
        self._running.clear()

    def _consider_reported(self) -> None:
        search = self._search
        while self._unconsidered and not search.has_found_enough():
            candidate = self._unconsidered.pop(0)
            with search.triage.spending_time():
                shown = self._shown_again(candidate)
            for found in shown or [candidate.as_difference()]:
                search.triage.consider(found)
            search.command_set.refresh()

    def with_their_steps(self, crash: Difference) -> Difference:
        """Any job may have crashed a server that they share, so the story has each one's steps."""
        self.stop()
        steps = list(crash.steps)
        for other in self._unconsidered if self._search.target.process is None else ():
            if other.mismatch == CRASH and other.steps is not crash.steps:
                steps = [*_apart_from(steps, other.steps), *steps]
                self.notes.append(
                    f"When the server went down, another job had sent "
                    f"{other.as_difference().command}. With --jobs 1, there is only one suspect."
                )
        return replace(crash, steps=steps)

    def _shown_again(self, candidate: Candidate) -> list[Difference]:
        reproducer = self._search.triage.reproducer
        is_crash = candidate.mismatch == CRASH
        if is_crash and self._search.target.process is None and not self._search.target.is_alive():
            raise TargetDown(candidate.as_difference())
        case = self._search.triage.casebook.resembling(candidate.as_difference())
        is_widespread = case is not None and case.cause.command == ANY_COMMAND
        if is_widespread or not self._search.triage.has_time:
            return []
        for read_back in (ReadBack.NAMED, ReadBack.NONE, ReadBack.ALL):
            trial = Trial(read_back, PATIENT, candidate.prefix, expects_crash=is_crash)
            found = reproducer.run(candidate.steps, trial)
            if any(each.mismatch == candidate.mismatch or each.ends_run for each in found):
                return found
        return []

    def _tell(self, news: dict[str, Any] | None) -> None:
        for pipe in self._running:
            with suppress(OSError):  # its end is noticed when we read
                pipe.send(news)

    def _receive(self, pipe: Connection, wait_s: float) -> None:
        try:
            while pipe.poll(wait_s):
                report: Report = pipe.recv()
                self._search.tally.add(report.tally)
                self._search.budget.runs_done += report.runs
                self._unconsidered += report.candidates
                if report.failure:
                    self.notes.append(f"A job ended early: {report.failure}.")
        except (EOFError, OSError):
            process = self._running.pop(pipe)
            process.join()
            pipe.close()
            if process.exitcode:
                self.notes.append(f"A job ended early, with status {process.exitcode}.")


def _learnt(target: Target) -> dict[str, Any]:
    return {name: getattr(target, name) for name in _LEARNT}


def _why_one_job(spec: TargetSpec, target: Target) -> str | None:
    if spec != TargetSpec(spec.url, spec.start, False, spec.disposable, spec.profile):
        return "the run has a replica, a second server or data on disk"
    if spec.start is None:
        if target.disposable:
            return "a disposable target is flushed (under --start, each job has its own)"
        return "the target has a maxmemory to stay under" if target.memory.has_limit else None
    if target.cluster is not None:
        return "the target is a cluster that we started"
    key = new_prefix() + b"k"
    second = TargetProcess(spec.start)
    try:
        target.tidy([(b"SET", key, b"a")])
        is_apart = ask_at(second.start(), b"GET", key) is None and target.is_alive()
    except (UsageError, Unreachable):
        return "the command of --start does not start a second server beside the first"
    finally:
        second.stop()
        target.tidy([(b"DEL", key)])
    return None if is_apart else "a second server from --start is not empty beside the first"


def _apart_from(later: Sequence[Step], steps: Sequence[Step]) -> Iterator[Step]:
    """`steps` on other connections, as far as there are any, and then their keys deleted."""
    free = sorted(set(range(OPERATOR)) - {step.client for step in later})
    numbers = dict(zip(sorted({step.client for step in steps}), free, strict=False))
    yield from (step._replace(client=numbers.get(step.client, step.client)) for step in steps)
    keys = dict.fromkeys(chain.from_iterable(keys_of(step.command) for step in steps))
    yield from (Step(later[0].client if later else 0, (b"DEL", key)) for key in keys)
