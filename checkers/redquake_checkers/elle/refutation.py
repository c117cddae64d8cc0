"""Cuts a failed search down to a few transactions, and tells why they have no legal order."""

from collections.abc import Hashable, Iterator
from contextlib import suppress

from redquake_checkers.elle import levels
from redquake_checkers.elle.accesses import INITIAL
from redquake_checkers.elle.graph import PROCESS, REALTIME
from redquake_checkers.elle.search import READS, Conflict, Link, Order, Search
from redquake_checkers.limits import LimitReached, Limits
from redquake_checkers.values import show
from redquake_checkers.witness import finding, listed
from redquake_core.check import CheckFinding, Dependency

_STEPS_PER_TRY = 100_000
_STEPS_TO_SHRINK = 2_000_000
_MAX_CASES_SHOWN = 12
_MAX_LINKS_SHOWN = 12

_FORMS = {levels.SESSION: "-process", levels.STRICT: "-realtime"}
_GOALS = {
    levels.SNAPSHOT: "gives each of them one snapshot, with no two writers of a key at once",
    levels.REPEATABLE_READ: "lets them run one at a time",
    levels.SESSION: "lets them run one at a time, in each process's order",
    levels.STRICT: "lets them run one at a time, in an order that keeps real time",
}


def involved(search: Search, level: int) -> set[int]:
    """Transactions that break the level without any others."""
    found, transactions = search.accesses.found, search.accesses.transactions
    nodes: set[int] = set()
    orders: set[Order] = set()
    conflicts = [search.conflicts[level]]
    for conflict in conflicts:  # the list grows
        for before, after, cause in conflict:
            nodes |= {before >> search.shift, after >> search.shift}
            if isinstance(cause, Order) and cause not in orders:
                orders.add(cause)
                conflicts.append(cause.reverse or [])
    for chain in {chain for order in orders for chain in (order.earlier, order.later)}:
        nodes.add(node := chain.first)
        while node != chain.last:
            nodes.add(node := search.updaters[chain.key, node])
    nodes.discard(INITIAL)
    nodes |= {writer for node in nodes for writer in found[node].values()} - {INITIAL}
    # A crashed transaction counts only with a reader to show that it committed.
    crashed = {node for node in nodes if transactions[node].type != "ok"}
    for node, seen in enumerate(found if crashed else ()):
        if transactions[node].type == "ok" and not crashed.isdisjoint(seen.values()):
            crashed.difference_update(seen.values())
            nodes.add(node)
    return nodes


def refute(search: Search, level: int, limits: Limits) -> CheckFinding:
    with suppress(LimitReached):  # a longer proof is still a proof
        for smaller in _shrink(search, level, limits):
            search = smaller
    return _Proof(search).finding(min(search.conflicts), level)


def _shrink(search: Search, level: int, limits: Limits) -> Iterator[Search]:
    """Leave out ever shorter runs of transactions, as long as the rest still break the level."""
    steps = 0

    def attempt(nodes: list[int]) -> Search | None:
        nonlocal steps
        part = Search(search.accesses.among(nodes), limits, snapshots=search.snapshots)
        part.run(_STEPS_PER_TRY, until=level)
        steps += part.steps + 20 * len(nodes)
        return part if part.rules_out(level) else None

    kept = sorted(involved(search, level))
    if part := attempt(kept):
        yield part
    size = len(kept)
    while size > 1:
        size = (size + 1) // 2
        for start in reversed(range(0, len(kept), size)):
            if steps > _STEPS_TO_SHRINK:
                return
            rest = kept[:start] + kept[start + size :]
            if part := attempt(rest):
                kept = rest
                yield part


