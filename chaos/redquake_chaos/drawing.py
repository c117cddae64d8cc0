"""Hypothesis draws the stories: one list of steps, with every value from a small menu.

Menus stay under 100 entries. Hypothesis mixes larger integers from the source of imported modules
into its draws, so with those a seed's stories would depend on what else had been imported.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from random import Random
from typing import Any, TypeVar

import hypothesis
from hypothesis import strategies
from hypothesis.configuration import set_hypothesis_home_dir, storage_directory
from msgspec.structs import replace

from redquake_chaos.player import Stage
from redquake_core.chaos import ChaosStory, Settings
from redquake_core.steps import (
    Burst,
    ClientCrash,
    Cue,
    Delay,
    DropReply,
    Fault,
    Operation,
    Partition,
    Pause,
    Reset,
    Step,
    client_name,
)

T = TypeVar("T")

# Times lie on both sides of the lease (2 s) and of each timeout.
_GAPS_MS = (0, 0, 1, 10, 100, 100, 500, 1000, 2100)
_DURATIONS_MS = (10, 100, 700, 1500, 2100, 2500, 3000, 4000, 6000)
_TIMEOUTS_MS = (5000, 500)
_STEP_COUNTS = (4, 8, 12, 16, 24)
_STEP_KINDS = ("operation",) * 4 + ("burst",) + ("fault",) * 3
_BURST_COUNTS = (10, 30, 60)
_BURST_SPACINGS_MS = (5, 100, 300)


@dataclass(frozen=True)
class _Chooser:
    """The choices that steps are made of."""

    draw: Callable[[strategies.SearchStrategy[int]], int]
    clients: Sequence[str]
    nodes: Sequence[str]
    commands: Sequence[str]

    def pick(self, menu: Sequence[T]) -> T:
        return menu[self.draw(_position_in(len(menu)))]

    def host(self) -> str:
        return self.pick([*self.clients, *self.nodes])

    def duration_ms(self) -> int:
        return self.pick(_DURATIONS_MS)

    def cue(self) -> Cue:
        before, skip = self.pick(_CUE_SHAPES)
        return Cue(
            when="before" if before else "after", command=self.pick(self.commands), skip=skip
        )

    def cue_or_now(self) -> Cue | None:
        return self.cue() if self.pick((False, True, True, True)) else None


_CUE_SHAPES = [(before, skip) for skip in (0, 0, 0, 1, 2) for before in (True, False)]

_FAULTS: dict[str, Callable[[_Chooser], Fault]] = {
    "pause": lambda choose: Pause(
        host=choose.host(), cue=choose.cue_or_now(), duration_ms=choose.duration_ms()
    ),
    "client-crash": lambda choose: ClientCrash(
        host=choose.pick(choose.clients), cue=choose.cue_or_now()
    ),
    "partition": lambda choose: Partition(
        host=choose.host(),
        cue=choose.cue_or_now(),
        duration_ms=choose.duration_ms(),
        direction=choose.pick(("both", "outbound", "inbound")),
    ),
    "reset": lambda choose: Reset(host=choose.host(), cue=choose.cue_or_now()),
    "delay": lambda choose: Delay(
        host=choose.host(),
        cue=choose.cue(),
        duration_ms=choose.duration_ms(),
        split_at=choose.pick((0, 0, 0, 1, 3, 9, 20)),
    ),
    "drop-reply": lambda choose: DropReply(
        host=choose.host(), cue=choose.cue(), then=choose.pick(("silence", "reset"))
    ),
}


def draw_stories(stage: Stage, seed: str, count: int) -> list[ChaosStory]:
    """The same arguments give the same stories, in any process."""
    drawn: list[tuple[Settings, list[Step]]] = []

    @hypothesis.seed(Random(seed).getrandbits(64))
    @hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=count + 1,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
        database=None,
        deadline=None,
    )
    @hypothesis.given(_plots(stage, _commands_sent(stage)))
    def collect(plot: tuple[Settings, list[Step]]) -> None:
        drawn.append(plot)

    with _no_hypothesis_folder():
        collect()
    # Seeds have no simpler or richer values for Hypothesis to choose among.
    new_seed = Random(f"{seed} seeds").getrandbits
    return [
        ChaosStory(
            scenario=stage.scenario.name,
            seed=new_seed(32),
            settings=settings,
            steps=tuple(
                replace(step, seed=new_seed(32)) if isinstance(step, Burst) else step
                for step in steps
            ),
        )
        for settings, steps in drawn[1:]  # the first is always the first of every menu
    ]


@strategies.composite
def _plots(draw: Any, stage: Stage, commands: Sequence[str]) -> tuple[Settings, list[Step]]:
    clients = range(Settings().clients)
    choose = _Chooser(draw, list(map(client_name, clients)), stage.scenario.system.roles, commands)
    # Each story has its own mix of faults, since one kind can hide what another would show.
    faults = [fault for fault in stage.faults if choose.pick((True, False))] or stage.faults

    def step() -> Step:
        kind = choose.pick(_STEP_KINDS)
        if kind == "fault" and faults:
            return _FAULTS[choose.pick(faults)](choose)
        if kind == "burst":
            count, spacing_ms = choose.pick(_BURST_COUNTS), choose.pick(_BURST_SPACINGS_MS)
            return Burst(seed=0, count=count, spacing_ms=spacing_ms)
        operations = stage.scenario.workload.operations
        return Operation(client=choose.pick(clients), do=choose.pick(operations))

    settings = Settings(timeout_ms=choose.pick(_TIMEOUTS_MS))
    count = choose.pick(_STEP_COUNTS)
    return settings, [replace(step(), gap_ms=choose.pick(_GAPS_MS)) for _ in range(count)]


@cache
def _position_in(size: int) -> strategies.SearchStrategy[int]:
    return strategies.integers(0, size - 1)


def _commands_sent(stage: Stage) -> list[str]:
    """A rehearsal without faults shows which commands there are for faults to wait for."""
    load = Burst(seed=0, count=100, spacing_ms=100)
    recording = stage.play(ChaosStory(scenario=stage.scenario.name, seed=0, steps=(load,)))
    return sorted({command for _, _, command in recording.commands})


@contextmanager
def _no_hypothesis_folder() -> Iterator[None]:
    """Hypothesis would cache into ./.hypothesis, and does without where it cannot write."""
    home = storage_directory(intent_to_write=False).home_directory
    set_hypothesis_home_dir(os.devnull)
    try:
        yield
    finally:
        set_hypothesis_home_dir(home)
