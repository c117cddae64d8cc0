"""Raft's rules, by the sections of the paper and then of the dissertation."""

import pytest

from redquake_reference.locks.raft.core import BrokenPromise, Role
from redquake_reference.locks.raft.messages import (
    Accept,
    Append,
    Canvass,
    Elect,
    Install,
    Propose,
    Reject,
    Vote,
)
from redquake_reference.locks.raft.records import Ballot, Entry
from reference.tests.locks.rafts import Rafts, with_terms


def led_by_0(size=3, **tuning):
    rafts = Rafts(size, **tuning)
    rafts.time_out(0)
    assert rafts.leader == 0
    return rafts


def reply_to(rafts, node, sender, message):
    rafts[node].receive(sender, message, rafts.now_ms)
    rafts.work(node)
    return rafts.in_flight.pop()[2]


def count(rafts, kind):
    return sum(isinstance(message, kind) for _, _, message in rafts.delivered)


# 5.1: terms


def test_a_leader_that_meets_a_later_term_steps_down():
    rafts = led_by_0()
    rafts.isolate(0)
    rafts.time_out(1)
    rafts.heal()
    rafts.beat(0)
    assert (rafts[0].role, rafts[0].term, rafts.leader) == (Role.FOLLOWER, 2, 1)


def test_a_request_from_an_earlier_term_changes_nothing():
    rafts = Rafts(disks=[with_terms(2), with_terms(2), with_terms(2)])
    reply = reply_to(rafts, 0, 1, Append(1, 0, 0, [Entry(1, b"old")], 1, 0))
    assert (reply.term, rafts.terms(0), rafts[0].leader) == (2, [2], None)


# 5.2: elections


@pytest.mark.parametrize("size", [3, 5])
def test_one_leader_is_elected_and_stays(size):
    rafts = Rafts(size)
    rafts.run(20_000)
    assert rafts.leaders == {1: rafts.leader}
    assert {rafts[node].leader for node in rafts.nodes} == {rafts.leader}


@pytest.mark.parametrize(("size", "down", "wins"), [(3, 1, 1), (3, 2, 0), (5, 2, 1), (5, 3, 0)])
def test_it_takes_a_majority(size, down, wins):
    rafts = Rafts(size)
    for node in range(down):
        rafts.isolate(node)
    rafts.run(5000)
    assert len(rafts.leaders) == wins


def test_a_vote_is_saved_with_its_reply_and_outlives_a_restart():
    rafts = Rafts()
    assert reply_to(rafts, 0, 1, Elect(1, 0, 0)) == Vote(1, True)
    assert rafts.disks[0].ballot == Ballot(1, voted_for=1)
    rafts.restart(0)
    assert reply_to(rafts, 0, 2, Elect(1, 0, 0)) == Vote(1, False)
    assert reply_to(rafts, 0, 1, Elect(1, 0, 0)) == Vote(1, True)


def test_a_node_that_hears_two_leaders_of_one_term_goes_no_further():
    rafts = led_by_0()
    with pytest.raises(BrokenPromise):
        reply_to(rafts, 1, 2, Append(1, 0, 0, [], 0, 0))


def test_a_repeated_vote_counts_once():
    rafts = Rafts(5)
    rafts.time_out(0, until=lambda: rafts[0].role is Role.CANDIDATE)
    for _ in range(3):
        rafts[0].receive(1, Vote(1, True), rafts.now_ms)
    assert rafts[0].role is Role.CANDIDATE


def test_a_split_vote_is_settled_in_a_later_term():
    rafts = Rafts()
    rafts.now_ms = 1000
    for node in rafts.nodes:
        rafts.tick(node)
    rafts.settle()
    assert [rafts[node].role for node in rafts.nodes] == [Role.CANDIDATE] * 3
    rafts.run(3000)
    assert list(rafts.leaders) == [2]


# 5.3: replication


def test_an_entry_is_committed_once_a_majority_has_it():
    rafts = led_by_0(5)
    for node in (2, 3, 4):
        rafts.isolate(node)
    rafts.propose(0, b"x")
    assert rafts.data(0) == []
    rafts.cuts -= {(0, 2), (2, 0)}
    rafts.beat(0)
    assert [rafts.data(node) for node in rafts.nodes] == [[b"x"]] * 3 + [[]] * 2


