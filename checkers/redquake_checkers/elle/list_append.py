"""`list-append`: a read shows every append before it, so the longest read orders a key's writes."""

from collections import defaultdict
from collections.abc import Hashable
from itertools import pairwise

from redquake_checkers.checker import Checker, Settings
from redquake_checkers.elle.accesses import INITIAL, Accesses
from redquake_checkers.elle.analysis import Analysis
from redquake_checkers.elle.cycles import Hop
from redquake_checkers.elle.graph import RW, WR, WW
from redquake_checkers.elle.levels import (
    READ_COMMITTED,
    READ_UNCOMMITTED,
    REPEATABLE_READ,
    SNAPSHOT,
)
from redquake_checkers.entry import BadHistory
from redquake_checkers.operations import Operation
from redquake_checkers.transactions import LIST_VERBS, NAMES, steps_of
from redquake_checkers.values import show

Elements = tuple[Hashable, ...]
# The reader, what it read, and how much of that was there before its own appends (None if unclear).
_Read = tuple[int, Elements, int | None]


class _Key:
    """All that was done to one key."""

    def __init__(self) -> None:
        self.writers: dict[Hashable, int] = {}
        self.followed_by: dict[Hashable, Hashable] = {}  # within one transaction
        self.reads: list[_Read] = []
        self.updaters: dict[Elements, int] = {}  # who read this, and then appended
        # What the transaction being scanned has done so far.
        self.node = -1
        self.own: Elements = ()
        self.expected: Elements | None = None

    def longest(self) -> _Read:
        return max(self.reads, key=lambda read: len(read[1]))


