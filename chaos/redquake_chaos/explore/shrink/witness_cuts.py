"""Guesses at the heart of a long story.

A cut that is refused costs one run, and one that is kept a dozen, to see that it is robust. So
where runs are costly, many bold cuts are cheaper than a run of cautious ones.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from redquake_chaos.execute.robustness import is_robust
from redquake_chaos.execute.schedule import Timed, schedule, with_gaps
from redquake_chaos.execute.setup import Setup
from redquake_chaos.recording import Recording
from redquake_chaos.scenarios.workloads import name_of
from redquake_core.chaos import ChaosStory, is_of_kind
from redquake_core.check import CheckFinding
from redquake_core.history import Event
from redquake_core.steps import Await, Operation, client_name


def cut_to_witness(
    setup: Setup, story: ChaosStory, anomaly: str, should_stop: Callable[[], bool]
) -> ChaosStory:
    """The first guess that is robust, or else the story as it is."""
    recording = setup.record(story)
    found = next(
        each for each in setup.judge(recording).findings if is_of_kind(each.anomaly, anomaly)
    )
    steps = schedule(story.steps, story.settings.clients, setup.scenario.workload.operations)
    for kept in _guesses(steps, recording, found):
        if should_stop():
            break
        cut = replace(story, steps=with_gaps(kept))
        if setup.shows(cut, anomaly) and is_robust(setup, cut, anomaly):
            return cut
    return story


def _guesses(
    steps: Sequence[Timed], recording: Recording, finding: CheckFinding
) -> Iterator[list[Timed]]:
    """The operations of the proof, with one fault, with all of one kind, or with every fault."""
    heart = _positions_in_proof(steps, recording, finding)
    heart |= {position for position, (_, step) in enumerate(steps) if isinstance(step, Await)}
    faults: defaultdict[str, set[int]] = defaultdict(set)
    for position, (_, step) in enumerate(steps):
        if not isinstance(step, Operation | Await):
            faults[step.kind].add(position)
    every_fault = set[int]().union(*faults.values())
    for kept in (*({each} for each in sorted(every_fault)), *faults.values(), every_fault):
        yield [steps[position] for position in sorted(heart | kept)]


def _positions_in_proof(
    steps: Sequence[Timed], recording: Recording, finding: CheckFinding
) -> set[int]:
    """A client takes its steps in turn, but may skip some."""
    named = {operation.index for operation in finding.operations}
    invokes: defaultdict[str, deque[Event]] = defaultdict(deque)
    for event in recording.history:
        if event.type == "invoke":
            invokes[recording.lanes[event.process]].append(event)
    positions = set()
    for position, (_, step) in enumerate(steps):
        if isinstance(step, Operation):
            waiting = invokes[client_name(step.client)]
            if waiting and waiting[0].f == name_of(step.do) and waiting.popleft().index in named:
                positions.add(position)
    return positions
