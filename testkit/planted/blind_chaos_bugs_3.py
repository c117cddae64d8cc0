"""A third set of blind bugs for the chaos search. Do not read this file if you work on the search.

They were written without sight of it. Each patches only the reference.
"""

from typing import Any
from unittest.mock import patch

from msgspec import msgpack
from msgspec.structs import replace

from redquake_reference.engine import ClusterEngine
from redquake_reference.link import _fail
from redquake_reference.locks.raft.leadership import Leadership
from redquake_reference.locks.raft.log import Log
from redquake_reference.locks.state import State
from redquake_reference.locks.table import LockTable
from redquake_reference.proxy.gate import Gate
from redquake_reference.proxy.shard import Line
from redquake_reference.server.server import Server
from redquake_reference.storage import Journal
from redquake_reference.storage.store import Store
from testkit.planted.patching import Bugs

BUGS_BY_SCENARIO = {
    scenario: Bugs()
    for scenario in (
        "lock-service",
        "lock-token-fsync",
        "orders-idempotent",
        "redlock",
        "reshard-cluster",
        "reshard-proxy-slots",
        "txn-proxy",
        "txn-single",
    )
}


@BUGS_BY_SCENARIO["lock-service"].in_place_of(Leadership, "read")
def new_leader_reads_too_soon(right: Any, leadership: Any, *given: Any) -> None:
    """A new leader serves reads at its commit index before it has committed in its own term.

    Up to three faults: one follower lags, and the leader answers a write and is gone before the
    other hears that it is committed. A read that waits out the election then misses the write.
    """
    with patch.object(leadership, "_opening_index", 0):
        right(leadership, *given)


@BUGS_BY_SCENARIO["lock-service"].in_place_of(Log, "is_ahead_of")
def longest_log_wins_the_vote(right: Any, log: Log, last_index: int, last_term: int) -> bool:
    """A voter compares the lengths of two logs, and not their last terms.

    Two faults, in order: a leader that is cut off takes requests, and the next leader is lost
    after it has committed fewer. The first is elected again, without what was committed.
    """
    return log.last_index > last_index


@BUGS_BY_SCENARIO["lock-service"].in_place_of(LockTable, "snapshot")
def snapshot_leaves_out_answers(right: Any, table: LockTable) -> bytes:
    """A snapshot keeps the sessions, but not the answers by which a repeated request is known.

    Two faults, with a snapshot between: a reply is lost, and a node restarts before the request
    is repeated. That node applies it a second time.
    """
    state = msgpack.decode(right(table), type=State)
    for session in state.sessions.values():
        session.answers.clear()
    return msgpack.encode(state)


@BUGS_BY_SCENARIO["lock-token-fsync"].in_place_of(Journal, "resume")
def torn_tail_stays_in_the_file(right: Any, journal: Any) -> None:
    """Recovery skips a torn tail without cutting it off, so the next one reads no further.

    Two faults, the first at a precise point: a power loss tears a record, and the server restarts
    again during a hold, before the next rewrite.
    """
    with patch.object(journal._disk, "truncate"):
        right(journal)


@BUGS_BY_SCENARIO["orders-idempotent"].in_place_of(Store, "write")
def script_is_logged_in_pieces(right: Any, store: Any, changes: Any) -> None:
    """Each write of a script is a record of its own, and is synced by itself.

    One fault, at a precise point: the server dies between two. An order is then settled with no
    line in the ledger, or placed with nothing to close it.
    """
    for end_offset, effect in enumerate(changes.effects, changes.start_offset + 1):
        store._journal.sync()
        right(store, replace(changes, end_offset=end_offset, effects=[effect]))


@BUGS_BY_SCENARIO["redlock"].in_place_of(Journal, "replace")
def rename_is_not_synced(right: Any, journal: Any, records: Any) -> None:
    """A rewrite syncs the new file but not the folder, so a power loss can bring back the old one.

    Up to three faults: a majority of the servers lose power during a hold that began after a
    rewrite, or never got its key.
    """
    if not journal.size_bytes:
        right(journal, records)
        return
    with patch.object(journal._disk, "sync_folder"):
        right(journal, records)


@BUGS_BY_SCENARIO["reshard-cluster"].in_place_of(ClusterEngine, "_transaction_request")
def exec_is_not_routed_again(right: Any, engine: Any, client: Any) -> Any:
    """A transaction's keys are looked for as each command is queued, and not again at EXEC.

    Two faults, one at a precise point: a transaction arrives in parts, and its key moves before
    the last. It then runs on the node that the key has left.
    """
    request = right(engine, client)
    request.keys = []
    return request


@BUGS_BY_SCENARIO["reshard-proxy-slots"].in_place_of(Gate, "_drain")
async def handover_does_not_wait(right: Any, gate: Gate, passages: Any) -> None:
    """The last step of a move holds new commands back, but waits only for those that block.

    One fault, at a precise point: a write is on its way to the source as that step begins. It is
    acknowledged, and never copied.
    """
    await right(gate, [each for each in passages if each.hurry is not None])


@BUGS_BY_SCENARIO["txn-proxy"].in_place_of(Line, "time_out")
def late_reply_goes_to_the_next_client(right: Any, line: Any) -> None:
    """A timeout fails the calls that wait, and the connection goes back into the pool.

    One fault: a shard's reply is late, and comes while the next client of that connection waits.
    """
    line.has_timed_out, line.is_owed_replies = True, False
    while line.link._calls:
        _fail(line.link._calls.popleft())


@BUGS_BY_SCENARIO["txn-single"].in_place_of(Server, "flush_soon")
def reader_does_not_wait_for_the_sync(right: Any, server: Any, outbox: Any) -> None:
    """A client that has written nothing is answered at once, ahead of the sync that others share.

    Two faults, one at a precise point: a write and a read are held up and arrive together, and
    the power fails before the sync. What the reader saw is gone.
    """
    engine = server.engine
    if not any(each.batch == engine._batch for each in engine.effects or ()):
        outbox.send()
    right(server, outbox)
