"""The stages of a resharding in plain words."""

from typing import assert_never

from redquake_chaos.narrate.phrases import spoken_host, spoken_hosts
from redquake_core.steps import OPERATOR
from redquake_worlds.resharding import (
    AtomicStage,
    Began,
    Ended,
    KeyMoved,
    KeyStranded,
    Milestone,
    SlotsClaimed,
    SlotStage,
)
from redquake_worlds.systems import Shard, System


def milestone_words(milestone: Milestone, system: System) -> tuple[str, str, str]:
    """A lane of the timeline, a label for it, and the words."""
    match milestone:
        case Began(change):
            return OPERATOR, change, f"the operator starts to {_goal(milestone, system)}"
        case SlotStage():
            return _stage(milestone)
        case AtomicStage(stage, count, source, target):
            way = f"of {_slots(count)} from {spoken_host(source)} to {spoken_host(target)}"
            if stage == "started":
                return source, "migrating", f"an atomic migration {way} starts"
            return target, "owns slots", f"the atomic migration {way} is complete"
        case KeyMoved(key, source, target):
            words = f"the key {key} moves from {spoken_host(source)} to {spoken_host(target)}"
            return target, f"gets {key}", words
        case KeyStranded(key, holder):
            stays = f"but its value stays on {spoken_host(holder)}"
            return holder, f"strands {key}", f"the key {key} now belongs to another shard, {stays}"
        case SlotsClaimed(count, target):
            return (
                target,
                "takes slots",
                f"{spoken_host(target)} takes {_slots(count)}, with no key to move",
            )
        case Ended(None):
            return OPERATOR, "done", "the operator is done"
        case Ended(error):
            return OPERATOR, "gives up", f"the operator stops half way: {str(error).rstrip('.')}"
        case _:
            assert_never(milestone)


def _slots(count: int) -> str:
    return "a slot" if count == 1 else f"{count:,} slots"


def _goal(began: Began, system: System) -> str:
    named = (_spoken_shard(each) for each in system.shards if each.name == began.shard)
    shard = next(named, began.shard)
    return {
        "add-shard": f"add {shard}",
        "remove-shard": f"remove {shard}",
        "move-slots": f"move slots to {shard}",
        "rebalance": "even out the slots",
        "repair": "repair what was left half done",
    }[began.change]


def _spoken_shard(shard: Shard) -> str:
    nodes = "" if shard.nodes == (shard.name,) else f" ({spoken_hosts(shard.nodes)})"
    return spoken_host(shard.name) + nodes


def _stage(move: SlotStage) -> tuple[str, str, str]:
    source, target, slot = spoken_host(move.source), spoken_host(move.target), f"slot {move.slot}"
    return {
        "importing": (
            move.target,
            "importing",
            f"{target} gets ready to import {slot}: it now serves that slot after ASKING",
        ),
        "migrating": (
            move.source,
            "migrating",
            f"{source} starts to give up {slot}: for keys that it lacks, it says to ask {target}",
        ),
        "assigned": (move.target, "owns slot", f"{slot} now belongs to {target}"),
        "stable": (move.source, "keeps slot", f"the move of {slot} is undone: {source} keeps it"),
    }[move.stage]
