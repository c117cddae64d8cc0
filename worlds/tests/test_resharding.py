"""The operator's plans, and a cluster that it forms from empty nodes."""

import asyncio
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from redquake_reference.slots import SLOTS
from redquake_worlds.resharding.console import Console
from redquake_worlds.resharding.planning import (
    ALL_SLOTS,
    each_of,
    evened_out,
    runs_of,
    slots_in,
    union,
)
from redquake_worlds.resharding.survey import survey
from redquake_worlds.sim import programs
from redquake_worlds.systems.sharded import CLUSTER_WITH_REPLICAS, first_slots
from worlds.tests.harness import Rig

SHARDS = "abcd"


@st.composite
def layouts(draw):
    edges = [0, *sorted(draw(st.lists(st.integers(0, SLOTS), max_size=8))), SLOTS]
    owned = dict.fromkeys(SHARDS, 0)
    for run in map(range, edges, edges[1:]):
        owned[draw(st.sampled_from(SHARDS))] |= slots_in(run)
    return owned


def after(owned, transfers):
    owned = dict(owned)
    for transfer in transfers:
        assert transfer.slots & owned[transfer.source] == transfer.slots
        owned[transfer.source] &= ~transfer.slots
        owned[transfer.target] |= transfer.slots
    return owned


@given(layouts(), st.sampled_from(["ab", "abc", "abcd"]))
def test_evening_out_gives_equal_shares_and_no_shard_both_gives_and_takes(owned, staying):
    transfers = evened_out(owned, staying, pinned=0)
    even = after(owned, transfers)
    counts = [even[shard].bit_count() for shard in staying]
    assert (sum(counts), union(even.values())) == (SLOTS, ALL_SLOTS)
    assert max(counts) - min(counts) <= 1
    assert {each.source for each in transfers}.isdisjoint(each.target for each in transfers)
    assert evened_out(even, staying, pinned=0) == []


@given(layouts(), layouts())
def test_pinned_slots_stay(owned, other):
    assert not any(each.slots & other["a"] for each in evened_out(owned, SHARDS, other["a"]))


def test_a_set_of_slots_gives_its_runs():
    slots = slots_in(range(2)) | slots_in(range(SLOTS - 1, SLOTS))
    assert runs_of(slots) == [range(2), range(SLOTS - 1, SLOTS)]
    assert list(each_of(slots)) == [0, 1, SLOTS - 1]


@pytest.mark.parametrize("latency_us", [0, 5000])
def test_empty_nodes_are_formed_into_the_cluster_that_clients_expect(latency_us):
    system, rig, primaries = CLUSTER_WITH_REPLICAS, Rig(latency_us=latency_us), []
    rig.elected = primaries.append

    async def formed():
        console = Console(await rig.world.start(system))
        await asyncio.sleep(1)
        return await survey(console, system.first_shards)

    with patch.object(programs, "first_tables", return_value={}):
        found = rig.world.run(formed())
    found.require_agreement()
    assert primaries == list(found.primaries.values()) == ["node-1", "node-2", "node-3"]
    assert found.owned == {shard.name: slots_in(run) for shard, run in first_slots(system).items()}
