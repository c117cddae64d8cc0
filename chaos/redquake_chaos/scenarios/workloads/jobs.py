"""Producers that enqueue jobs, and a last client that waits until the workers have done them."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from redquake_chaos.actors.actor import Actor
from redquake_chaos.actors.env import Env
from redquake_chaos.scenarios.workloads import BasicWorkload, Client, Ending, Wording
from redquake_chaos.scenarios.workloads.job_keys import commands_in, holders, marks_of, read_keys
from redquake_checkers.delivery.promises import Promise
from redquake_checkers.jobs import ENQUEUE, WAIT, Jobs
from redquake_core.history import NS_PER_MS, Event
from redquake_core.steps import client_name
from redquake_worlds.process.host import RealHost

POLL_S = 0.1
_POLLS_SO_FAR = 100  # the longer it has waited, the less often it looks
_MOST_BUSY_NS = 60_000 * NS_PER_MS  # as a worker that polls without rest is always busy
AFTER_A_JOB_NS = 200 * NS_PER_MS  # in which a worker acknowledges it


@dataclass(frozen=True)
class JobWorkload(BasicWorkload):
    producer: Callable[[Env], Actor]  # which answers calls of `enqueue`
    description: str
    promise: Promise
    recovers_within_ms: int
    delay_ms: int  # the longest that a job waits by design
    operations: tuple[str, ...] = (ENQUEUE,)
    final = (WAIT,)

    def client(self, env: Env) -> Client:
        return (_Producer if env.client < env.settings.clients else _Watcher)(self, env)

    def wording(self, invoke: Event, completion: Event) -> Wording:
        if invoke.f == WAIT:
            undone = completion.type == "ok" and list(completion.value["undone"])
            ends = f"gives up waiting for job {undone[0]}" if undone else "stops waiting"
            waits = "waits for the workers" + (", and then searches the keys" if undone else "")
            return Wording(waits, Ending(ends, ends, "waited"))
        job = f"job {invoke.value}"
        accepted = Ending(f"enqueues {job}", f"hears that {job} is accepted", job)
        outcome = accepted if completion.type == "ok" else None
        return Wording(f"starts to enqueue {job}", outcome)


class _Producer:
    def __init__(self, workload: JobWorkload, env: Env) -> None:
        self._actor = workload.producer(env)
        self._actor.excuses_after_fault = True
        self._step = env.settings.clients
        self._job = env.client + 1 - self._step
        env.recorder.kept_commands[client_name(env.client)] = []

    def value_for(self, operation: str) -> int:
        self._job += self._step
        return self._job

    async def perform(self, operation: str) -> int:
        await self._actor.call(ENQUEUE, self._job)
        return self._job


class _Watcher:
    def __init__(self, workload: JobWorkload, env: Env) -> None:
        self._workload = workload
        self._env = env
        self._jobs = Jobs(env.recorder.recording.history)

    def value_for(self, operation: str) -> str:
        return "?"

    async def perform(self, operation: str) -> object:
        workload, jobs, now_ns = self._workload, self._jobs, self._env.now_ns
        began_ns = max(now_ns(), jobs.last_accepted_ns + workload.delay_ms * NS_PER_MS)
        undone: list[str] = []
        busy_ns = 0
        while not self._is_sure():
            # Workers that are still getting through other jobs have not lost this one.
            if jobs.last_first_run_ns > began_ns:
                began_ns, busy_ns = jobs.last_first_run_ns, 0
            calm_ns = now_ns() - began_ns - min(busy_ns, _MOST_BUSY_NS)
            if calm_ns >= workload.recovers_within_ms * NS_PER_MS:
                undone = jobs.undone if workload.promise != "at-most-once" else []
                break
            left_ns = workload.recovers_within_ms * NS_PER_MS - calm_ns
            busy_ns += await self._sleep(max(POLL_S, min(calm_ns / _POLLS_SO_FAR, left_ns) / 1e9))
            jobs.catch_up()
        return {
            "calm_ms": workload.recovers_within_ms,
            "delay_ms": workload.delay_ms,  # from which a report tells when each job was due
            "undone": await self._holders_of(undone),
        }

    async def _sleep(self, seconds: float) -> int:
        """Give how many ns of it were no calm, as the workers or our relays wanted a core."""
        host, began_ns = self._env.host, self._env.now_ns()
        await asyncio.sleep(seconds)
        if not isinstance(host, RealHost):
            return 0
        calm_ns = 0 if host.is_any_client_working() else round(seconds * 1e9)
        return max(0, self._env.now_ns() - began_ns - calm_ns)

    def _is_sure(self) -> bool:
        jobs = self._jobs
        if self._workload.promise != "at-least-once":  # a duplicate may come at any time
            return bool(jobs.repeated) or not jobs.enqueues
        return not jobs.undone and self._env.now_ns() >= jobs.last_first_run_ns + AFTER_A_JOB_NS

    async def _holders_of(self, undone: list[str]) -> dict[str, list[str] | None]:
        if not undone:
            return {}
        recorder, sent = self._env.recorder, {}
        for job, (invoke, completion) in self._jobs.enqueues.items():
            kept = recorder.kept_commands[recorder.recording.lanes[invoke.process]]
            sent[job] = commands_in(d for at, d in kept if invoke.index < at <= completion.index)
        contents = await read_keys(self._env, [each for some in sent.values() for each in some])
        self._jobs.catch_up()
        found: dict[str, list[str] | None] = {}
        for job in filter(self._jobs.undone.__contains__, undone):
            others = [each for other in sent if other != job for each in sent[other]]
            marks = marks_of(job, sent[job], others)
            found[job] = None if contents is None else holders(marks, contents)
        return found
