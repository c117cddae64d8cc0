"""Rebuilds a node whose data is gone. Started empty, it would break the promises that it made."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from redquake_core.disk import Disk
from redquake_core.errors import UsageError
from redquake_reference.locks.raft.log import Log
from redquake_reference.locks.raft.records import Ballot, Durable
from redquake_reference.locks.store import FILE_NAME, Store

_log = logging.getLogger(__name__)


def rebuild_lost_nodes(disks: Sequence[Disk]) -> None:
    """Call it while no node runs. The latest log of a majority has all that was ever committed."""
    size = len(disks)
    lost = [node for node, disk in enumerate(disks) if FILE_NAME not in disk.names()]
    if not lost:
        return
    kept = [Store(disk, node, size).load() for node, disk in enumerate(disks) if node not in lost]
    term = max((durable.ballot.term for durable in kept), default=0)
    if not term:  # the system has never run
        return
    if len(lost) > len(kept):
        raise UsageError(
            f"the data of {len(lost)} of the {size} nodes is gone, so tokens might be repeated"
        )
    latest = max(kept, key=_recency)
    for node in lost:
        # It may have voted in that term, so it must not vote again.
        Store(disks[node], node, size).save(replace(latest, ballot=Ballot(term, voted_for=node)))
        _log.warning("The data of node %d was gone, and is rebuilt from the others'.", node + 1)


def _recency(durable: Durable) -> tuple[int, int]:
    log = Log(durable.snapshot, durable.entries)
    return log.last_term, log.last_index
