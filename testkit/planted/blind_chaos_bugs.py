"""Blind bugs, which measure the chaos search. Do not read this file if you work on the search.

They were written without sight of it. Each patches only the reference, and applies to the first
release too.
"""

from typing import Any
from unittest.mock import AsyncMock, patch

from redquake_reference.engine import Engine
from redquake_reference.engine.stream import Stream
from redquake_reference.locks.raft.records import Change, Durable
from redquake_reference.locks.table import LockTable
from redquake_reference.proxy.caller import Caller
from redquake_reference.proxy.errors import Uncertain
from redquake_reference.proxy.move import Move
from redquake_reference.server import connection as connections
from redquake_reference.storage import Journal
from redquake_reference.storage.store import Store
from testkit.planted.patching import Bugs

# The first release has the shorter name.
_CONNECTION = vars(connections).get("ServerConnection") or vars(connections)["Connection"]

BUGS_BY_SCENARIO = {
    scenario: Bugs()
    for scenario in (
        "lock-service",
        "lock-token-fsync",
        "queue-ack",
        "queue-stream",
        "redlock",
        "reshard-cluster",
        "reshard-proxy-slots",
        "txn-proxy",
        "txn-single",
    )
}


@BUGS_BY_SCENARIO["txn-proxy"].in_place_of(Caller, "exchange")
async def resent_after_a_reset(right: Any, caller: Any, line: Any, commands: Any) -> Any:
    """The proxy takes a closed connection for a stale one, and sends its commands on another.

    One fault: the link to a shard is reset after an append ran, so the append is applied twice.
    """
    try:
        return await right(caller, line, commands)
    except Uncertain:
        if line.has_timed_out:
            raise
        return await right(caller, await line.shard.borrow(line.protocol), commands)


@BUGS_BY_SCENARIO["reshard-cluster"].in_place_of(_CONNECTION, "_take_turn")
def served_during_migrate(right: Any, connection: Any) -> None:
    """MIGRATE does not hold other clients back while it waits for the target.

    One fault, at a precise point: a write reaches the source after its key was sent and before
    the key is deleted there. It is acknowledged and lost.
    """
    engine = connection._engine
    if engine.transfer is None or engine.transfer.client is connection._client:
        right(connection)
        return
    with patch.object(engine, "transfer", None):
        right(connection)


@BUGS_BY_SCENARIO["lock-service"].in_place_of(LockTable, "_expire")
def expiry_ignores_renewal(right: Any, table: LockTable, expire: Any) -> Any:
    """An expiry in the log ends a lease that was renewed after the leader saw it run out.

    One fault, at a precise point: commits stall across the end of a lease, while its holder takes
    the lock again. The holder gets a new lease, and the next client gets the lock too.
    """
    if span := table.state.spans.get(expire.timer):
        expire = type(expire)(expire.timer, span.started_index)
    return right(table, expire)


@BUGS_BY_SCENARIO["lock-token-fsync"].in_place_of(Store, "_snapshot")
def rewrite_drops_expiry(right: Any, store: Any) -> None:
    """A rewrite of the log keeps the keys and leaves out their deadlines.

    One fault, at a precise point: the server restarts during a hold in which the log was
    rewritten. Unless its holder then releases it, the lock is never freed.
    """
    with patch.object(store._engine.databases[0], "deadlines_ms", {}):
        right(store)


@BUGS_BY_SCENARIO["queue-ack"].in_place_of(Engine, "_try_waking")
def woken_move_logged_as_a_pop(right: Any, engine: Any, client: Any, key: bytes) -> None:
    """A BLMOVE that had to wait is logged without its push.

    Two faults: a waiting consumer is given a message and never has it in hand, and the server
    restarts before the message is reclaimed. It is then in neither list.
    """
    start = len(engine.effects or ())
    right(engine, client, key)
    for at, effect in enumerate((engine.effects or [])[start:], start):
        if effect.command[0].upper() in (b"LMOVE", b"BLMOVE"):
            engine.effects[at] = effect._replace(command=(b"LPOP", key))


@BUGS_BY_SCENARIO["reshard-proxy-slots"].in_place_of(Move, "run")
async def old_copy_returns_with_its_slot(right: Any, move: Any) -> None:
    """A move leaves its keys on the source, and does not look for keys on the target.

    Two faults: a slot moves, a key in it is deleted, and the slot moves back. The key is there
    again, with the value that it had before the first move.
    """
    with patch.object(move, "_refuse_strangers", AsyncMock()):
        await right(move)
    move._router.layout.leftovers[move._source.shard.name] -= move._slots


@BUGS_BY_SCENARIO["queue-stream"].in_place_of(Stream, "pack")
def rewrite_drops_pending_entries(right: Any, stream: Stream) -> Any:
    """A rewrite of the log keeps how far a group has read, but not what is unacknowledged.

    Two faults, with a rewrite between: a consumer is given an entry and never has it in hand, and
    the server restarts before another claims it. It is never delivered.
    """
    packed = right(stream)
    for *_, consumers in packed[4]:
        for *_, deliveries in consumers:
            deliveries.clear()
    return packed


@BUGS_BY_SCENARIO["redlock"].in_place_of(Engine, "replay")
def log_keeps_whole_seconds(right: Any, engine: Engine, effects: Any, *rest: Any) -> None:
    """Logged times are rounded down, so after a restart a key expires up to a second early.

    Up to three faults: a majority of the servers restart during a hold, or never got its key.
    A client that asks just before the lease ends is a second holder.
    """
    right(engine, [(now_ms - now_ms % 1000, *effect) for now_ms, *effect in effects], *rest)


@BUGS_BY_SCENARIO["txn-single"].in_place_of(Journal, "sync")
def torn_tail_counted_as_synced(right: Any, journal: Any) -> None:
    """Recovery cuts off a torn tail, but takes the next write for one that is synced already.

    Two faults, both at precise points: a power loss tears a record, and another comes between
    the first and the second write after the restart. The first is acknowledged and lost.
    """
    if journal.torn_bytes and not journal.is_synced:
        journal.torn_bytes, journal._synced_bytes = 0, journal.size_bytes
    right(journal)


@BUGS_BY_SCENARIO["lock-service"].in_place_of(Durable, "update")
def overwritten_entries_return(right: Any, durable: Durable, change: Change) -> None:
    """Recovery appends each saved batch of entries, also one that had replaced others.

    Two faults, in order: a leader that is cut off takes a request, which the next leader
    overwrites; then it restarts before its next snapshot. It applies what was never committed,
    and its clients see another lock than the rest do.
    """
    end = durable.snapshot.index + len(durable.entries)
    right(durable, Change(change.ballot, end + 1, change.entries))
