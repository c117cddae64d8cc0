"""The dependency graph.

Transactions are numbered in order of invocation. Higher numbers are hubs, which let many
transactions precede many others without an edge for each pair.
"""

from collections.abc import Collection, Mapping
from operator import attrgetter
from typing import Any

from redquake_checkers.limits import Limits
from redquake_checkers.operations import NEVER, Operation

# An edge's kind. One that was inferred from process or real-time order has that bit as well.
ONWARD, WW, WR, RW, PROCESS, REALTIME = 0, 1, 2, 4, 8, 16

Edge = tuple[int, int, Any]  # the target, the kind, and what its maker needs to explain it


class Graph:
    def __init__(self, transactions: list[Operation], limits: Limits) -> None:
        self.transactions = transactions
        self.limits = limits
        self.edges: list[list[Edge]] = [[] for _ in transactions]

    def add_hub(self, edges: list[Edge]) -> int:
        self.edges.append(edges)
        return len(self.edges) - 1

    def fan(self, readers: Collection[int], writers: Mapping[int, Any], kind: int) -> None:
        """Each reader precedes each writer but itself. `writers` gives each one's explanation."""
        if not readers or not writers:
            return
        both = [reader for reader in readers if reader in writers]
        for reader in both:
            # Two that both read and write already form a cycle; more edges would add nothing.
            targets = writers if reader == both[0] else both[:1]
            self.edges[reader] += [(to, kind, writers[to]) for to in targets if to != reader]
        if len(both) < len(readers):
            hub = self.add_hub([(writer, ONWARD, why) for writer, why in writers.items()])
            for reader in readers:
                if reader not in writers:
                    self.edges[reader].append((hub, kind, None))

    def tangled(self) -> set[int]:
        """Nodes that include every cycle, even through real time. Often few; none if no cycle."""
        order, spans = self._sort_roughly()
        nodes: set[int] = set()
        end = 0
        for first, last in sorted(spans):
            nodes.update(order[max(first, end) : last + 1])
            end = max(end, last + 1)
        return nodes

    def _sort_roughly(self) -> tuple[list[int], list[tuple[int, int]]]:
        """A topological order that keeps real time, and the spans of the edges that defy it."""
        edges, transactions = self.edges, self.transactions
        count = len(transactions)
        waits = [1] * count + [0] * (len(edges) - count)  # a transaction waits to be invoked, too
        for outgoing in self.limits.paced(edges):
            for target, _, _ in outgoing:
                waits[target] += 1
        ready = [hub for hub in range(count, len(edges)) if not waits[hub]]
        places = [-1] * len(edges)
        order: list[int] = []
        spans = []
        invoked = 0
        returns = [transaction.ret for transaction in transactions]
        for due in self.limits.paced(sorted(range(count), key=returns.__getitem__)):
            while invoked < count and transactions[invoked].call < returns[due]:
                waits[invoked] -= 1
                if not waits[invoked]:
                    ready.append(invoked)
                invoked += 1
            while ready or places[due] < 0:
                node = ready.pop() if ready else due
                places[node] = len(order)
                order.append(node)
                for target, _, _ in edges[node]:
                    if places[target] >= 0:
                        spans.append((places[target], places[node]))
                        continue
                    waits[target] -= 1
                    if not waits[target]:
                        ready.append(target)
        return order, spans

    def add_order_edges(self, nodes: set[int]) -> None:
        """Join these by process and real-time order. The new hubs are added to `nodes`."""
        numbers = {self.transactions[n].call: n for n in nodes if n < len(self.transactions)}
        members = [self.transactions[numbers[call]] for call in sorted(numbers)]
        returning = sorted(members, key=attrgetter("ret"), reverse=True)
        last_of_process: dict[object, int] = {}
        moment = None  # the hub that leads to all that is invoked from now on
        for transaction in self.limits.paced(members):
            node = numbers[transaction.call]
            if transaction.process in last_of_process:
                self.edges[last_of_process[transaction.process]].append((node, PROCESS, None))
            if transaction.ret != NEVER:
                last_of_process[transaction.process] = node
            if returning[-1].ret < transaction.call:
                earlier, moment = moment, self.add_hub([])
                nodes.add(moment)
                if earlier is not None:
                    self.edges[earlier].append((moment, ONWARD, None))
                while returning[-1].ret < transaction.call:
                    self.edges[numbers[returning.pop().call]].append((moment, REALTIME, None))
            if moment is not None:
                self.edges[moment].append((node, ONWARD, None))
