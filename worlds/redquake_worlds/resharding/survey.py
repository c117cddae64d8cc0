"""What the nodes of a cluster believe, as CLUSTER NODES tells."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from redquake_worlds.resharding import ReshardError
from redquake_worlds.resharding.console import Console
from redquake_worlds.resharding.planning import Slots, slots_in, union
from redquake_worlds.systems import Shard

_ANSWER_LIMIT_S = 1.0
_OPEN = re.compile(r"\[(\d+)-([<>])-")


@dataclass(frozen=True)
class View:
    """One node's."""

    id: str
    bus_port: int
    is_primary: bool
    known: frozenset[str]  # the ids of all nodes, its own too
    replicas: int  # how many of those are
    owners: Mapping[str, tuple[int, Slots]]  # the epoch and the slots of each that has any
    importing: frozenset[int]
    migrating: frozenset[int]

    @property
    def slots(self) -> Slots:
        return self.owners[self.id][1] if self.id in self.owners else 0

    @property
    def assigned(self) -> Slots:
        return union(slots for _, slots in self.owners.values())


async def view_of(console: Console, node: str) -> View:
    text: str = (await console.call(node, "CLUSTER", "NODES", limit_s=_ANSWER_LIMIT_S)).decode()
    lines = [line.split() for line in text.splitlines()]
    own_id, address, flags, *_ = next(line for line in lines if "myself" in line[2])
    open_slots = _OPEN.findall(text)
    return View(
        id=own_id,
        bus_port=int(address.partition("@")[2].partition(",")[0]),
        is_primary="master" in flags,
        known=frozenset(line[0] for line in lines if "handshake" not in line[2]),
        replicas=sum("slave" in line[2] for line in lines),
        owners={line[0]: (int(line[6]), slots) for line in lines if (slots := _owned(line[8:]))},
        importing=frozenset(int(slot) for slot, arrow in open_slots if arrow == "<"),
        migrating=frozenset(int(slot) for slot, arrow in open_slots if arrow == ">"),
    )


def _owned(fields: Sequence[str]) -> Slots:
    runs = (field.split("-") for field in fields if not field.startswith("["))
    return union(slots_in(range(int(run[0]), int(run[-1]) + 1)) for run in runs)


@dataclass(frozen=True)
class Survey:
    views: Mapping[str, View]  # of the nodes that answered
    # By shard. One that lost its last slot may have none, and a failover that met a move can leave
    # one with a second, which then goes by its own name.
    primaries: Mapping[str, str]

    @property
    def owned(self) -> dict[str, Slots]:
        """What each shard's primary claims for itself."""
        return {shard: self.views[node].slots for shard, node in self.primaries.items()}

    def slots_of(self, shard: Shard) -> Slots:
        return union(self.views[node].slots for node in shard.nodes if node in self.views)

    def require_agreement(self) -> None:
        ids = {view.id for view in self.views.values()}
        first = next(iter(self.views.values()))
        if any(view.owners != first.owners or ids - view.known for view in self.views.values()):
            raise ReshardError("the nodes do not agree")


async def survey(console: Console, shards: Sequence[Shard]) -> Survey:
    """Only nodes that have no slots may be out of reach."""

    async def answer_of(node: str) -> View | None:
        try:
            return await view_of(console, node)
        except ReshardError:
            return None

    nodes = [node for shard in shards for node in shard.nodes]
    answers = zip(nodes, await asyncio.gather(*map(answer_of, nodes)), strict=True)
    views = {node: view for node, view in answers if view is not None}
    ids = {view.id for view in views.values()}
    if not views or any(view.owners.keys() - ids for view in views.values()):
        raise ReshardError("a node that has slots does not answer")
    primaries: dict[str, str] = {}
    for shard in shards:
        found = [node for node in shard.nodes if node in views and views[node].is_primary]
        found.sort(key=lambda node: -views[node].slots.bit_count())
        primaries |= dict(zip([shard.name, *found[1:]], found, strict=False))
    return Survey(views, primaries)