class _ListAppend(Analysis):
    def __init__(self, transactions: list[Operation], settings: Settings) -> None:
        super().__init__(transactions, settings)
        self._keys: defaultdict[Hashable, _Key] = defaultdict(_Key)

    def analyse(self) -> None:
        for node, transaction in self.limits.paced(enumerate(self.transactions)):
            for writes, name, value in steps_of(transaction, LIST_VERBS):
                key = self._keys[name]
                if key.node != node:
                    key.node, key.own, key.expected = node, (), None
                if writes:
                    self._note_append(name, key, value)
                elif type(value) is tuple or value is None:
                    self._note_read(name, key, value or ())
                else:
                    cause = f"a read must return a list, not {show(value)}"
                    raise BadHistory(transaction.value_line, cause)
        for name, key in self._keys.items():
            if key.reads:
                self.has_reads = True
                self.limits.check()
                self._link(name, key)
        self.report_cycles()
        # Appends that no read saw can follow any serial order, but snapshots may leave them none.
        if self.first_broken() == REPEATABLE_READ:
            self.search(self._accesses(), snapshots=True)
            self.search_windows()

    def _accesses(self) -> Accesses:
        """An append that was seen is an update of the list before it. Any other is blind."""
        found: list[dict[Hashable, int]] = [{} for _ in self.transactions]
        written: list[dict[Hashable, None]] = [{} for _ in self.transactions]
        witnesses = {}
        for name, key in self.limits.paced(self._keys.items()):
            for writer in key.writers.values():
                written[writer][name] = None
            if not key.reads:
                continue
            witness, order, _ = key.longest()
            witnesses[name] = self.transactions[witness]
            writers = [INITIAL, *(key.writers[element] for element in order)]
            for earlier, later in pairwise(writers):
                found[later].setdefault(name, earlier)
            for reader, _, length in key.reads:
                found[reader].setdefault(name, writers[length or 0])
        return Accesses(self.transactions, found, written, witnesses)

    def _note_append(self, name: Hashable, key: _Key, element: Hashable) -> None:
        node = key.node
        if element in key.writers:
            self.claim(key.writers, name, element, node)
        else:
            key.writers[element] = node
        if key.expected is not None:
            if element in key.expected:
                sentence = "{0} read {1} from {2} before it appended that itself."
                self.report("internal", READ_UNCOMMITTED, [node], sentence, element, name)
            if not key.own and (rival := key.updaters.setdefault(key.expected, node)) != node:
                self.report_lost_update(rival, node, name, key.expected)
            key.expected += (element,)
        if key.own and self.transactions[node].type != "fail":
            key.followed_by[key.own[-1]] = element
        key.own += (element,)

    def _note_read(self, name: Hashable, key: _Key, elements: Elements) -> None:
        node, own = key.node, key.own
        before_own: int | None = len(elements) - len(own)
        if own and elements[-len(own) :] != own:
            before_own = None
            level = SNAPSHOT if set(own).issubset(elements) else READ_COMMITTED
            sentence = "{0} appended {1} to {2}, and then read {3}, which does not end with that."
            self.report("internal", level, [node], sentence, own, name, elements)
        elif key.expected is not None and elements != key.expected:
            sentence = "{0} read {1} from {2}, where its own earlier steps call for {3}."
            self.report("internal", SNAPSHOT, [node], sentence, elements, name, key.expected)
        key.expected = elements
        key.reads.append((node, elements, before_own))

    def _link(self, name: Hashable, key: _Key) -> None:
        witness, order, _ = key.longest()
        is_ordered = self._check_elements(name, key, witness, order)
        for reader, elements, _ in self.limits.paced(key.reads):
            if elements != order[: len(elements)]:
                is_ordered = False
                self._check_elements(name, key, reader, elements)
                self._report_divergence(name, key, (reader, elements), (witness, order))
        committed = {
            element: writer
            for element, writer in key.writers.items()
            if self.transactions[writer].type != "fail"
        }
        edges = self.graph.edges
        whole_reads = []
        for reader, elements, length in key.reads:
            if length is None:
                continue
            if length and (writer := committed.get(last := elements[length - 1], reader)) != reader:
                edges[writer].append((reader, WR, name))
                if last in key.followed_by:
                    self.report_intermediate(reader, name, last, writer)
                    continue
            whole_reads.append((reader, length))
        if is_ordered:
            self._link_in_order(name, order, committed, whole_reads)

    def _link_in_order(
        self,
        name: Hashable,
        order: Elements,
        committed: dict[Hashable, int],
        reads: list[tuple[int, int]],
    ) -> None:
        """Appends that no read saw come after all of `order`, in no known order of their own."""
        edges = self.graph.edges
        writers = [committed.pop(element, None) for element in order]
        unseen = dict.fromkeys(committed.values(), name)
        known = [writer for writer in writers if writer is not None]
        for earlier, later in [*pairwise(known), *((e, u) for e in known[-1:] for u in unseen)]:
            if earlier != later:
                edges[earlier].append((later, WW, name))
        next_writers = [*writers, None]
        for length in reversed(range(len(writers))):
            if writers[length] is None:
                next_writers[length] = next_writers[length + 1]
        saw_all = set()
        for reader, length in reads:
            if (writer := next_writers[length]) is None:
                saw_all.add(reader)
            elif writer != reader:
                edges[reader].append((writer, RW, name))
        self.graph.fan(sorted(saw_all), unseen, RW)

    def _check_elements(self, name: Hashable, key: _Key, reader: int, elements: Elements) -> bool:
        """Whether they can stand as the order of the key's appends."""
        places: dict[Hashable, int] = {}
        for place, element in enumerate(elements):
            self.check_source(reader, name, element, key.writers.get(element))
            if places.setdefault(element, place) != place:
                sentence = "{0} read {1} from {2}, which has {3} twice."
                values = elements, name, element
                self.report("duplicate-elements", READ_UNCOMMITTED, [reader], sentence, *values)
                return False
        for first, second in key.followed_by.items():
            if second in places and places.get(first, len(elements)) > places[second]:
                sentence = "{1} appended {2} and then {3} to {4}, but {0} read {5}."
                nodes, shown = [reader, key.writers[first]], (first, second, name, elements)
                self.report("incompatible-order", READ_UNCOMMITTED, nodes, sentence, *shown)
                return False
        return True

    def _report_divergence(
        self, name: Hashable, key: _Key, one: tuple[int, Elements], other: tuple[int, Elements]
    ) -> None:
        parting = next(pair for pair in zip(one[1], other[1], strict=False) if pair[0] != pair[1])
        # A dirty read may show an append that is then rolled back.
        are_sure = all(
            element in key.writers and self.transactions[key.writers[element]].type == "ok"
            for element in parting
        )
        self.report(
            "incompatible-order",
            READ_UNCOMMITTED if are_sure else READ_COMMITTED,
            [one[0], other[0]],
            "{0} read {2} from {3}, and {1} read {4}. Neither starts with the other: "
            "where the first has {5}, the second has {6}.",
            *(one[1], name, other[1], *parting),
        )

    def explain(self, hop: Hop) -> tuple[str, list[int]]:
        key, name = self._keys[hop.why], show(hop.why)
        before, after = self.transactions[hop.before], self.transactions[hop.after]
        if hop.kind == WR:
            element = next(
                elements[length - 1]
                for reader, elements, length in key.reads
                if reader == hop.after
                and length
                and key.writers.get(elements[length - 1]) == hop.before
            )
            return f"{before} appended {show(element)} to {name}, and {after} read it", []
        appended = [element for element, writer in key.writers.items() if writer == hop.after]
        if hop.kind == RW:
            elements, element = next(
                (elements, element)
                for reader, elements, _ in key.reads
                for element in appended
                if reader == hop.before and element not in elements
            )
            return (
                f"{before} read {show(elements)} from {name}, "
                f"without the {show(element)} that {after} appended"
            ), []
        witness, order, _ = key.longest()
        place = next(n for n, each in enumerate(order) if key.writers.get(each) == hop.before)
        element = next(each for each in appended if each not in order[:place])
        relation = "before" if element in order else "but not"
        return (
            f"{before} appended {show(order[place])} to {name}, and {self.transactions[witness]} "
            f"read that {relation} the {show(element)} that {after} appended"
        ), [witness]


CHECKER = Checker(
    judge=lambda transactions, settings: _ListAppend(transactions, settings).judge(),
    shapes=NAMES,
    queries=NAMES,
    transactional=True,
)
