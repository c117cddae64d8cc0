"""Fits a story to a real world: to the triggers that it can see, and to the time that there is."""

from collections.abc import Iterator

from msgspec.structs import replace

from redquake_chaos.execute.schedule import Timed, schedule, timed, with_gaps
from redquake_chaos.execute.setup import Setup
from redquake_core.chaos import ChaosStory
from redquake_core.steps import DISK_SYNC, Await, Burst, Delay, DropReply, Fault, LastingFault, Step
from redquake_worlds.systems import System
from redquake_worlds.systems.zookeeper import ZOOKEEPER

_ELECTION_MS = 2000


def opened(setup: Setup, story: ChaosStory) -> list[Timed]:
    """Its steps with their times, and operations in place of bursts."""
    steps = schedule(story.steps, story.settings.clients, setup.scenario.workload.operations)
    return [(at_ms, replace(step, gap_ms=0)) for at_ms, step in steps]


def without_unseen_triggers(story: ChaosStory, system: System) -> ChaosStory:
    """Nobody sees a real node sync its disk, or ZooKeeper's commands, so those strike at once."""
    unseen = set(system.running(ZOOKEEPER))
    unseen.update(
        *(each.roles for each in system.elected_roles if unseen.issuperset(each.candidates))
    )

    def fitted(step: Step) -> Step:
        if (
            not isinstance(step, Fault)
            or isinstance(step, Delay | DropReply)
            or step.trigger is None
        ):
            return step
        is_idle = step.trigger.command == DISK_SYNC or step.host in unseen
        return replace(step, trigger=None) if is_idle else step

    return replace(story, steps=tuple(map(fitted, story.steps)))


def promise_of(story: ChaosStory, system: System) -> tuple[bool, ...]:
    """A short search runs few stories, so those that are sure to test something go first."""
    sure = [step for step in story.steps if isinstance(step, Fault) and step.trigger is None]
    holders = {elected_role.roles[0] for elected_role in system.elected_roles}
    unseats = any(
        isinstance(fault, LastingFault)
        and fault.duration_ms >= _ELECTION_MS
        and not holders.isdisjoint(fault.hosts)
        for fault in sure
    )
    return any(isinstance(step, Burst) for step in story.steps), unseats, bool(sure)


def cut_to(story: ChaosStory, length_ms: int) -> ChaosStory:
    """Its beginning, with load and faults that are over by then."""

    def kept() -> Iterator[Timed]:
        awaited_ms = 0
        for at_ms, step in timed(story.steps):
            left_ms = length_ms - at_ms - awaited_ms
            if left_ms <= 0:
                return
            if isinstance(step, Burst) and step.count * step.spacing_ms > left_ms:
                step = replace(step, spacing_ms=left_ms // step.count)
            elif isinstance(step, LastingFault):
                step = replace(step, duration_ms=min(step.duration_ms, left_ms))
            elif isinstance(step, Await):
                awaited_ms += step.limit_ms // 2
            yield at_ms, step

    return replace(story, steps=with_gaps(kept()))
