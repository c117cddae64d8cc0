"""Shorter versions of a story: by what its run showed to matter, and then blindly."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import combinations

from msgspec.structs import replace

from redquake_chaos.execute.schedule import Timed
from redquake_chaos.recording import Recording
from redquake_core.check import CheckFinding
from redquake_core.history import NS_PER_MS
from redquake_core.steps import Fault, Operation

_LEADS_MS = (300, 1500, 5000)
_MOST_SINGLE_FAULTS = 4
_MOST_STEPS_FOR_PAIRS = 12


def around_witness(
    steps: list[Timed], recording: Recording, finding: CheckFinding
) -> Iterator[list[Timed]]:
    """Guesses at the few steps that matter, shortest first. They are quick to run, too.

    Each step is put where it took effect, so that it needs no `await` or step before it.
    """
    history, causes, witness = recording.history, recording.steps, finding.all_operations
    last = max((each.completion_index or each.index for each in witness), default=len(history))
    began_ms = {
        step: history[event].time // NS_PER_MS
        for event, step in sorted(causes.items(), reverse=True)
        if event <= last
    }
    ended_ms = began_ms | {
        strike.step: event.time // NS_PER_MS for strike, event in recording.ended.items()
    }
    proof = {causes[each.index] for each in witness if each.index in causes}
    proof_ms = [history[each.index].time // NS_PER_MS for each in witness]

    def distance_ms(step: int) -> int:
        return min(max(began_ms[step] - ms, ms - ended_ms[step], 0) for ms in proof_ms)

    def placed(position: int) -> Timed:
        step = steps[position][1]
        if isinstance(step, Fault) and step.trigger is not None:
            return began_ms[position] - 1, replace(step, trigger=replace(step.trigger, skip=0))
        return began_ms[position], step

    def only(*parts: Collection[int]) -> list[Timed]:
        kept = sorted(map(placed, sorted(set[int]().union(*parts))), key=lambda each: each[0])
        return [(at_ms - kept[0][0], step) for at_ms, step in kept]

    if witness:
        faults = [step for step in began_ms if not isinstance(steps[step][1], Operation)]
        faults.sort(key=lambda step: (distance_ms(step), began_ms[step] - ended_ms[step]))
        yield only(proof)
        yield from (only(proof, [fault]) for fault in faults[:_MOST_SINGLE_FAULTS])
        yield only(proof, faults)
        for lead_ms in _LEADS_MS:
            yield only([step for step in began_ms if distance_ms(step) < lead_ms])
    yield only(began_ms)


def without_idle_steps(
    steps: list[Timed], recording: Recording, finding: CheckFinding
) -> Iterator[list[Timed]]:
    """Without what caused no event, such as a fault that never struck, or none in time."""
    ends = (each.completion_index or each.index for each in finding.all_operations)
    for last in (max(ends, default=0), len(recording.history)):
        live = {step for event, step in recording.steps.items() if event <= last}
        yield [
            (at_ms, step)
            for position, (at_ms, step) in enumerate(steps)
            if position in live or (step.kind == "await" and position < max(live, default=0))
        ]


def without_an_early_part(steps: list[Timed]) -> Iterator[list[Timed]]:
    """What is left starts at once, since idle time costs as much as any."""
    for start in (len(steps) * 3 // 4, len(steps) // 2, len(steps) // 4, 0):
        if start or steps[0][0]:
            yield [(at_ms - steps[start][0], step) for at_ms, step in steps[start:]]


def without_a_group(steps: list[Timed]) -> Iterator[list[Timed]]:
    """Without one kind of fault, one kind of operation, or one client."""
    groups: defaultdict[tuple[int, object], set[int]] = defaultdict(set)
    for position, (_, step) in enumerate(steps):
        if isinstance(step, Operation):
            groups[1, step.do].add(position)
            groups[2, step.client].add(position)
        else:
            groups[0, step.kind].add(position)
    for key in sorted(groups):
        if len(groups[key]) > 1:
            yield _without(steps, groups[key])


def without_a_chunk(size: int, steps: list[Timed]) -> Iterator[list[Timed]]:
    """From the end, so that after a success the same count leads to the next chunk."""
    if size == 1 or size * 3 // 2 < len(steps):
        for end in range(len(steps), 0, -size):
            yield _without(steps, range(end - size, end))


def without_a_pair(steps: list[Timed]) -> Iterator[list[Timed]]:
    """Some steps only go together, such as an acquire and its release."""
    if len(steps) <= _MOST_STEPS_FOR_PAIRS:
        yield from (_without(steps, pair) for pair in combinations(range(len(steps)), 2))


def _without(steps: list[Timed], positions: Collection[int]) -> list[Timed]:
    return [step for position, step in enumerate(steps) if position not in positions]