class _Proof:
    def __init__(self, search: Search) -> None:
        self._search = search
        self._transactions = search.accesses.transactions
        self._sentences: list[str] = []
        self._explained: set[Order] = set()
        self._keys: dict[Hashable, None] = {}
        self._is_cut = False

    def finding(self, found_at: int, level: int) -> CheckFinding:
        search = self._search
        nodes = involved(search, found_at)
        operations = [self._transactions[node] for node in sorted(nodes)]
        names = listed([str(operation) for operation in operations])
        conflict = search.conflicts[found_at]
        self._explain_cases(conflict)
        if self._is_cut:
            self._sentences.append("The other cases also end in cycles, and are left out here.")
        cycle = self._dependencies(conflict)
        self._sentences += [f"#{d.before} comes before #{d.after}: {d.reason}." for d in cycle]
        self._sentences.append(f"So #{cycle[0].before} would come before itself.")
        opening = [f"No order of the writes of {names} {_GOALS[level]}."]
        for key in self._keys:
            if witness := search.accesses.witnesses.get(key):
                operations.append(witness)
                opening.append(
                    f"The appends to {show(key)} begin in the order that {witness} read."
                )
        anomaly = f"no-version-order{_FORMS.get(level, '')}"
        return finding(anomaly, opening + self._sentences, operations, cycle=cycle)

    def _explain_cases(self, conflict: Conflict) -> None:
        """Explain why each order that this cycle uses cannot be the other way round."""
        for _, _, order in conflict:
            if not isinstance(order, Order) or not order.reverse or order in self._explained:
                continue
            if len(self._explained) == _MAX_CASES_SHOWN:
                self._is_cut = True
                return
            self._explained.add(order)
            key = show(order.later.key)
            first, second = (self._transactions[c.first] for c in (order.earlier, order.later))
            self._sentences.append(f"Suppose that {second} wrote {key} before {first} did.")
            self._explain_cases(order.reverse)
            links = [
                f"#{d.before} comes before #{d.after} ({d.reason})"
                for d in self._dependencies(order.reverse)
            ]
            self._sentences += [
                f"Then {listed(links, most=_MAX_LINKS_SHOWN)}.",
                f"That is a cycle, so {first} wrote {key} before {second} did.",
            ]

    def _dependencies(self, conflict: Conflict) -> list[Dependency]:
        shift, dependencies = self._search.shift, []
        for link in conflict:
            before, after = link.before >> shift, link.after >> shift
            if before != after:
                kind, reason = self._explain(link, before, after)
                calls = self._transactions[before].call, self._transactions[after].call
                dependencies.append(
                    Dependency(before=calls[0], after=calls[1], kind=kind, reason=reason)
                )
        return dependencies

    def _explain(self, link: Link, before: int, after: int) -> tuple[str, str]:
        search, cause = self._search, link.cause
        one, other = self._transactions[before], self._transactions[after]
        if cause == PROCESS:
            return "process", f"process {show(one.process)} ran {one} and then {other}"
        if cause == REALTIME:
            return "realtime", f"{one} returned before {other} began"
        if isinstance(cause, Order):
            key, chain = cause.earlier.key, cause.earlier
            self._keys[key] = None
            origin = ""
            if chain.first != chain.last:
                origin = (
                    f", the last of the updates that build on {self._version(key, chain.first)}"
                )
            seen = self._version(key, chain.last) + origin
            if before == chain.last:
                return "ww", f"{seen}{',' * bool(origin)} came before {other}'s"
            return "rw", f"{one} saw {seen}, and {other} wrote {show(key)} later"
        assert cause == READS
        if not search.snapshots or link.before & 1:
            for key, writer in search.accesses.found[after].items():
                if writer == before:
                    self._keys[key] = None
                    return "wr", f"{other} saw {self._version(key, before)}"
        key, writer = next(
            version
            for version in search.accesses.found[before].items()
            if search.updaters.get(version) == after
        )
        self._keys[key] = None
        return "rw", f"{one} saw {self._version(key, writer)}, which {other} saw and wrote over"

    def _version(self, key: Hashable, writer: int) -> str:
        if writer == INITIAL:
            return f"the initial value of {show(key)}"
        return f"{self._transactions[writer]}'s write to {show(key)}"
