"""The operator: it forms a cluster, and reshards that or a proxy, by commands alone.

So it is the same in every world. This file has what it is told, and what it tells.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

from redquake_core.steps import Change, MoveMethod

EITHER_METHOD: tuple[MoveMethod, ...] = get_args(MoveMethod)


@dataclass(frozen=True)
class ReshardPolicy:
    """What a scenario lets the operator do."""

    keys: tuple[str, ...]  # all that the workload uses
    changes: tuple[Change, ...] = get_args(Change)
    slots_move_once: bool = False  # in a cluster
    methods: tuple[MoveMethod, ...] = ("key-by-key",)


class ReshardError(Exception):
    """A node gave no answer, or not the one that the operator needs to go on."""


@dataclass(frozen=True)
class Began:
    change: Change | Literal["repair"]
    shard: str | None = None  # that is added or removed, or takes the slots


@dataclass(frozen=True)
class SlotStage:
    """A cluster's slot has come one stage further, from one node to another."""

    stage: Literal["importing", "migrating", "assigned", "stable"]
    slot: int
    source: str
    target: str


@dataclass(frozen=True)
class AtomicStage:
    """What the operator sees of an atomic migration. The rest shows in the nodes' commands."""

    stage: Literal["started", "completed"]
    count: int  # of slots
    source: str
    target: str


@dataclass(frozen=True)
class KeyMoved:
    key: str
    source: str
    target: str


@dataclass(frozen=True)
class KeyStranded:
    """A proxy now looks for the key elsewhere, though its value has not moved."""

    key: str
    holder: str


@dataclass(frozen=True)
class SlotsClaimed:
    count: int
    target: str


@dataclass(frozen=True)
class Ended:
    error: str | None = None  # why the change is left half done


Milestone = Began | SlotStage | AtomicStage | KeyMoved | KeyStranded | SlotsClaimed | Ended
Tell = Callable[[Milestone], None]
