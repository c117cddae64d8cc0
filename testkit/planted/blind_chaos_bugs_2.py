"""A second set of blind bugs for the chaos search. Do not read this file if you work on the search.

They were written without sight of it. Each patches only the reference, and applies to the first
release too.
"""

from array import array
from typing import Any
from unittest.mock import patch

from redquake_reference.engine import ClusterEngine, Engine
from redquake_reference.engine.database import Database
from redquake_reference.engine.sorted_set import SortedSet
from redquake_reference.locks.operations import Expires
from redquake_reference.locks.raft.core import Raft
from redquake_reference.locks.raft.messages import Accept
from redquake_reference.locks.table import LockTable
from redquake_reference.proxy.caller import Caller
from redquake_reference.proxy.errors import ShardDown, Uncertain
from redquake_reference.proxy.move import Move
from redquake_reference.storage import Journal
from redquake_reference.wire import Error
from testkit.planted.patching import Bugs

BUGS_BY_SCENARIO = {
    scenario: Bugs()
    for scenario in (
        "delay-zset",
        "lock-service",
        "lock-service-fenced",
        "redlock",
        "reshard-cluster",
        "reshard-proxy-slots",
        "txn-bank-watch",
        "txn-proxy",
        "txn-single",
    )
}


@BUGS_BY_SCENARIO["delay-zset"].in_place_of(SortedSet, "pack")
def rewrite_keeps_single_precision(right: Any, members: SortedSet) -> Any:
    """A rewrite of the log stores scores in 32 bits, which moves a time by up to a minute.

    One fault: the server restarts while a message that was in a rewrite is still to come.
    """
    scores = members.scores
    return right(SortedSet(zip(scores, array("f", scores.values()), strict=True)))


@BUGS_BY_SCENARIO["lock-service"].in_place_of(Raft, "_append")
def follower_commits_past_the_match(right: Any, raft: Raft, append: Any) -> Any:
    """A follower commits up to the leader's index, also entries that the leader has not matched.

    Up to three faults: a leader that is cut off takes a request that is not repeated, and it is
    down while the next leader's first entries are sent. A heartbeat then has it apply the request.
    """
    reply = right(raft, append)
    if isinstance(reply, Accept):
        raft.log.commit(min(append.commit_index, raft.log.last_index))
    return reply


@BUGS_BY_SCENARIO["lock-service-fenced"].in_place_of(LockTable, "_expire")
def expired_token_is_given_again(right: Any, table: LockTable, expire: Any) -> Any:
    """The counter of tokens moves on at a release, and not when a lease runs out.

    One fault, at a precise point: a holder stalls past its lease between its read and its write.
    The next holder has the same token, so the store fences off neither.
    """
    has_ended = right(table, expire)
    if has_ended and expire.timer.kind is Expires.LEASE:
        table.state.last_token -= 1
    return has_ended


@BUGS_BY_SCENARIO["redlock"].in_place_of(Database, "drop")
def expiry_is_not_logged(right: Any, database: Any, *given: Any) -> None:
    """On replay the old key is still there, so the next SET NX does nothing.

    Up to three faults: after a lease has run out unreleased, a majority of the servers restart
    during the next hold, or never got its key.
    """
    with patch.object(type(database._engine), "record"):
        right(database, *given)


@BUGS_BY_SCENARIO["reshard-cluster"].in_place_of(ClusterEngine, "_take")
def ask_does_not_abort_a_transaction(right: Any, engine: Any, client: Any, *given: Any) -> Any:
    """A queued command that gets ASK is left out, and EXEC runs the others.

    One fault, at a precise point: a transaction comes when one of its two keys has moved.
    """
    was_sound = client.transaction is not None and not client.transaction.refused
    reply = right(engine, client, *given)
    if was_sound and client.transaction and isinstance(reply, Error) and reply.code == "ASK":
        client.transaction.refused = False
    return reply


@BUGS_BY_SCENARIO["reshard-proxy-slots"].in_place_of(Move, "_copy")
async def delete_during_a_move_is_not_copied(right: Any, move: Any, keys: Any) -> None:
    """Catching up copies the keys that have changed, and skips those that are gone.

    One fault, at a precise point: a key is deleted after its first copy and before the handover.
    """
    demand = move._target.demand

    async def without_deletes(commands: Any) -> Any:
        return await demand([words for words in commands if words[0] != b"UNLINK"])

    with patch.object(move._target, "demand", without_deletes):
        await right(move, keys)


@BUGS_BY_SCENARIO["txn-bank-watch"].in_place_of(Engine, "disconnect")
def leaving_client_ends_all_watches(right: Any, engine: Engine, client: Any) -> None:
    """A client that leaves takes the whole list of watchers off each key that it watched.

    Two faults: one client gives up its connection in the middle of a transfer, while another is
    held up between its read and its EXEC. That one then misses a third transfer.
    """
    for database, key in client.watched:
        database.watchers.pop(key, None)
    right(engine, client)


@BUGS_BY_SCENARIO["txn-proxy"].in_place_of(Caller, "exchange")
async def timeout_is_told_as_not_run(right: Any, caller: Any, line: Any, commands: Any) -> Any:
    """The proxy answers SHARDDOWN for a shard that fell silent after the commands were sent.

    One fault: a shard's reply is late or lost. An append that is said to have failed is then read.
    """
    try:
        return await right(caller, line, commands)
    except Uncertain as error:
        if line.has_timed_out:
            raise ShardDown(error.cause) from None
        raise


@BUGS_BY_SCENARIO["txn-single"].in_place_of(Journal, "_remove_draft")
def rewrite_appends_to_an_old_draft(right: Any, journal: Journal) -> None:
    """The draft of a rewrite that was cut short stays, and the next rewrite is added to it.

    Two faults, the first at a precise point: the server dies in a rewrite, and restarts once more
    between the next rewrite and the one after. It then finds a damaged file, or old data.
    """


@BUGS_BY_SCENARIO["txn-single"].in_place_of(Journal, "resume")
def recovery_does_not_sync(right: Any, journal: Any) -> None:
    """Recovery takes all that it can read for durable.

    Two faults, both at precise points: a crash between a write and its sync, and a power loss
    before the next write. What a client read in between is gone.
    """
    with patch.object(journal._disk, "sync"):
        right(journal)
