"""A scenario in a world: it runs one story, and judges the run."""

import time
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from redquake_chaos.actors.actors import ActorOptions
from redquake_chaos.execute.health import check_health
from redquake_chaos.execute.move_methods import usable_methods, why_not_atomic
from redquake_chaos.execute.runner import Cancellation, Runner
from redquake_chaos.execute.schedule import Timed, schedule
from redquake_chaos.recording import Recording
from redquake_chaos.scenarios.scenario import Scenario
from redquake_checkers.judgement import Judgement
from redquake_core.chaos import ChaosStory
from redquake_core.check import CheckFinding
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
        recording = self.recording
        return len(recording.history) + len(recording.commands) + recording.process_work

    def finding(self, anomaly: str) -> CheckFinding:
        return next(found for found in self.judgement.findings if found.anomaly == anomaly)

    def shows(self, anomaly: str) -> bool:
        return anomaly in self.anomalies


@dataclass(frozen=True)
class Setup:
    scenario: Scenario
    world: WorldKind
    to_the_end: bool = True  # with healing and the final read
    actors: ActorOptions = field(default_factory=ActorOptions)

    def __post_init__(self) -> None:
        if self.world.stack and self.world.cannot_run(self.scenario.system) is None:
            object.__setattr__(self, "scenario", self.scenario.on_a_stack(self.world.stack.system))

    @property
    def faults(self) -> tuple[str, ...]:
        return tuple(fault for fault in self.scenario.faults if fault in self.world.faults)

    @property
    def why_it_cannot_start(self) -> str | None:
        if self.scenario.runs_programs and not self.world.real_time:
            return "the simulation cannot run a program; use --on local"
        return self.world.cannot_run(self.scenario.system)

    @property
    def obstacle(self) -> str | None:
        """Why this world cannot test this scenario."""
        scenario = self.scenario
        if reason := self.why_it_cannot_start:
            return f"{scenario.name}: {reason}"
        if scenario.faults and not self.faults:
            faults = ", ".join(scenario.faults)
            return f"the {self.world.name} world can do none of {scenario.name}'s faults ({faults})"
        if scenario.reshard_policy and not usable_methods(scenario, self.world):
            return f"{scenario.name}: {why_not_atomic(self.world)}"
        return None

    def schedule(self, story: ChaosStory) -> list[Timed]:
        """Its steps with their times, and operations in place of bursts."""
        steps = schedule(story.steps, story.settings.clients, self.scenario.workload.operations)
        return [(at_ms, replace(step, gap_ms=0)) for at_ms, step in steps]

    def run(self, story: ChaosStory, cancellation: Cancellation | None = None) -> Run:
        began_s = time.monotonic()
        recording = self.record(story, cancellation)
        return Run(story, recording, self.judge(recording), time.monotonic() - began_s)

    def record(self, story: ChaosStory, cancellation: Cancellation | None = None) -> Recording:
        for _ in range(_RETRIES_IF_DISTURBED):
            with suppress(Disturbed):
                return self._record_once(story, cancellation)
        return self._record_once(story, cancellation)

    def _record_once(self, story: ChaosStory, cancellation: Cancellation | None) -> Recording:
        runner = Runner(self.scenario, self.world, story, cancellation, self.actors)
        return runner.run(to_the_end=self.to_the_end)

    def judge(self, recording: Recording) -> Judgement:
        judgement = self.scenario.claim.check(recording.history)
        if failures := list(check_health(recording.history)):
            findings = [*judgement.findings, *failures]
            return replace(judgement, verdict="invalid", findings=findings, reason=None)
        return judgement

    def shows(self, story: ChaosStory, anomaly: str) -> bool:
        return self.run(story).shows(anomaly)
