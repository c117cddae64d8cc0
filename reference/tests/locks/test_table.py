"""The rules of locks, queues and sessions, on one table and a clock that the test moves."""

import pytest

from redquake_reference.locks import table as table_module
from redquake_reference.locks.countdowns import Countdowns
from redquake_reference.locks.operations import (
    Acquire,
    Cancel,
    Claim,
    Close,
    Expire,
    Expires,
    Extend,
    Granted,
    Keep,
    Open,
    Queued,
    Refusal,
    Release,
    Timer,
)
from redquake_reference.locks.state import ANSWERS_KEPT, State
from redquake_reference.locks.table import LockTable

A, B, C, JOB = b"a", b"b", b"c", b"job"


class Leader:
    def __init__(self, through_snapshots):
        self.now_ms = 0
        self.through_snapshots = through_snapshots
        self.countdowns = Countdowns(lambda: self.now_ms)
        self.table = LockTable(self.countdowns)
        for session in (A, B, C):
            self.do(Open(session, 10_000))

    def do(self, operation):
        if self.through_snapshots:
            copy = LockTable(Countdowns(lambda: 0))
            copy.restore(self.table.snapshot())
            self.table.state = copy.state
        self.table.woken.clear()
        return self.table.apply(self.table.state.index + 1, operation)

    def at(self, time_ms):
        self.now_ms = time_ms
        for timer in self.countdowns.ended(again_ms=1000):
            self.do(Expire(timer, self.table.state.spans[timer].started_index))

    def wait(self, session, wait_ms=5000):
        assert self.do(Acquire(session, JOB, 1000, wait_ms, request_id=1)) == Queued(1, False)

    def outcome(self, session):
        return self.table.outcome_of(Timer(Expires.WAIT, session, 1))

    @property
    def holder(self):
        lock = self.table.state.locks.get(JOB)
        return lock and lock.session


@pytest.fixture(params=[False, True], ids=["in memory", "through snapshots"])
def leader(request):
    return Leader(request.param)


@pytest.fixture
def held(leader):
    assert leader.do(Acquire(A, JOB, 1000)) == Granted(1, 1, waited_ms=0, safe_ms=1000)
    return leader


def test_tokens_rise_across_holders_and_locks(held):
    assert held.do(Acquire(B, JOB, 1000)) is Refusal.HELD
    assert held.do(Acquire(B, b"other", 1000)).token == 2
    assert held.do(Release(A, JOB, 1)) == 0
    assert held.do(Acquire(A, JOB, 1000)).token == 3


def test_a_lock_is_reentrant_for_its_owner_alone(held):
    assert held.do(Acquire(A, JOB, 1000, owner=b"another thread")) is Refusal.HELD
    assert held.do(Acquire(A, JOB, 1000)) == Granted(1, 2, 0, 1000)
    assert (held.do(Release(A, JOB, 1)), held.holder) == (1, A)
    assert (held.do(Release(A, JOB, 1)), held.holder) == (0, None)


@pytest.mark.parametrize("given", [(B, JOB, 1), (A, JOB, 2), (A, b"other", 1)])
def test_release_and_extend_need_the_session_the_name_and_the_token(held, given):
    assert held.do(Release(*given)) is Refusal.NOTHELD
    assert held.do(Extend(*given, 1000)) is Refusal.NOTHELD
    assert held.holder == A


def test_a_lease_runs_out_but_never_early(held):
    held.at(1001)
    assert held.holder == A
    held.at(1010)
    assert held.do(Release(A, JOB, 1)) is Refusal.NOTHELD


def test_a_lease_grows_and_never_shrinks(held):
    held.at(900)
    held.do(Extend(A, JOB, 1, 3000))
    held.do(Extend(A, JOB, 1, 1))
    held.do(Acquire(A, JOB, 1))
    held.at(3900)
    assert held.holder == A
    held.table.restore(held.table.snapshot())
    held.at(6900)
    assert held.holder == A
    held.at(6910)
    assert held.holder is None


def test_an_expiry_that_an_extension_overtook_is_void(held):
    timer = Timer(Expires.LEASE, JOB)
    expire = Expire(timer, held.table.state.spans[timer].started_index)
    held.do(Extend(A, JOB, 1, 1000))
    held.do(expire)
    assert held.holder == A


def test_a_grant_is_safe_no_longer_than_its_session(leader):
    assert leader.do(Acquire(A, JOB, 60_000)).safe_ms == 10_000
    leader.at(9000)
    leader.do(Keep(A))
    leader.at(19_000)
    assert leader.holder == A
    leader.at(19_100)
    assert (leader.holder, leader.do(Keep(A))) == (None, Refusal.NOSESSION)


