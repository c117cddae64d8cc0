"""`rw-register`: a read names its writer, but not what that overwrote.

So the order of a key's versions is mostly unknown, and a search decides the levels from snapshot
isolation up. Where it fails, we name the anomaly by inferring what every legal order shares:

- the initial value comes first, and then any updates that build on it one by one;
- a write follows the version that its transaction read first: a ww edge;
- a write follows the versions written by any transaction that its own has read from;
- for the session and strict levels, a process meets versions in order;
- for the strict level, a version that was seen in place precedes any that is met later in time.

Whoever read the earlier version must precede the later one's writer: an rw edge.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from redquake_checkers.checker import ANYTHING, Checker, Settings
from redquake_checkers.elle.accesses import INITIAL, Accesses
from redquake_checkers.elle.analysis import Analysis
from redquake_checkers.elle.components import components
from redquake_checkers.elle.cycles import Hop
from redquake_checkers.elle.graph import ONWARD, PROCESS, REALTIME, RW, WR, WW
from redquake_checkers.elle.levels import READ_COMMITTED, READ_UNCOMMITTED, SNAPSHOT
from redquake_checkers.elle.refutation import involved
from redquake_checkers.entry import BadHistory
from redquake_checkers.operations import Operation
from redquake_checkers.transactions import NAMES, REGISTER_VERBS, initial_value, steps_of
from redquake_checkers.values import show

_MAX_INTERRUPTIONS = 8  # each one is already a cycle
_MAX_INFERRED_WHOLE = 10_000  # transactions; past that, only those that the search points to


@dataclass(eq=False, slots=True)
class _Version:
    key: Hashable
    value: Hashable
    writer: int | None  # None for the initial value
    readers: list[int] = field(default_factory=list)


class _Missed(NamedTuple):
    """Why a reader of `version` precedes a writer. In `cause`, {0} and on are `evidence`."""

    version: _Version
    cause: str
    evidence: tuple[int, ...] = ()


class _RwRegister(Analysis):
    def __init__(self, transactions: list[Operation], settings: Settings) -> None:
        super().__init__(transactions, settings)
        self._initial = settings.initial
        self._writers: defaultdict[Hashable, dict[Hashable, int]] = defaultdict(dict)
        # For each transaction and key: the value that it left, and whose write it read first.
        self._written: list[dict[Hashable, Hashable]] = []
        self._sources: list[dict[Hashable, int]] = [{} for _ in transactions]
        self._rereads: defaultdict[int, list[tuple[Hashable, int]]] = defaultdict(list)
        # The same as versions, for the transactions that we infer from.
        self._versions: defaultdict[Hashable, dict[int, _Version]] = defaultdict(dict)
        self._left: defaultdict[int, dict[Hashable, _Version]] = defaultdict(dict)
        self._found: defaultdict[int, dict[Hashable, _Version]] = defaultdict(dict)
        self._stray_reads: list[tuple[int, Hashable, Hashable]] = []  # past the reader's own write
        self._updaters: dict[_Version, int] = {}  # the first to read it and then write its key
        self._later: defaultdict[tuple[_Version, int], dict[int, _Missed]] = defaultdict(dict)

    def analyse(self) -> None:
        self._trace(self._scan())
        for node, key, value in self._stray_reads:
            if value != initial_value(self._initial, key):
                self.check_source(node, key, value, self._writers[key].get(value))
        nodes: Sequence[int] = range(len(self.transactions))
        if self.first_broken() > SNAPSHOT:
            accesses = Accesses(self.transactions, self._sources, self._written)
            searches = [serial := self.search(accesses, snapshots=False)]
            if serial.is_done and not serial.conflicts:
                return
            if not serial.is_done or serial.level in serial.conflicts:
                searches.append(self.search(accesses, snapshots=True))
            last, window = searches[-1], self.search_windows()
            if len(nodes) > _MAX_INFERRED_WHOLE and not self.open_search():
                suspects = {
                    node
                    for search in searches
                    for level in search.conflicts
                    for node in involved(search, level)
                }
                if not last.is_done or last.level in last.conflicts:
                    suspects |= self._on_read_cycles()
                nodes = sorted(suspects.union(window))
        self._infer(nodes)
        self.report_cycles()

    def _on_read_cycles(self) -> set[int]:
        sources = {n: set(each.values()) - {INITIAL} for n, each in enumerate(self._sources)}
        return set(components(sources, self.limits))

    def _infer(self, nodes: Sequence[int]) -> None:
        self._make_versions(nodes)
        last_met: dict[tuple[object, Hashable], tuple[_Version, int]] = {}
        for node in self.limits.paced(nodes):
            self._order_updates(node)
            self._order_by_sources(node)
            self._order_by_process(node, last_met)
        for versions in self.limits.paced(self._versions.values()):
            self._order_after_initial(list(versions.values()))
            self._order_by_time([each for each in versions.values() if each.writer is not None])
        for (version, kind), writers in self.limits.paced(self._later.items()):
            self.graph.fan(version.readers, writers, kind)

    def _scan(self) -> list[tuple[int, Hashable, Hashable]]:
        """Note the writes. Gives the reads of what others wrote."""
        reads = []
        for node, transaction in self.limits.paced(enumerate(self.transactions)):
            written: dict[Hashable, Hashable] = {}
            seen: dict[Hashable, Hashable] = {}
            for writes, key, value in steps_of(transaction, REGISTER_VERBS):
                if writes:
                    written[key] = value
                    writers = self._writers[key]
                    if value in writers:
                        self.claim(writers, key, value, node)
                    else:
                        writers[value] = node
                    continue
                self.has_reads = True
                if key in written:
                    if value != written[key]:
                        sentence = "{0} wrote {1} to {2}, and then read {3}."
                        values = written[key], key, value
                        self.report("internal", READ_COMMITTED, [node], sentence, *values)
                        self._stray_reads.append((node, key, value))
                elif key not in seen or value != seen[key]:
                    if key in seen:
                        sentence = "{0} read {1} from {2}, and then {3}."
                        self.report("internal", SNAPSHOT, [node], sentence, seen[key], key, value)
                    seen[key] = value
                    reads.append((node, key, value))
            self._written.append({} if transaction.type == "fail" else written)
        for key, writers in self.limits.paced(self._writers.items()):
            if (value := initial_value(self._initial, key)) in writers:
                cause = f"{show(value)} is written to {show(key)}, but it is also the initial value"
                line = self.transactions[writers[value]].line
                raise BadHistory(line, f"{cause}; values must be unique")
        return reads

    def _trace(self, reads: list[tuple[int, Hashable, Hashable]]) -> None:
        """Find whose write each read saw."""
        written = self._written
        updaters: dict[tuple[Hashable, int], int] = {}
        for reader, key, value in self.limits.paced(reads):
            writer = self._writers[key].get(value)
            if writer is None and value == initial_value(self._initial, key):
                writer = INITIAL
            elif writer is None or key not in written[writer]:
                self.check_source(reader, key, value, writer)
                continue
            elif writer == reader:
                sentence = "{0} read {1} from {2} before it wrote that itself."
                self.report("internal", READ_UNCOMMITTED, [reader], sentence, value, key)
                continue
            elif written[writer][key] != value:
                self.report_intermediate(reader, key, value, writer)
                continue
            if key in self._sources[reader]:
                self._rereads[reader].append((key, writer))
                continue
            self._sources[reader][key] = writer
            if key in written[reader] and updaters.setdefault((key, writer), reader) != reader:
                self.report_lost_update(updaters[key, writer], reader, key, value)

    def _make_versions(self, nodes: Sequence[int]) -> None:
        for node in self.limits.paced(nodes):
            for key, value in self._written[node].items():
                self._left[node][key] = self._versions[key][node] = _Version(key, value, node)
        for node in self.limits.paced(nodes):
            for key, writer in [*self._sources[node].items(), *self._rereads.get(node, ())]:
                versions = self._versions[key]
                if writer == INITIAL and writer not in versions:
                    versions[writer] = _Version(key, initial_value(self._initial, key), None)
                if version := versions.get(writer):
                    version.readers.append(node)
                    self._found[node].setdefault(key, version)
                    if writer != INITIAL:
                        self.graph.edges[writer].append((node, WR, version))

    def _order_updates(self, node: int) -> None:
        for key, version in self._found[node].items():
            if key in self._left[node]:
                self._updaters.setdefault(version, node)
                if version.writer is not None:
                    self.graph.edges[version.writer].append((node, WW, version))

    def _order_after_initial(self, versions: list[_Version]) -> None:
        initial = next((version for version in versions if version.writer is None), None)
        if initial is None:
            return
        key = initial.key
        writers = [version.writer for version in versions if version.writer is not None]
        why = _Missed(initial, "the first is the initial value")
        self._later[initial, RW] = dict.fromkeys(writers, why)
        # Nothing comes between a version and its update, so blind writes wait for the whole run.
        blind = [writer for writer in writers if key not in self._found[writer]]
        cause = "the first was reached from the initial value by updates that each read the last"
        hub = self.graph.add_hub([(writer, ONWARD, None) for writer in blind])
        version = initial
        while blind and version in self._updaters:
            version = self._left[self._updaters[version]][key]
            for reader in version.readers:
                self.graph.edges[reader].append((hub, RW, _Missed(version, cause)))

    def _order_by_sources(self, node: int) -> None:
        found, left = self._found[node], self._left[node]
        touched = found | left
        sources = dict.fromkeys(each.writer for each in found.values() if each.writer is not None)
        preferred: dict[
            tuple[int, int], _Version
        ] = {}  # it read the first's write, not the second's
        for source in sources:
            written = self._left[source]
            for key in min(written, touched, key=len):
                if (theirs := written.get(key)) is None:
                    continue
                if key in left:
                    cause = "{0} wrote the first, and {1} read from {0}"
                    self._later[theirs, RW][node] = _Missed(theirs, cause, (source, node))
                seen = found.get(key, theirs)
                if seen is not theirs and seen.writer is not None:
                    preferred[seen.writer, source] = seen
        for (one, other), version in preferred.items():
            if one < other and (other, one) in preferred:
                cause = (
                    "{0} and {1} both wrote two keys, and it read one from each; "
                    "if {0} is in fact the later, the same cycle runs through {0}"
                )
                self.graph.edges[node].append((other, RW, _Missed(version, cause, (one, other))))

    def _order_by_process(
        self, node: int, last_met: dict[tuple[object, Hashable], tuple[_Version, int]]
    ) -> None:
        transaction = self.transactions[node]
        for key, version in [*self._found[node].items(), *self._left[node].items()]:
            earlier, met_by = last_met.get((transaction.process, key), (version, node))
            is_news = earlier is not version and met_by != node
            if is_news and earlier.writer is not None and version.writer is not None:
                cause = "one process met the first in {0}, and then the second in {1}"
                why = _Missed(earlier, cause, (met_by, node))
                self._later[earlier, RW | PROCESS][version.writer] = why
            if transaction.type == "ok":
                last_met[transaction.process, key] = version, node

    def _order_by_time(self, versions: list[_Version]) -> None:
        if len(versions) < 2:
            return
        versions.sort(key=self._last_begun)
        begun = [self.transactions[self._last_begun(version)].call for version in versions]
        # A chain of hubs: each leads to the writers of one version and of all that follow it.
        hubs: list[int] = []
        for version in reversed(versions):
            assert version.writer is not None
            targets = [version.writer, *hubs[-1:]]
            hubs.append(self.graph.add_hub([(target, ONWARD, None) for target in targets]))
        hubs.reverse()
        for number, version in self.limits.paced(enumerate(versions)):
            done = self._first_done(version)
            start = bisect_right(begun, self.transactions[done].ret)
            why = _Missed(version, "{0} had the first, and returned before {1} began", (done,))
            for other in versions[start : min(number, start + _MAX_INTERRUPTIONS)]:
                assert other.writer is not None
                self._later[version, RW | REALTIME][other.writer] = why
            start = max(start, number + 1)
            for reader in version.readers if start < len(hubs) else ():
                if version.key not in self._left[reader]:  # or the chain might lead back to it
                    self.graph.edges[reader].append((hubs[start], RW | REALTIME, why))

    def _last_begun(self, version: _Version) -> int:
        return max(version.writer or 0, *version.readers[-1:], 0)

    def _first_done(self, version: _Version) -> int:
        nodes = version.readers if version.writer is None else [version.writer, *version.readers]
        return min(nodes, key=lambda node: self.transactions[node].ret)

    def explain(self, hop: Hop) -> tuple[str, list[int]]:
        before, after = self.transactions[hop.before], self.transactions[hop.after]
        if hop.kind == WR:
            value, key = show(hop.why.value), show(hop.why.key)
            return f"{before} wrote {value} to {key}, and {after} read it", []
        if hop.kind == WW:
            key, later = hop.why.key, self._left[hop.after][hop.why.key]
            return (
                f"{before} wrote {show(hop.why.value)} to {show(key)}, "
                f"and {after} read it and wrote {show(later.value)} over it"
            ), []
        version, cause, evidence = hop.why
        later = self._left[hop.after][version.key]
        if hop.kind & REALTIME:
            evidence += (self._last_begun(later),)
            cause += ", which had the second"
        because = cause.format(*(self.transactions[node] for node in evidence))
        return (
            f"{before} read {show(version.value)} from {show(version.key)}, "
            f"not the later {show(later.value)} that {after} wrote ({because})"
        ), [*evidence, *([] if version.writer is None else [version.writer])]


CHECKER = Checker(
    judge=lambda transactions, settings: _RwRegister(transactions, settings).judge(),
    shapes=NAMES,
    queries=NAMES,
    initial=ANYTHING,
    transactional=True,
)
