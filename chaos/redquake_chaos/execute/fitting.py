"""Fits a story to a real world: to the triggers that it can see, and to the time that there is."""

from collections.abc import Iterator

from msgspec.structs import replace

from redquake_chaos.execute.schedule import Timed, timed, with_gaps
from redquake_core.chaos import ChaosStory
from redquake_core.steps import DISK_SYNC, Await, Burst, Delay, DropReply, Fault, LastingFault, Step
from redquake_worlds.systems import System
from redquake_worlds.systems.zookeeper import ZOOKEEPER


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
