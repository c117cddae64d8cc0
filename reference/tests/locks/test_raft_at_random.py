"""Raft under a network that loses, repeats and reorders at will, and nodes that restart."""

import itertools

import pytest

from redquake_reference.locks.raft.messages import Propose
from redquake_reference.locks.raft.records import Ballot
from reference.tests.locks.rafts import Rafts

MOVES = {"deliver": 60, "lose": 4, "repeat": 3, "tick": 10, "propose": 5, "read": 3}
MOVES |= {"restart": 4, "compact": 1}


def shake(rafts, steps):
    """Gives, for each read, how much was committed when it was asked for."""
    random, numbers, owed = rafts.random, itertools.count(), {}
    for move in random.choices(list(MOVES), MOVES.values(), k=steps):
        node, word = random.choice(rafts.nodes), b"%d" % next(numbers)
        at = random.randrange(len(rafts.in_flight)) if rafts.in_flight else None
        if move == "deliver" and at is not None:
            rafts.deliver(at)
        elif move == "lose" and at is not None:
            del rafts.in_flight[at]
        elif move == "repeat" and at is not None and type(rafts.in_flight[at][2]) is not Propose:
            rafts.in_flight.append(rafts.in_flight[at])
        elif move == "tick":
            rafts.now_ms += random.choice((10, 100, 400))
            rafts[node].tick(rafts.now_ms)
        elif move == "propose":
            rafts[node].propose(word)
        elif move == "read":
            owed[word] = len(rafts.committed)
            rafts[node].read(word)
        elif move == "restart":
            rafts.restart(node)
        elif move == "compact" and rafts.applied[node]:
            rafts.compact(node)
        rafts.work(node)
    return owed


def test_it_stays_safe_and_then_recovers():
    entries = elections = reads = 0
    for seed in range(30):
        rafts = Rafts((3, 5)[seed % 2], seed=seed, entries_per_message=2, snapshot_chunk_bytes=64)
        owed = shake(rafts, 2000)
        assert all(index >= owed[ticket] for ticket, index in rafts.readable.items())
        rafts.run(4000)
        rafts.propose(0, b"last")
        data = rafts.data(0)
        assert data[-1] == b"last"
        assert len(set(data)) == len(data)
        assert all(rafts.data(node) == data for node in rafts.nodes)
        entries += len(data)
        elections += len(rafts.leaders)
        reads += len(rafts.readable)
    assert min(entries, elections, reads) > 100


class Forgetful(Rafts):
    def restart(self, node):
        self.disks[node].ballot = Ballot(self.disks[node].ballot.term)
        super().restart(node)


def test_this_catches_a_vote_that_a_restart_forgets():
    with pytest.raises(AssertionError, match="election safety"):
        for seed in range(1000):
            shake(Forgetful(seed=seed), 2000)