@pytest.mark.parametrize(
    "terms",
    [
        (1, 1, 1, 4, 4, 5, 5, 6, 6),
        (1, 1, 1, 4),
        (1, 1, 1, 4, 4, 5, 5, 6, 6, 6, 6),
        (1, 1, 1, 4, 4, 5, 5, 6, 6, 6, 7, 7),
        (1, 1, 1, 4, 4, 4, 4),
        (1, 1, 1, 2, 2, 2, 3, 3, 3, 3, 3),
    ],
)
def test_the_followers_of_figure_7_take_the_leaders_log(terms):
    leaders = (1, 1, 1, 4, 4, 5, 5, 6, 6, 6)
    disks = [with_terms(*leaders), with_terms(*leaders), with_terms(*terms)]
    disks[0].ballot = disks[1].ballot = Ballot(7)
    rafts = Rafts(disks=disks, entries_per_message=3)
    rafts.time_out(0)
    rafts.restart(2)
    assert rafts.terms(2) == [*leaders, 8]
    assert count(rafts, Reject) <= 3  # a whole term is skipped at a time


def test_a_late_append_does_not_cut_the_log():
    rafts = Rafts(disks=[with_terms(1, 1, 1), with_terms(1), with_terms(1)])
    assert reply_to(rafts, 0, 1, Append(1, 0, 0, [Entry(1, b"1")], 0, 0)) == Accept(1, 1, 0)
    assert rafts.terms(0) == [1, 1, 1]


def test_a_follower_commits_only_what_it_knows_to_match():
    rafts = Rafts(disks=[with_terms(1, 1, 1), with_terms(1, 2, 2), with_terms(1, 2, 2)])
    reply_to(rafts, 0, 1, Append(2, 1, 1, [], 3, 0))
    assert rafts[0].log.commit_index == 1


def test_what_a_leader_holds_and_sends_unanswered_is_bounded():
    rafts = led_by_0(uncommitted_entries=50, entries_in_flight=10, entries_per_message=5)
    rafts.cuts = {(1, 0), (2, 0)}
    for number in range(100):
        rafts.propose(0, b"%d" % number)
    assert (rafts[0].log.last_index, rafts[1].log.last_index) == (51, 11)


# 5.4: safety


@pytest.mark.parametrize(
    ("last_index", "last_term", "granted"),
    [(9, 1, False), (1, 2, False), (2, 2, True), (1, 3, True)],
)
def test_no_vote_goes_to_a_log_that_is_behind(last_index, last_term, granted):
    rafts = Rafts(disks=[with_terms(1, 2), with_terms(), with_terms()])
    assert reply_to(rafts, 0, 1, Canvass(3, last_index, last_term)).granted == granted
    assert reply_to(rafts, 0, 1, Elect(4, last_index, last_term)).granted == granted


def test_as_in_figure_8_an_older_terms_entry_is_not_committed_by_counting():
    rafts = Rafts(disks=[with_terms(1, 2), with_terms(1), with_terms(1, 3)], entries_per_message=1)
    rafts.disks[0].ballot = Ballot(3)
    rafts.restart(0)
    rafts.isolate(2)
    rafts.time_out(0, until=lambda: rafts[0].log.last_index == 3 and rafts.terms(1) == [1, 2])
    rafts.deliver()
    assert rafts.delivered[-1][2] == Accept(4, 2, 0)
    assert rafts.committed == []

    rafts.heal()
    rafts.isolate(0)
    rafts.in_flight.clear()
    rafts.run(5000)
    assert [entry.term for entry in rafts.committed[:2]] == [1, 3]


# 7: compaction


def behind_a_snapshot():
    rafts = led_by_0(snapshot_chunk_bytes=16)
    rafts.isolate(2)
    rafts.propose(0, *(b"entry %d" % number for number in range(10)))
    rafts.compact(0)
    rafts.propose(0, b"after")
    rafts.heal()
    return rafts


