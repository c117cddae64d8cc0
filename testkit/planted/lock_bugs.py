"""Bugs to plant in the lock service, to see that the `lock-service` search catches each."""

from typing import Any

from redquake_reference.locks.consensus import Consensus
from redquake_reference.locks.operations import Expires
from redquake_reference.locks.raft.core import Raft, Role
from redquake_reference.locks.raft.leadership import Leadership
from redquake_reference.locks.raft.log import Log
from redquake_reference.locks.raft.records import Ballot
from redquake_reference.locks.service import Service
from redquake_reference.locks.state import Session
from redquake_reference.locks.store import Store
from redquake_reference.locks.table import LockTable
from redquake_reference.storage import Journal
from testkit.planted.patching import Bugs

BUGS = Bugs()


@BUGS.in_place_of(Leadership, "propose")
def reply_before_majority(right: Any, leadership: Any, data: bytes) -> None:
    right(leadership, data)
    leadership._log.commit(leadership._log.last_index)


@BUGS.in_place_of(LockTable, "_expire")
def lease_never_ends(right: Any, table: Any, expire: Any) -> Any:
    if expire.timer.kind is not Expires.LEASE:
        return right(table, expire)
    table._stop(expire.timer)
    table._start(expire.timer, 60_000)
    return 1


@BUGS.in_place_of(Store, "load")
def restart_forgets_term_and_vote(right: Any, store: Store) -> Any:
    durable = right(store)
    durable.ballot = Ballot()
    return durable


@BUGS.in_place_of(Store, "load")
def restart_forgets_vote(right: Any, store: Store) -> Any:
    """It keeps the term."""
    durable = right(store)
    durable.ballot = Ballot(durable.ballot.term)
    return durable


@BUGS.in_place_of(Raft, "_vote")
def forgotten_vote(right: Any, raft: Any, *given: Any) -> Any:
    """It has forgotten by the time that the next candidate asks."""
    raft._voted_for = None
    return right(raft, *given)


@BUGS.in_place_of(Consensus, "_confirm")
async def new_leaders_stale_read(right: Any, consensus: Any) -> Any:
    """It serves reads before the entry that opens its term is committed."""
    raft = consensus._raft
    is_new = raft.role is Role.LEADER and raft.log.term_at(raft.log.commit_index) != raft.term
    return is_new or await right(consensus)


@BUGS.in_place_of(Consensus, "_confirm")
async def deposed_leaders_stale_read(right: Any, consensus: Any) -> Any:
    """Once it has committed in its term, it does not ask whether it still leads."""
    raft = consensus._raft
    is_sure = raft.role is Role.LEADER and raft.log.term_at(raft.log.commit_index) == raft.term
    return is_sure or await right(consensus)


@BUGS.in_place_of(Journal, "sync")
def skipped_fsync(right: Any, journal: Journal) -> None:
    pass


@BUGS.in_place_of(Log, "is_ahead_of")
def vote_for_stale_log(right: Any, log: Log, last_index: int, last_term: int) -> bool:
    return False


@BUGS.in_place_of(Session, "remember")
def repeat_applied_twice(right: Any, session: Session, request_id: int, answer: Any) -> None:
    if answer.is_acquire:  # a waiter's node looks these up
        right(session, request_id, answer)


@BUGS.in_place_of(LockTable, "restore")
def snapshot_forgets_token_counter(right: Any, table: LockTable, snapshot: bytes) -> None:
    right(table, snapshot)
    table.state.last_token = max((lock.token for lock in table.state.locks.values()), default=0)


@BUGS.in_place_of(Service, "_start_leading")
def new_leader_ends_leases(right: Any, service: Any, term: int) -> None:
    right(service, term)
    for timer in service.table.state.spans:
        if timer.kind is Expires.LEASE:
            service._countdowns.stop(timer)
            service._countdowns.start(timer, 1)


@BUGS.in_place_of(Log, "merge")
def conflict_not_overwritten(right: Any, log: Log, previous_index: int, entries: Any) -> None:
    held = max(0, log.last_index - previous_index)
    right(log, previous_index + held, entries[held:])
