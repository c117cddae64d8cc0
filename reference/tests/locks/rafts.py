"""Raft cores wired together by hand, with the paper's Figure 3 checked at every step."""

from random import Random

from msgspec import msgpack

from redquake_reference.locks.raft.core import Raft, Role
from redquake_reference.locks.raft.records import Ballot, Change, Durable, Entry, Tuning


def with_terms(*terms):
    """A disk whose log has entries of these terms."""
    entries = [Entry(term, b"%d" % term) for term in terms]
    return Durable(Ballot(max(terms, default=0)), entries=entries)


class Rafts:
    def __init__(self, size=3, disks=None, seed=0, **tuning):
        self.disks = disks or [Durable() for _ in range(size)]
        self.nodes = range(len(self.disks))
        self.tuning = Tuning(**tuning)
        self.random = Random(seed)
        self.now_ms = 0
        self.cuts = set()  # of (sender, receiver)
        self.in_flight = []
        self.delivered = []
        self.leaders = {}  # by term
        self.committed = []
        self.readable = {}  # indexes, by ticket
        self.rafts, self.applied = {}, {}
        for node in self.nodes:
            self.restart(node)

    def __getitem__(self, node):
        return self.rafts[node]

    @property
    def leader(self):
        (leader,) = [node for node in self.nodes if self[node].role is Role.LEADER]
        return leader

    def terms(self, node):
        return [entry.term for entry in self[node].log.entries]

    def data(self, node):
        return [entry.data for entry in self.applied[node] if entry.data]

    def restart(self, node):
        disk = self.disks[node]
        self.rafts[node] = Raft(node, len(self.disks), disk, self.tuning, self.random, self.now_ms)
        self.applied[node] = self._decoded(disk.snapshot)

    def isolate(self, node):
        self.cuts |= {pair for other in self.nodes for pair in ((node, other), (other, node))}

    def heal(self):
        self.cuts = set()

    def work(self, node):
        raft = self[node]
        work = raft.take_work()
        if isinstance(work.save, Change):
            self.disks[node].update(work.save)
        elif work.save is not None:
            self.disks[node] = work.save
        self.in_flight += [(node, receiver, message) for receiver, message in work.messages]
        if work.restore is not None:
            self.applied[node] = self._decoded(work.restore)
        applied = self.applied[node]
        applied += work.committed
        self.readable |= {answer.ticket: answer.index for answer in work.readable}

        self.committed += applied[len(self.committed) :]
        assert applied == self.committed[: len(applied)], "state machine safety"
        if raft.role is Role.LEADER:
            assert self.leaders.setdefault(raft.term, node) == node, "election safety"

    def deliver(self, position=0):
        sender, receiver, message = self.in_flight.pop(position)
        if (sender, receiver) not in self.cuts:
            self.delivered.append((sender, receiver, message))
            self[receiver].receive(sender, message, self.now_ms)
            self.work(receiver)

    def settle(self, until=lambda: False):
        while self.in_flight and not until():
            self.deliver()

    def time_out(self, node, **settling):
        """Only this node's timer rings, and so late that nobody counts on an old leader."""
        self.now_ms += 2 * self.tuning.election_ms
        self.tick(node)
        self.settle(**settling)

    def tick(self, node):
        self[node].tick(self.now_ms)
        self.work(node)

    def beat(self, node):
        self.now_ms += self.tuning.heartbeat_ms
        self.tick(node)
        self.settle()

    def run(self, duration_ms):
        for _ in range(duration_ms // 10):
            self.now_ms += 10
            for node in self.nodes:
                self.tick(node)
            self.settle()

    def propose(self, node, *data):
        for each in data:
            self[node].propose(each)
        self.work(node)
        self.settle()

    def read(self, node, ticket):
        self[node].read(ticket)
        self.work(node)
        self.settle()

    def compact(self, node):
        self[node].compact(msgpack.encode(self.applied[node]))
        self.work(node)

    def _decoded(self, snapshot):
        return msgpack.decode(snapshot.data, type=list[Entry]) if snapshot.index else []
