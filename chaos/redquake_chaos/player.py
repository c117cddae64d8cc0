"""Plays a story in a world: its steps, then healing, then the final read."""

import asyncio
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from redquake_chaos.client import Env
from redquake_chaos.recorder import Recorder, Recording
from redquake_chaos.scenario import Scenario
from redquake_chaos.schedule import schedule
from redquake_chaos.worker import Worker
from redquake_checkers.judgement import Judgement
from redquake_core.chaos import ChaosStory
from redquake_core.history import HEALED, NEMESIS, NS_PER_MS
from redquake_core.steps import Operation, client_name
from redquake_worlds.world import Address, WorldKind


@dataclass(frozen=True)
class Stage:
    """A scenario in a world."""

    scenario: Scenario
    world: WorldKind

    @property
    def faults(self) -> tuple[str, ...]:
        return tuple(fault for fault in self.scenario.faults if fault in self.world.faults)

    def play(self, story: ChaosStory) -> Recording:
        return _Play(self, story).run()

    def judge(self, recording: Recording) -> Judgement:
        return self.scenario.claim.check(recording.history)

    def shows(self, story: ChaosStory, anomaly: str) -> bool:
        return any(found.anomaly == anomaly for found in self.judge(self.play(story)).findings)


class _Play:
    def __init__(self, stage: Stage, story: ChaosStory) -> None:
        self._scenario = stage.scenario
        self._story = story
        self._workers: dict[str, Worker] = {}
        self._all_idle: asyncio.Future[None] | None = None
        self._recorder = Recorder(
            now_ns=lambda: self._world.now_ns(),
            on_client_crash=lambda host: self._workers[host].crashed(),
        )
        self._world = stage.world.create(story.seed, story.latency_us, self._recorder)

    def run(self) -> Recording:
        self._world.run(self._direct())
        return self._recorder.recording

    async def _direct(self) -> None:
        settings, workload = self._story.settings, self._scenario.workload
        addresses = await self._world.start(self._scenario.system)
        workers = [self._add_worker(client, addresses) for client in range(settings.clients)]
        await self._take_steps(workers)
        await self._until_idle()

        await self._world.heal()
        self._recorder.record(NEMESIS, "info", HEALED, None)

        reader = self._add_worker(settings.clients, addresses)
        for wait_ms, operation in workload.final_read(settings):
            await asyncio.sleep(wait_ms / 1000)
            reader.submit(operation)
            await self._until_idle()

    def _take_steps(self, workers: Sequence[Worker]) -> asyncio.Future[None]:
        """Start each step on time. A plain timer costs much less than `asyncio.sleep`."""
        loop = asyncio.get_running_loop()
        all_taken = loop.create_future()
        world, began_ns = self._world, self._world.now_ns()
        steps = deque(schedule(self._story.steps, len(workers), self._scenario.workload.operations))

        def take_those_due() -> None:
            elapsed_ns = world.now_ns() - began_ns
            while steps and steps[0][0] * NS_PER_MS <= elapsed_ns:
                _, step = steps.popleft()
                if isinstance(step, Operation):
                    workers[step.client].submit(step.do)
                else:
                    world.inject(step)
            if steps:
                loop.call_later((steps[0][0] * NS_PER_MS - elapsed_ns) / 1e9, take_those_due)
            else:
                all_taken.set_result(None)

        take_those_due()
        return all_taken

    def _add_worker(self, client: int, addresses: Mapping[str, Address]) -> Worker:
        host = self._world.add_client(client_name(client))
        env = Env(client, host, addresses, self._story.settings)
        worker = Worker(env, self._scenario.workload, self._recorder, self._notice_idle)
        self._workers[client_name(client)] = worker
        host.spawn(worker.work())
        return worker

    async def _until_idle(self) -> None:
        self._all_idle = all_idle = asyncio.get_running_loop().create_future()
        self._notice_idle()
        await all_idle

    def _notice_idle(self) -> None:
        if self._all_idle is not None and all(worker.idle for worker in self._workers.values()):
            self._all_idle.set_result(None)
            self._all_idle = None
