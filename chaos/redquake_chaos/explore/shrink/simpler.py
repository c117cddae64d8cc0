"""Plainer versions of a story. Each is a step towards an end, so shrinking cannot go in circles."""

from collections.abc import Iterable, Iterator
from itertools import combinations
from operator import itemgetter

from msgspec.structs import replace

from redquake_chaos.execute.schedule import Timed
from redquake_core.steps import (
    EVERY_NODE,
    MAX_DURATION_MS,
    ClockJump,
    Delay,
    DropReply,
    Fault,
    LastingFault,
    Operation,
    Partition,
    Reshard,
    Step,
    client_name,
    with_hosts_renamed,
)

_FEW_STEPS = 16
_ROUND_MS = 100
_ROUND_TIMES_MS = (0, 100, 500, 1000, 2000, 2100, 2500, 3000, 4000, 5000)


def with_a_simpler_step(steps: list[Timed]) -> Iterator[list[Timed]]:
    for index, (at_ms, step) in enumerate(steps):
        if isinstance(step, Fault | Reshard):
            others = _simpler_reshards(step) if isinstance(step, Reshard) else _simpler_faults(step)
            yield from ([*steps[:index], (at_ms, each), *steps[index + 1 :]] for each in others)


def with_a_step_made_up_for(steps: list[Timed]) -> Iterator[list[Timed]]:
    if len(steps) <= _FEW_STEPS:
        for index, (at_ms, step) in enumerate(steps):
            if isinstance(step, LastingFault):
                yield from _made_up_for(steps[:index] + steps[index + 1 :], at_ms, step)


def plainer(steps: list[Timed]) -> Iterator[list[Timed]]:
    plainness = _plainness(steps)
    return (story for story in _variations(steps) if _plainness(story) < plainness)


def _simpler_faults(fault: Fault) -> Iterator[Fault]:
    if fault.trigger is not None:
        if not isinstance(fault, Delay | DropReply):
            yield replace(fault, trigger=None)
        for skip in range(min(fault.trigger.skip, 3)):
            yield replace(fault, trigger=replace(fault.trigger, skip=skip))
        if fault.trigger.when == "after":
            yield replace(fault, trigger=replace(fault.trigger, when="before"))
        if fault.trigger.peer is not None:
            yield replace(fault, trigger=replace(fault.trigger, peer=None))
    for host, *also in _with_one_fewer(fault.hosts):
        yield replace(fault, host=host, also=tuple(also))
    if isinstance(fault, Partition) and fault.peers:
        yield replace(fault, peers=())
        if fault.peers != (EVERY_NODE,):
            yield replace(fault, peers=(EVERY_NODE,))
        yield from (replace(fault, peers=peers) for peers in _with_one_fewer(fault.peers))
    if isinstance(fault, ClockJump):
        for by_ms in _ROUND_TIMES_MS[1:]:
            if by_ms < abs(fault.by_ms):
                yield replace(fault, by_ms=by_ms if fault.by_ms > 0 else -by_ms)
    if isinstance(fault, Delay) and fault.split_at:
        yield replace(fault, split_at=0)
    if isinstance(fault, Partition) and fault.direction != "both":
        yield replace(fault, direction="both")
    if isinstance(fault, DropReply) and fault.then == "silence":
        yield replace(fault, then="reset")
    if isinstance(fault, LastingFault):
        for duration_ms in _ROUND_TIMES_MS[1:]:
            if duration_ms < fault.duration_ms:
                yield replace(fault, duration_ms=duration_ms)


def _simpler_reshards(step: Reshard) -> Iterator[Reshard]:
    if step.change == "remove-shard":
        yield replace(step, change="add-shard", shard=None)
    if step.shard is not None:
        yield replace(step, shard=None)
    if step.width > 1:
        yield replace(step, width=1)
    yield from (replace(step, keys=keys) for keys in _with_one_fewer(step.keys))
    for stage_ms in _ROUND_TIMES_MS:
        if stage_ms < step.stage_ms:
            yield replace(step, stage_ms=stage_ms)


def _with_one_fewer(names: tuple[str, ...]) -> Iterable[tuple[str, ...]]:
    return combinations(names, len(names) - 1) if len(names) > 1 else ()