def test_a_follower_far_behind_gets_the_snapshot_in_pieces():
    rafts = behind_a_snapshot()
    assert rafts.terms(0) == [1]
    rafts.beat(0)
    assert count(rafts, Install) > 5
    assert rafts.data(2) == rafts.data(0)
    rafts.restart(2)
    assert rafts.data(2) == rafts.data(0)[:-1]


@pytest.mark.parametrize("mishap", ["loss", "restart", "compaction"])
def test_a_transfer_gets_past(mishap):
    rafts = behind_a_snapshot()
    rafts.now_ms += 200
    rafts.tick(0)
    rafts.settle(until=lambda: count(rafts, Install) == 3)
    if mishap == "loss":
        rafts.in_flight.clear()
    elif mishap == "restart":
        rafts.restart(2)
    else:
        rafts.compact(0)
    rafts.beat(0)
    assert rafts.data(2) == rafts.data(0)


# 8: clients


def test_a_new_leader_commits_what_it_inherits_with_no_clients_help():
    rafts = Rafts(disks=[with_terms(1, 1), with_terms(1), with_terms()])
    rafts.time_out(0)
    assert rafts.applied[2] == [Entry(1, b"1"), Entry(1, b"1"), Entry(2, b"")]


def test_a_follower_forwards_a_proposal_which_is_good_for_one_term():
    rafts = led_by_0()
    rafts.propose(1, b"forwarded")
    rafts.restart(0)
    rafts.time_out(0)
    rafts[0].receive(1, Propose(1, b"late"), rafts.now_ms)
    rafts.beat(0)
    assert rafts.data(1) == [b"forwarded"]


def test_a_read_covers_all_that_is_committed_and_writes_nothing():
    rafts = led_by_0()
    rafts.propose(0, b"x")
    rafts.read(0, b"here")
    rafts.read(2, b"forwarded")
    assert rafts.readable == {b"here": 2, b"forwarded": 2}
    assert rafts[0].log.last_index == 2


def test_a_deposed_leader_confirms_no_read_even_by_earlier_replies():
    rafts = led_by_0()
    rafts.now_ms += 200
    rafts.tick(0)
    rafts.deliver()
    late, rafts.in_flight = rafts.in_flight[-1:], []
    rafts.isolate(0)
    rafts.time_out(1)
    rafts.read(0, b"stale")
    rafts.heal()
    rafts.in_flight = late
    rafts.settle()
    assert isinstance(rafts.delivered[-1][2], Accept)
    assert rafts.readable == {}


def test_a_new_leaders_read_waits_for_its_first_entry():
    rafts = Rafts(disks=[with_terms(1, 1), with_terms(1, 1), with_terms(1, 1)])
    rafts.time_out(0, until=lambda: rafts[0].role is Role.LEADER)
    assert rafts[0].log.commit_index == 0
    rafts.read(0, b"early")
    assert rafts.readable == {b"early": 3}


# Pre-vote and check-quorum


def test_a_node_that_comes_back_unseats_nobody():
    rafts = led_by_0()
    rafts.isolate(2)
    rafts.run(10_000)
    rafts.heal()
    rafts.run(2000)
    assert rafts.leaders == {1: 0}
    assert rafts[2].leader == 0


@pytest.mark.parametrize("cuts", [{(0, 2), (2, 0)}, {(0, 2)}], ids=["bridge", "one-way"])
def test_a_node_that_cannot_hear_the_leader_unseats_nobody(cuts):
    rafts = led_by_0()
    rafts.cuts = cuts
    rafts.run(10_000)
    rafts.propose(1, b"x")
    assert (rafts.leaders, rafts.data(0)) == ({1: 0}, [b"x"])


def test_a_leader_that_is_heard_but_cannot_hear_makes_way():
    rafts = led_by_0()
    rafts.cuts = {(1, 0), (2, 0)}
    rafts.run(4000)
    rafts.propose(rafts.leader, b"x")
    assert rafts.leader != 0
    assert rafts.data(1) == [b"x"]


def test_the_one_node_that_still_reaches_all_takes_over():
    rafts = led_by_0(5)
    rafts.cuts = {(one, other) for one in range(4) for other in range(4)}
    rafts.run(6000)
    assert rafts.leader == 4
