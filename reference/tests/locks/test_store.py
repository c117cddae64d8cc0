from random import Random

import pytest

from redquake_core.errors import UsageError
from redquake_reference.locks.raft.records import Ballot, Change, Durable, Entry, Snapshot
from redquake_reference.locks.repair import rebuild_lost_nodes
from redquake_reference.locks.store import Store
from redquake_worlds.sim.disk import SimDisk

OLD, NEW = Entry(1, b"old"), Entry(2, b"new")


def disk_with(node, *saves):
    disk = SimDisk()
    store = Store(disk, node, 3)
    store.load()
    for unsaved in saves:
        store.save(unsaved)
    return disk


@pytest.mark.parametrize("seed", range(5))
def test_whatever_was_saved_outlives_a_power_loss(seed):
    snapshot = Snapshot(10, 1, b"state")
    disk = disk_with(
        0,
        Change(Ballot(1, 2), 1, [OLD] * 11),
        Durable(Ballot(1, 2), snapshot, [OLD]),
        Change(Ballot(1, 2), 12, [OLD, OLD]),
        Change(Ballot(2), 12, [NEW]),
        Change(Ballot(3, 1), 13, []),
    )
    loaded = Store(disk.after_power_loss(Random(seed)), 0, 3).load()
    assert loaded == Durable(Ballot(3, 1), snapshot, [OLD, NEW])


def test_another_nodes_data_is_refused():
    with pytest.raises(UsageError, match="belongs to node 1 of 3, not to node 2 of 3"):
        Store(disk_with(0), 1, 3).load()


def test_a_lost_node_is_rebuilt_from_the_latest_log_and_cannot_vote_again():
    longer = disk_with(0, Change(Ballot(3), 1, [OLD] * 5))
    later = disk_with(2, Change(Ballot(2), 1, [OLD, NEW]))
    lost = SimDisk()
    rebuild_lost_nodes([longer, lost, later])
    assert Store(lost, 1, 3).load() == Durable(Ballot(3, voted_for=1), entries=[OLD, NEW])


def test_a_lost_majority_is_refused_unless_nothing_had_happened():
    rebuild_lost_nodes([disk_with(0), SimDisk(), SimDisk()])
    with pytest.raises(UsageError, match="2 of the 3 nodes is gone"):
        rebuild_lost_nodes([disk_with(0, Change(Ballot(1), 1, [OLD])), SimDisk(), SimDisk()])
