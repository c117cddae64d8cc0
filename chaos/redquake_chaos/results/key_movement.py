"""Measures what a resharding does to keys: it writes many, reshards, and reads each back.

That is a run of its own, with no other fault, as a story's few keys would show no shares.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from random import Random

from msgspec.structs import replace

from redquake_chaos.actors.client import CommandError, Connection, Traffic
from redquake_chaos.actors.env import primary_of
from redquake_chaos.execute.setup import Setup
from redquake_chaos.recording import Recorder
from redquake_core.chaos import USUAL_LATENCY_US, Resharding, Settings
from redquake_core.steps import Reshard, Step
from redquake_worlds.resharding import ReshardPolicy
from redquake_worlds.resharding.operator import Operator
from redquake_worlds.systems import Shard, System
from redquake_worlds.world import Address, World, WorldError

KEYS = 1000

_TIMEOUT_MS = Settings().timeout_ms


def measure_resharding(setup: Setup, steps: Iterable[Step]) -> Resharding | None:
    """Of the `reshard` steps among these. None if there are none, or the system gave no answer."""
    changes = [replace(step, stage_ms=0) for step in steps if isinstance(step, Reshard)]
    system, reshard_policy = setup.scenario.system, setup.scenario.reshard_policy
    if not changes or reshard_policy is None:
        return None
    recorder = Recorder(system, on_client_crash=lambda host: None, on_election=lambda: None)
    world = setup.world.create(0, USUAL_LATENCY_US, recorder)
    recorder.now_ns = world.now_ns
    try:
        return world.run(_measure(world, system, reshard_policy, changes))
    except (CommandError, WorldError):
        return None


def measure_growth(setup: Setup) -> Resharding | None:
    """Adding one shard is the change by which placements are compared."""
    reshard_policy = setup.scenario.reshard_policy
    may_grow = (
        "reshard" in setup.faults
        and reshard_policy is not None
        and "add-shard" in reshard_policy.changes
    )
    return measure_resharding(setup, [Reshard(change="add-shard")]) if may_grow else None


async def _measure(
    world: World, system: System, reshard_policy: ReshardPolicy, changes: Sequence[Reshard]
) -> Resharding:
    addresses = await world.start(system)
    random = Random(0)
    keys = [b"%012x" % random.getrandbits(48) for _ in range(KEYS)]
    writer = primary_of(system, addresses, _TIMEOUT_MS, Traffic(), client=0)
    for key in keys:
        await writer.call("SET", key, key)
    before = await _holders(system.first_shards, addresses)

    operator = Operator(world, system, addresses, reshard_policy, tell=lambda *_: None)
    for change in changes:
        operator.submit(change)
    await operator.finish()
    await operator.repair()

    reader = primary_of(system, addresses, _TIMEOUT_MS, Traffic(), client=0)
    kept = [key for key in keys if await reader.call("GET", key) == key]
    after = await _holders(operator.serving, addresses)
    were, are = len(system.first_shards), len(operator.serving)
    return Resharding(
        change=f"from {were} shards to {are}" if were != are else f"among {are} shards",
        keys_before=_by_shard(system.first_shards, map(before.get, keys)),
        keys_after=_by_shard(operator.serving, map(after.get, kept)),
        share_moved=sum(after.get(key) != before.get(key) for key in kept) / KEYS,
        share_lost=(KEYS - len(kept)) / KEYS,
    )


async def _holders(shards: Iterable[Shard], addresses: Mapping[str, Address]) -> dict[bytes, str]:
    """The shard that has each key, by its own account."""
    holders: dict[bytes, str] = {}
    for shard in shards:
        keys = await Connection(addresses[shard.nodes[0]], _TIMEOUT_MS, Traffic()).call("KEYS", "*")
        assert isinstance(keys, list)
        holders |= dict.fromkeys(keys, shard.name)
    return holders


def _by_shard(shards: Iterable[Shard], holders: Iterable[str | None]) -> dict[str, int]:
    counts = Counter(holders)
    return {shard.name: counts[shard.name] for shard in shards}