def test_waiters_are_woken_one_at_a_time_in_order_and_nobody_cuts_in(held):
    held.wait(C)
    held.wait(B)
    held.do(Release(A, JOB, 1))
    assert [wait.subject for wait in held.table.woken] == [C]
    assert held.do(Acquire(A, JOB, 1000)) is Refusal.HELD
    assert held.do(Claim(B, 1, 0)) == Queued(1, False)
    assert held.do(Claim(C, 1, 700)) == Granted(2, 1, waited_ms=700, safe_ms=1700)
    held.at(1010)
    assert held.outcome(B) == Queued(1, True)


@pytest.mark.parametrize(
    ("leave", "outcome"),
    [
        (lambda held: held.at(110), Refusal.HELD),
        (lambda held: held.do(Cancel(B, 1)), Refusal.CANCELLED),
        (lambda held: held.do(Close(B)), Refusal.NOSESSION),
    ],
    ids=["timeout", "cancel", "close"],
)
def test_the_turn_passes_on_when_a_waiter_leaves(held, leave, outcome):
    held.wait(B, wait_ms=100)
    held.wait(C)
    held.do(Release(A, JOB, 1))
    leave(held)
    assert {wait.subject for wait in held.table.woken} == {B, C}
    assert (held.outcome(B), held.outcome(C)) == (outcome, Queued(1, True))


def test_a_repeat_gets_the_first_answer_and_has_no_effect(leader):
    acquire, release = Acquire(A, JOB, 1000, request_id=1), Release(A, JOB, 1, request_id=3)
    assert leader.do(acquire) == leader.do(acquire) == Granted(1, 1, 0, 1000)
    leader.do(Acquire(A, JOB, 1000, request_id=2))
    assert leader.do(release) == leader.do(release) == 1
    leader.at(1010)
    assert (leader.do(acquire), leader.holder) == (Granted(1, 1, 0, 1000), None)


def test_a_repeated_wait_keeps_its_one_place(held):
    for session in (B, C, B):
        held.wait(session)
    assert [wait.subject for wait in held.table.state.queues[JOB]] == [B, C]
    held.do(Release(A, JOB, 1))
    assert held.do(Claim(B, 1, 5)) == held.do(Claim(B, 1, 900)) == Granted(2, 1, 5, 1005)


def test_an_id_serves_one_request(held):
    held.wait(B)
    assert held.do(Acquire(B, b"other", 1000, request_id=1)) is Refusal.REUSED
    held.do(Extend(A, JOB, 1, 1000, request_id=1))
    assert held.do(Release(A, JOB, 1, request_id=1)) is Refusal.REUSED


def test_a_request_whose_answer_is_forgotten_is_refused(held):
    for request_id in range(1, ANSWERS_KEPT + 2):
        held.do(Acquire(A, JOB, 1000, request_id=request_id))
    assert held.do(Acquire(A, JOB, 1000, request_id=1)) is Refusal.FORGOTTEN
    assert held.do(Cancel(A, 1)) is Refusal.FORGOTTEN
    assert len(held.table.state.sessions[A].answers) == ANSWERS_KEPT


def test_cancel_undoes_an_acquire_once_before_or_after_it_arrives(held):
    held.do(Cancel(A, 1))
    assert held.do(Acquire(A, JOB, 1000, request_id=1)) is Refusal.CANCELLED
    assert held.do(Acquire(A, JOB, 1000, request_id=2)).depth == 2
    assert held.do(Cancel(A, 2)) == held.do(Cancel(A, 2)) == 1
    assert held.table.state.locks[JOB].depth == 1


def test_cancel_undoes_nothing_but_an_acquire(held):
    held.do(Extend(A, JOB, 1, 1000, request_id=1))
    assert (held.do(Cancel(A, 1)), held.holder) == (0, A)


def test_past_its_limits_it_refuses(held, monkeypatch):
    monkeypatch.setattr(table_module, "MAX_SESSIONS", 3)
    monkeypatch.setattr(table_module, "MAX_LOCKS_AND_WAITS", 2)
    held.wait(B)
    assert held.do(Open(b"d", 1000)) is Refusal.FULL
    assert held.do(Acquire(C, b"other", 1000)) is Refusal.FULL
    assert held.do(Acquire(C, JOB, 1000, wait_ms=1)) is Refusal.FULL


def test_nothing_but_the_counters_outlives_the_sessions(held):
    held.wait(B, wait_ms=60_000)
    held.do(Acquire(C, b"other", 60_000))
    held.at(11_000)
    assert held.table.state == State(index=held.table.state.index, last_token=2)
    assert held.countdowns.next_end_ms() == float("inf")


def test_a_follower_that_ends_no_countdown_still_keeps_few():
    clock = iter(range(10_000))
    countdowns = Countdowns(lambda: next(clock))
    for _ in range(10_000):
        countdowns.start(Timer(Expires.SESSION, A), 60_000)
    assert len(countdowns._heap) < 100
