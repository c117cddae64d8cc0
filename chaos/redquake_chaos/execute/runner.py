"""Runs a story in a world: its steps, then healing, then the final read."""

import asyncio
import math
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

from redquake_chaos.actors.actors import ActorOptions, Actors
from redquake_chaos.actors.env import Env
from redquake_chaos.actors.shared import SharedObject
from redquake_chaos.execute.schedule import schedule
from redquake_chaos.execute.supervisor import Supervisor
from redquake_chaos.execute.worker import Worker
from redquake_chaos.recording import Recorder, Recording
from redquake_chaos.scenarios.scenario import Scenario
from redquake_chaos.scenarios.workloads.jobs import AFTER_A_JOB_NS, POLL_S
from redquake_checkers.jobs import Jobs
from redquake_core.chaos import ChaosStory
from redquake_core.history import HEALED, NEMESIS, NO_PROGRESS, NODE_DIED, NS_PER_MS
from redquake_core.steps import (
    SHARED,
    Await,
    Fault,
    Operation,
    Reshard,
    client_name,
)
from redquake_worlds.resharding.operator import Operator
from redquake_worlds.world import Address, WorldKind

_PROGRESS_LIMIT_MS = 30_000
_WAIT_TO_CLOSE_S = 0.1
_FIRST_RETRY_MS = 250
_CANCELLATION_POLL_S = 0.05
_RESTART_POLL_S = 0.005
_WORKERS_START_MS = 30_000
_WORKERS_IDLE_MS = 1200  # Celery spends a second looking for other workers


@dataclass
class Cancellation:
    """Lets another thread cut short a story that runs in real time."""

    end_at_ms: float = math.inf  # from this time in the story on, skip to its ending
    stop: bool = False  # clear everything away, and raise `Cancelled`


class Cancelled(Exception):
    pass


