"""A scenario in a world: it runs one story, and judges the run."""

import dataclasses
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from msgspec.structs import replace

from redquake_chaos.actors.python.child import serve_calls
from redquake_chaos.execute.health import check_health
from redquake_chaos.execute.move_methods import usable_methods, why_not_atomic
from redquake_chaos.execute.runner import Cancellation, Runner
from redquake_chaos.execute.schedule import Timed, schedule
from redquake_chaos.recording import Recording
from redquake_chaos.scenarios.scenario import Scenario
from redquake_checkers.judgement import Judgement
from redquake_core.chaos import ChaosStory
from redquake_core.check import CheckFinding
from redquake_worlds.process.forking import ForkServer, fork_server
from redquake_worlds.sim.shim.shim import shimmed
from redquake_worlds.world import Disturbed, WorldKind

_RETRIES_IF_DISTURBED = 2


@dataclass(frozen=True)
class Run:
    story: ChaosStory
    recording: Recording
    judgement: Judgement
    seconds: float  # with starting its nodes and clearing them away

    @property
    def anomalies(self) -> list[str]:
        return list(dict.fromkeys(found.anomaly for found in self.judgement.findings))

    @property
    def work(self) -> int:
        """What it cost, by a measure that is the same on any machine."""
        return len(self.recording.history) + len(self.recording.commands)

    def finding(self, anomaly: str) -> CheckFinding:
        return next(found for found in self.judgement.findings if found.anomaly == anomaly)

    def shows(self, anomaly: str) -> bool:
        return anomaly in self.anomalies


@dataclass(frozen=True)
class Setup:
    scenario: Scenario
    world: WorldKind
    to_the_end: bool = True  # with healing and the final read
    fork_server: ForkServer | None = None  # see `prepared`

    @property
    def faults(self) -> tuple[str, ...]:
        return tuple(fault for fault in self.scenario.faults if fault in self.world.faults)

    @property
    def obstacle(self) -> str | None:
        """Why this world cannot test this scenario."""
        scenario = self.scenario
        if reason := self.world.cannot_run(scenario.system):
            return f"{scenario.name}: {reason}"
        if scenario.faults and not self.faults:
            faults = ", ".join(scenario.faults)
            return f"the {self.world.name} world can do none of {scenario.name}'s faults ({faults})"
        if scenario.reshard_policy and not usable_methods(scenario, self.world):
            return f"{scenario.name}: {why_not_atomic(self.world)}"
        return None

    @contextmanager
    def prepared(self) -> Iterator["Setup"]:
        """For many runs, or runs on threads. Clients start from a user's code as it is now."""
        if self.scenario.is_users_code and self.world.real_time and self.fork_server is None:
            with fork_server(serve_calls) as server:
                yield dataclasses.replace(self, fork_server=server)
        else:
            yield self

    def schedule(self, story: ChaosStory) -> list[Timed]:
        """Its steps with their times, and operations in place of bursts."""
        steps = schedule(story.steps, story.settings.clients, self.scenario.workload.operations)
        return [(at_ms, replace(step, gap_ms=0)) for at_ms, step in steps]

    def run(self, story: ChaosStory, cancellation: Cancellation | None = None) -> Run:
        began_s = time.monotonic()
        recording = self.record(story, cancellation)
        return Run(story, recording, self.judge(recording), time.monotonic() - began_s)

    def record(self, story: ChaosStory, cancellation: Cancellation | None = None) -> Recording:
        if self.scenario.is_users_code and not self.world.real_time:
            with shimmed():
                return self._record_once(story, cancellation)
        with self.prepared() as setup:
            for _ in range(_RETRIES_IF_DISTURBED):
                with suppress(Disturbed):
                    return setup._record_once(story, cancellation)
            return setup._record_once(story, cancellation)

    def _record_once(self, story: ChaosStory, cancellation: Cancellation | None) -> Recording:
        runner = Runner(self.scenario, self.world, story, cancellation, self.fork_server)
        return runner.run(to_the_end=self.to_the_end)

    def judge(self, recording: Recording) -> Judgement:
        judgement = self.scenario.claim.check(recording.history)
        if failures := list(check_health(recording.history)):
            findings = [*judgement.findings, *failures]
            return replace(judgement, verdict="invalid", findings=findings, reason=None)
        return judgement

    def shows(self, story: ChaosStory, anomaly: str) -> bool:
        return self.run(story).shows(anomaly)