def _plainness(steps: list[Timed]) -> tuple[object, ...]:
    """Less is plainer: few steps, round gaps, faults near what they strike, and soon over."""
    return (
        len(steps),
        sum(_skips(step) for _, step in steps),
        sum(gap_ms % _ROUND_MS != 0 for gap_ms in _gaps_ms(steps)),
        sum(at_ms for at_ms, _ in steps),
        [not isinstance(step, Operation) for _, step in steps],
        [step.client for _, step in steps if isinstance(step, Operation)],
    )


def _variations(steps: list[Timed]) -> Iterator[list[Timed]]:
    yield _renumbered(steps)
    for index, gap_ms in enumerate(_gaps_ms(steps)):
        before, (at_ms, step), after = steps[:index], steps[index], steps[index + 1 :]
        yield before + shifted(after, -gap_ms)
        rounded_ms = gap_ms - gap_ms % _ROUND_MS
        for new_gap_ms in (*_ROUND_TIMES_MS, rounded_ms, rounded_ms + _ROUND_MS):
            yield before + shifted(steps[index:], new_gap_ms - gap_ms)
            if new_gap_ms < gap_ms:
                yield [*before, (at_ms + new_gap_ms - gap_ms, step), *after]
        if after:
            yield [*before, (at_ms, after[0][1]), (after[0][0], step), *after[1:]]
        if isinstance(step, Fault):
            yield from _triggered_later(before, step, after)


def _made_up_for(others: list[Timed], at_ms: int, fault: LastingFault) -> Iterator[list[Timed]]:
    """A fault that only passes time can go, if another lasts longer or its client starts later."""
    for index, (other_at_ms, other) in enumerate(others):
        if isinstance(other, LastingFault):
            duration_ms = min(other.duration_ms + fault.duration_ms, MAX_DURATION_MS)
            longer = replace(other, duration_ms=duration_ms)
            yield [*others[:index], (other_at_ms, longer), *others[index + 1 :]]

    end_ms = at_ms + fault.duration_ms
    held_up = [
        (step_at_ms, step)
        for step_at_ms, step in others
        if isinstance(step, Operation) and client_name(step.client) == fault.host
        if at_ms <= step_at_ms < end_ms
    ]
    rest = [step for step in others if step not in held_up]
    yield sorted([(end_ms, step) for _, step in held_up] + rest, key=itemgetter(0))


def _triggered_later(
    before: list[Timed], fault: Fault, after: list[Timed]
) -> Iterator[list[Timed]]:
    """A fault that lets commands pass may instead begin to wait after they have passed."""
    if fault.trigger is not None and fault.trigger.skip:
        prompt = replace(fault, trigger=replace(fault.trigger, skip=0))
        for index, (at_ms, _) in enumerate(after):
            yield [*before, *after[:index], (at_ms, prompt), *after[index:]]


def _renumbered(steps: list[Timed]) -> list[Timed]:
    """Number the clients in the order in which they first act."""
    acting = dict.fromkeys(step.client for _, step in steps if isinstance(step, Operation))
    idle = [client for client in range(max(acting, default=0)) if client not in acting]
    numbers = {old: new for new, old in enumerate([*acting, *idle])}
    names = {client_name(old): client_name(new) for old, new in numbers.items()}

    def renamed(step: Step) -> Step:
        if isinstance(step, Operation):
            return replace(step, client=numbers[step.client])
        return with_hosts_renamed(step, names) if isinstance(step, Fault) else step

    return [(at_ms, renamed(step)) for at_ms, step in steps]


def _skips(step: Step) -> int:
    return step.trigger.skip if isinstance(step, Fault) and step.trigger else 0


def _gaps_ms(steps: list[Timed]) -> list[int]:
    times_ms = [at_ms for at_ms, _ in steps]
    return [at_ms - before_ms for before_ms, at_ms in zip([0, *times_ms], times_ms, strict=False)]


def shifted(steps: list[Timed], by_ms: int) -> list[Timed]:
    return [(at_ms + by_ms, step) for at_ms, step in steps]
