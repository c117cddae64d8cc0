"""What both transactional models share: collecting anomalies, and judging them against a level."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable

from redquake_checkers.checker import Settings
from redquake_checkers.elle import levels
from redquake_checkers.elle.accesses import Accesses
from redquake_checkers.elle.cycles import Cycle, Hop, find_cycles
from redquake_checkers.elle.graph import PROCESS, REALTIME, RW, WR, WW, Graph
from redquake_checkers.elle.refutation import refute
from redquake_checkers.elle.search import Search
from redquake_checkers.entry import BadHistory
from redquake_checkers.judgement import Judgement
from redquake_checkers.limits import LimitReached
from redquake_checkers.operations import Operation
from redquake_checkers.values import show
from redquake_checkers.witness import finding
from redquake_core.check import CheckFinding, Dependency

METHOD = "dependency cycles"

# The steps that every search gets. It gets more only if the verdict depends on it.
_FIRST_STEPS = 500_000
_FIRST_STEPS_PER_TRANSACTION = 100  # for each one that the sweep has passed
_WINDOW = 400  # transactions
_STEPS_PER_WINDOW = 50_000

_KIND_NAMES = {WW: "ww", WR: "wr", RW: "rw", PROCESS: "process", REALTIME: "realtime"}


def _first_ruled_out(search: Search) -> int:
    """With snapshots, real time and process order only guide the search: no level has them."""
    broken = [level for level in search.conflicts if not search.snapshots or level == search.level]
    return min(broken, default=len(levels.LEVELS))


class Analysis(ABC):
    def __init__(self, transactions: list[Operation], settings: Settings) -> None:
        self.transactions = transactions
        self.limits = settings.limits
        self.graph = Graph(transactions, settings.limits)
        self.has_reads = False
        self._level = levels.LEVELS.index(
            levels.ALIASES.get(settings.consistency, settings.consistency)
        )
        self._searches: list[Search] = []
        self._anomalies: dict[tuple[int, str], CheckFinding] = {}

    @abstractmethod
    def analyse(self) -> None:
        """Report the anomalies that need no cycle, look for cycles, and start any searches."""

    @abstractmethod
    def explain(self, hop: Hop) -> tuple[str, list[int]]:
        """The reason for a ww, wr or rw edge, and any other transactions that it names."""

    def judge(self) -> Judgement:
        try:
            self.analyse()
            if search := self.open_search():  # it gets all the time that is left
                search.run(math.inf, until=self._level)
        except LimitReached:
            if self.first_broken() > self._level:
                raise
        for search in sorted(self._searches, key=_first_ruled_out):
            level = _first_ruled_out(search)
            if level < min(self._anomalies, default=(len(levels.LEVELS),))[0]:
                found = refute(search, level, self.limits)
                self._anomalies[level, found.anomaly] = found
        if not self.has_reads:
            return Judgement.unknown("no transaction that succeeded read anything")
        forbidden: dict[str, CheckFinding] = {}
        for level, anomaly in sorted(self._anomalies, key=lambda found: found[0]):
            if level <= self._level:
                forbidden.setdefault(anomaly, self._anomalies[level, anomaly])
        method = f"{METHOD}, search" if self._searches else METHOD
        judgement = Judgement.of(list(forbidden.values()), method)
        if self._anomalies:
            judgement.ruled_out = list(levels.LEVELS[min(self._anomalies)[0] :])
        return judgement

    def first_broken(self) -> int:
        """The weakest level known to be ruled out, or one past the strongest."""
        broken = [level for level, _ in self._anomalies]
        return min([*broken, *map(_first_ruled_out, self._searches)], default=len(levels.LEVELS))

    def report_cycles(self) -> None:
        cycles: dict[str, Cycle] = {}
        try:
            for cycle in find_cycles(self.graph):
                if len(cycle.hops) < len(cycles.setdefault(cycle.anomaly, cycle).hops):
                    cycles[cycle.anomaly] = cycle
        finally:
            for cycle in cycles.values():
                if not any(cycle.is_detour_of(other) for other in cycles.values()):
                    self._anomalies[cycle.level, cycle.anomaly] = self._cycle_finding(cycle)

    def search(self, accesses: Accesses, *, snapshots: bool) -> Search:
        """Search for a while, which is enough for most histories."""
        search = Search(accesses, self.limits, snapshots=snapshots)
        self._searches.append(search)
        while not search.is_done and search.steps < (
            allowed := _FIRST_STEPS + _FIRST_STEPS_PER_TRANSACTION * search.progress
        ):
            search.run(allowed - search.steps)
        return search

    def open_search(self) -> Search | None:
        """The search that the verdict still waits for."""
        if levels.SNAPSHOT <= self._level < self.first_broken():
            for search in self._searches:
                if search.snapshots == (self._level == levels.SNAPSHOT) and not search.is_done:
                    return search
        return None

    def search_windows(self) -> range:
        """Search short runs of transactions, in case the whole search is stuck before an anomaly.

        Gives the first run that rules out the level, or an empty one.
        """
        search, count = self.open_search(), len(self.transactions)
        if search is None or count <= _WINDOW:
            return range(0)
        for start in range(0, count, _WINDOW // 2):
            nodes = range(start, min(count, start + _WINDOW))
            part = Search(search.accesses.among(nodes), self.limits, snapshots=search.snapshots)
            part.run(_STEPS_PER_WINDOW, until=self._level)
            if part.rules_out(self._level):
                self._searches.append(part)
                return nodes
        return range(0)

    def report(
        self, anomaly: str, level: int, nodes: Iterable[int], sentence: str, *values: object
    ) -> None:
        """Keep the first example. `sentence` has {0}, {1} and so on for `nodes`, then `values`."""
        if (level, anomaly) not in self._anomalies:
            operations = [self.transactions[node] for node in nodes]
            text = sentence.format(*operations, *map(show, values))
            self._anomalies[level, anomaly] = finding(
                anomaly, [text], operations, culprit=operations[0]
            )

    def claim(
        self, writers: dict[Hashable, int], key: Hashable, value: Hashable, node: int
    ) -> None:
        """Settle who wrote a value that was written before. A failed write may be tried again."""
        earlier, later = self.transactions[writers[value]], self.transactions[node]
        if earlier.type == "fail":
            writers[value] = node
        elif later.type != "fail":
            raise BadHistory(
                later.line,
                f"{show(value)} is written to {show(key)} twice (also by {earlier}); "
                "this model needs the values written to a key to be unique",
            )

    def check_source(self, reader: int, key: Hashable, value: Hashable, writer: int | None) -> bool:
        """Whether a value that was read came from a transaction that may have committed."""
        if writer is None:
            sentence = "{0} read {1} from {2}, but nobody wrote it there."
            self.report("garbage-read", levels.READ_UNCOMMITTED, [reader], sentence, value, key)
            return False
        if self.transactions[writer].type == "fail":
            sentence = "{0} read {2} from {3}, but {1}, which wrote it, failed."
            self.report("G1a", levels.READ_COMMITTED, [reader, writer], sentence, value, key)
            return False
        return True

    def report_intermediate(self, reader: int, key: Hashable, value: Hashable, writer: int) -> None:
        sentence = (
            "{0} saw {2} as the last write to {3}, but {1}, which wrote it, then wrote again."
        )
        self.report("G1b", levels.READ_COMMITTED, [reader, writer], sentence, value, key)

    def report_lost_update(self, first: int, second: int, key: Hashable, value: Hashable) -> None:
        sentence = (
            "{1} and {0} both read {2} from {3} and then wrote to it, "
            "so neither saw the other's write."
        )
        self.report("lost-update", levels.SNAPSHOT, [second, first], sentence, value, key)

    def _cycle_finding(self, cycle: Cycle) -> CheckFinding:
        nodes = [hop.before for hop in cycle.hops]
        dependencies = []
        for hop in cycle.hops:
            before, after = self.transactions[hop.before], self.transactions[hop.after]
            if hop.kind == PROCESS:
                reason = f"process {show(before.process)} ran {before} and then {after}"
            elif hop.kind == REALTIME:
                reason = f"{before} returned before {after} began"
            else:
                reason, others = self.explain(hop)
                nodes += others
            kind = _KIND_NAMES[RW if hop.kind & RW else hop.kind]
            dependencies.append(
                Dependency(before=before.call, after=after.call, kind=kind, reason=reason)
            )
        sentences = [f"#{d.before} comes before #{d.after}: {d.reason}." for d in dependencies]
        sentences.append(f"So #{dependencies[0].before} would come before itself.")
        operations = [self.transactions[node] for node in nodes]
        return finding(cycle.anomaly, sentences, operations, cycle=dependencies)
