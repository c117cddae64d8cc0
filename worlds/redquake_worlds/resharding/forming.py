"""Makes a cluster of empty nodes, as `redis-cli --cluster create` does."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial

from redquake_worlds.resharding import ReshardError
from redquake_worlds.resharding.console import Console, retry_for
from redquake_worlds.resharding.survey import survey, view_of
from redquake_worlds.systems import System
from redquake_worlds.systems.sharded import first_slots
from redquake_worlds.world import Address

_LIMIT_S = 20.0


async def form_cluster(system: System, addresses: Mapping[str, Address]) -> None:
    """Returns once every node serves, and every replica has synced. Raises `ReshardError`."""
    with closing(Console(addresses)) as console:
        if not (await view_of(console, system.names[0])).slots:  # else it started out formed
            await _assign_roles(console, system)
        await retry_for(partial(_require_serving, console, system), _LIMIT_S)


async def introduce(console: Console, newcomer: str, members: Iterable[str]) -> None:
    """To each member, which is much quicker than leaving it to gossip."""
    bus_port = (await view_of(console, newcomer)).bus_port
    for member in members:
        await console.call(member, "CLUSTER", "MEET", *console.addresses[newcomer], bus_port)


async def require_state_ok(console: Console, nodes: Sequence[str]) -> None:
    for node in nodes:
        if b"cluster_state:ok" not in await console.call(node, "CLUSTER", "INFO"):
            raise ReshardError(f"{node} says that the cluster is down")


async def _assign_roles(console: Console, system: System) -> None:
    members = [node for shard in system.first_shards for node in shard.nodes]
    for shard, slots in first_slots(system).items():
        await console.call(shard.nodes[0], "CLUSTER", "ADDSLOTSRANGE", slots[0], slots[-1])
    for epoch, node in enumerate(members, 1):
        await console.call(node, "CLUSTER", "SET-CONFIG-EPOCH", epoch)
    for position, node in enumerate(members):
        await introduce(console, node, members[:position])
    for primary, *replicas in (shard.nodes for shard in system.first_shards):
        primary_id = (await view_of(console, primary)).id
        for replica in replicas:
            follow = partial(console.call, replica, "CLUSTER", "REPLICATE", primary_id)
            await retry_for(follow, _LIMIT_S)


async def _require_serving(console: Console, system: System) -> None:
    shards = system.first_shards
    await require_state_ok(console, [node for shard in shards for node in shard.nodes])
    replicas = [node for shard in shards for node in shard.nodes[1:]]
    for replica in replicas:
        if b"master_link_status:up" not in await console.call(replica, "INFO", "replication"):
            raise ReshardError(f"{replica} has not synced")
    found = await survey(console, shards)
    found.require_agreement()
    # A node votes only for a replica that it knows to be one.
    if any(view.replicas != len(replicas) for view in found.views.values()):
        raise ReshardError("some node does not know every replica")