class Runner:
    def __init__(
        self,
        scenario: Scenario,
        world: WorldKind,
        story: ChaosStory,
        cancellation: Cancellation | None,
        actor_options: ActorOptions,
    ) -> None:
        self._scenario = scenario
        self._kind = world
        self._story = story
        self._cancellation = cancellation
        self._system = replace(scenario.systems[story.settings.nodes], profile=story.profile)
        self._workload = scenario.workload
        clients, operations = story.settings.clients, self._workload.operations
        self._steps = deque(enumerate(schedule(story.steps, clients, operations)))
        self._workers: dict[str, Worker] = {}
        self._supervisors: dict[str, Supervisor] = {}
        self._operator: Operator | None = None
        self._all_idle: asyncio.Future[None] | None = None
        self._elected = asyncio.Event()
        self._recorder = Recorder(
            self._system,
            on_client_crash=lambda host: (
                self._supervisors.get(host) or self._workers[host]
            ).crashed(),
            on_graceful_stop=lambda host, grace_ms: self._supervisors[host].stop(grace_ms),
            on_election=self._elected.set,
        )
        self._world = world.create(story.seed, story.latency_us, self._recorder)
        self._recorder.now_ns = self._world.now_ns
        self._actors = Actors(self._recorder, actor_options)

    def run(self, *, to_the_end: bool) -> Recording:
        with closing(self._actors):
            self._world.run(self._perform(to_the_end))
        return self._recorder.recording

    async def _perform(self, to_the_end: bool) -> None:
        clients = self._story.settings.clients
        if self._cancellation is not None:
            self._poll(self._cancellation)
        kinds = {step.kind for step in self._story.steps}
        addresses = await self._world.start(self._system, kinds)
        workers = [self._add_worker(client, addresses) for client in range(clients)]
        if code := self._scenario.shared:
            self._actors.shared = SharedObject(code, self._new_env(-1, SHARED, addresses, None))
            await self._actors.shared.start()
        await self._until_idle()  # a real process takes time to start
        if reshard_policy := self._scenario.reshard_policy:
            tell = self._recorder.milestone
            self._operator = Operator(self._world, self._system, addresses, reshard_policy, tell)
        for operation in self._scenario.opening:
            await self._submit_and_wait([operation], workers[:1])
            if not workers[0].answered:
                return  # a claim about what was never set up would raise false alarms
        await self._start_supervisors(addresses)
        await self._take_steps(workers)
        for worker in workers:
            worker.retire()
        await self._until_idle()
        if to_the_end:
            await self._until_triggers_have_had_their_chance()
            if self._scenario.closing:
                await asyncio.sleep(_WAIT_TO_CLOSE_S)  # so that the last step has time to matter
                await self._submit_and_wait(self._scenario.closing, workers)
            await self._heal()
            await self._read_final_state(self._add_worker(clients, addresses))
            await self._submit_and_wait(self._scenario.after_final_read, workers)

    async def _start_supervisors(self, addresses: Mapping[str, Address]) -> None:
        if workers := self._scenario.workers:
            first = self._story.settings.clients + 1  # after the one that does the final read
            for client, host in enumerate(self._scenario.worker_hosts, first):
                new_env = partial(self._new_env, client, host, addresses, None)
                self._supervisors[host] = Supervisor(host, new_env, workers.actor, self._recorder)
                self._supervisors[host].start()
            while not all(each.is_settled for each in self._supervisors.values()):
                await asyncio.sleep(_RESTART_POLL_S)
            await self._until_workers_are_idle()

    async def _until_workers_are_idle(self) -> None:
        """Each has begun to repeat itself. Real ones start slowly, and a story must not mind."""
        commands, now_ns = self._recorder.recording.commands, self._world.now_ns
        limit_ns = now_ns() + _WORKERS_START_MS * NS_PER_MS
        seen: set[tuple[str, str]] = set()
        news_ns = now_ns()
        while now_ns() < min(news_ns + _WORKERS_IDLE_MS * NS_PER_MS, limit_ns):
            await asyncio.sleep(POLL_S)
            sent = {(host, name) for _, host, _, name in commands if host in self._supervisors}
            has_silent = self._system.nodes and len(dict(sent)) < len(self._supervisors)
            if sent != seen or has_silent:
                seen, news_ns = sent, now_ns()

    async def _until_triggers_have_had_their_chance(self) -> None:
        """Workers go on after the last step, so a fault may still meet the command it waits for."""
        if (workers := self._scenario.workers) is None:
            return
        recording, now_ns = self._recorder.recording, self._world.now_ns
        faults = sum(isinstance(step, Fault) for step in self._story.steps)
        jobs, limit_ns = Jobs(recording.history), now_ns() + workers.patience_ms * NS_PER_MS
        while len({strike.step for strike in recording.began}) < faults and now_ns() < limit_ns:
            if not jobs.undone and now_ns() >= jobs.last_first_run_ns + AFTER_A_JOB_NS:
                return
            await asyncio.sleep(POLL_S)
            jobs.catch_up()

    def _poll(self, cancellation: Cancellation) -> None:
        if cancellation.stop:
            raise Cancelled
        if self._world.now_ns() >= cancellation.end_at_ms * NS_PER_MS:
            self._steps.clear()
            for worker in list(self._workers.values())[: self._story.settings.clients]:
                worker.forget_queue()
            self._notice_idle()
        asyncio.get_running_loop().call_later(_CANCELLATION_POLL_S, self._poll, cancellation)

    async def _heal(self) -> None:
        if self._operator:
            await self._operator.finish()
        await self._world.heal()
        for each in self._supervisors.values():
            while not each.is_settled:
                await asyncio.sleep(POLL_S)
        self._recorder.record(NEMESIS, "info", HEALED, None)
        if self._operator and (error := await self._operator.repair()):
            self._recorder.record(NEMESIS, "info", NO_PROGRESS, None, error)

    async def _submit_and_wait(self, operations: Sequence[str], workers: Sequence[Worker]) -> None:
        for operation in operations:
            for worker in workers:
                worker.submit(operation)
            await self._until_idle()

    async def _take_steps(self, workers: Sequence[Worker]) -> None:
        at_ms = 0
        self._recorder.recording.steps_began_ns = self._world.now_ns()
        self._elected.clear()
        while waiting := await self._take_until_await(at_ms, workers):
            at_ms, step = waiting
            limit = asyncio.get_running_loop().call_later(step.limit_ms / 1000, self._elected.set)
            await self._elected.wait()
            limit.cancel()
            self._elected.clear()

    def _take_until_await(
        self, from_ms: int, workers: Sequence[Worker]
    ) -> asyncio.Future[tuple[int, Await] | None]:
        """Start each step on time. A plain timer costs much less than `asyncio.sleep`."""
        loop, steps = asyncio.get_running_loop(), self._steps
        stopped = loop.create_future()
        world, began_ns = self._world, self._world.now_ns() - from_ms * NS_PER_MS

        def take_those_due() -> None:
            nonlocal began_ns
            if world.is_restarting:
                loop.call_later(_RESTART_POLL_S, take_those_due)
                return
            late_ns = world.now_ns() - began_ns - steps[0][1][0] * NS_PER_MS if steps else 0
            if late_ns >= NS_PER_MS:  # a late step keeps its gap to the next
                began_ns += late_ns
            elapsed_ns = world.now_ns() - began_ns
            while steps and steps[0][1][0] * NS_PER_MS <= elapsed_ns:
                position, (at_ms, step) = steps.popleft()
                self._recorder.step_taken()
                if isinstance(step, Operation):
                    workers[step.client].submit(step.do, position)
                elif isinstance(step, Await):
                    stopped.set_result((at_ms, step))
                    return
                elif isinstance(step, Reshard):
                    assert self._operator is not None
                    self._operator.submit(step, position)
                else:
                    world.inject(step, position)
            if steps:
                loop.call_later((steps[0][1][0] * NS_PER_MS - elapsed_ns) / 1e9, take_those_due)
            else:
                stopped.set_result(None)

        take_those_due()
        return stopped

    async def _read_final_state(self, reader: Worker) -> None:
        reader.retire()
        settle_ms = self._system.settle_ms
        for wait_ms, operation in self._workload.final_read(self._story.settings):
            await asyncio.sleep(max(wait_ms, settle_ms) / 1000)
            settle_ms = 0
            if not await self._retry(reader, operation):
                self._recorder.record(NEMESIS, "info", NO_PROGRESS, None)
                return

    async def _retry(self, reader: Worker, operation: str) -> bool:
        """Ask ever less often until there is an answer, or it is plain that none will come."""
        give_up_ns = self._world.now_ns() + _PROGRESS_LIMIT_MS * NS_PER_MS
        retry_ms = _FIRST_RETRY_MS
        while True:
            reader.submit(operation)
            await self._until_idle()
            if reader.answered or self._world.now_ns() >= give_up_ns or self._cannot_be_answered():
                return reader.answered
            await asyncio.sleep(retry_ms / 1000)
            retry_ms *= 2

    def _cannot_be_answered(self) -> bool:
        """Asking again brings back neither a dead node nor a command that the server lacks."""
        recording = self._recorder.recording
        if (error := recording.history[-1].error or "").startswith("ERR unknown command"):
            recording.missing_command = error.strip()
            return True
        return any(event.f == NODE_DIED for event in recording.history)

    def _add_worker(self, client: int, addresses: Mapping[str, Address]) -> Worker:
        new_env = partial(self._new_env, client, client_name(client), addresses)
        worker = Worker(new_env, self._workload, self._recorder, self._notice_idle)
        self._workers[client_name(client)] = worker
        worker.start()
        return worker

    def _new_env(
        self, client: int, host: str, addresses: Mapping[str, Address], worker: Worker | None
    ) -> Env:
        """On a new host. Without a `worker`, it does no operations."""
        env = Env(
            client=client,
            host=self._world.add_client(host),
            system=self._system,
            addresses=addresses,
            settings=self._story.settings,
            world=self._kind.name,
            recorder=self._recorder,
            now_ns=self._world.now_ns,
            actors=self._actors,
        )
        if worker:
            env.beside, env.do_next, env.do_later = worker.beside, worker.do_next, worker.do_later
            env.steps_are_over = worker.is_retired
        return env

    async def _until_idle(self) -> None:
        self._all_idle = all_idle = asyncio.get_running_loop().create_future()
        self._notice_idle()
        await all_idle

    def _notice_idle(self) -> None:
        if self._all_idle is not None and all(worker.idle for worker in self._workers.values()):
            self._all_idle.set_result(None)
            self._all_idle = None
