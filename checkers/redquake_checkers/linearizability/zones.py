"""A register in O(n log n), when each value that was seen has only one possible writer.

Then every read and compare-and-set is tied to its writer. A write, the compare-and-sets that build
on it, and the reads of their values form a chain, which must run unbroken and in order. The span
from a chain's first return to its last call is its zone (Gibbons and Korach, 1997). The history is
linearizable unless a chain is out of order, or two chains must each come before the other.
"""

from bisect import bisect_left
from collections.abc import Hashable, Iterator
from operator import attrgetter

from redquake_checkers.judgement import Judgement
from redquake_checkers.limits import Limits
from redquake_checkers.linearizability import zone_proofs
from redquake_checkers.linearizability.access import NOTHING, Access
from redquake_checkers.linearizability.chains import START, Version, Zone
from redquake_checkers.operations import NEVER

METHOD = "zones"


def judge_by_zones(accesses: list[Access], initial: Hashable, limits: Limits) -> Judgement | None:
    """None if the values do not allow this method."""
    try:
        versions = _Versions(accesses, initial, limits)
        if not versions.tie_to_writers():
            return None
        _check_overlaps(list(limits.paced(versions.zones())))
    except zone_proofs.Impossible as impossible:
        return Judgement.of([impossible.finding], METHOD)
    return Judgement.of([], METHOD)


class _Versions:
    def __init__(self, accesses: list[Access], initial: Hashable, limits: Limits) -> None:
        self._accesses = accesses
        self._limits = limits
        self._all = [Version(initial, START, NOTHING, START, START, took_effect=True)]
        self._by_value = {initial: self._all[0]}
        self._repeated = set()
        for operation, found, left in limits.paced(accesses):
            if left is not NOTHING and operation.type != "fail":
                version = Version(left, operation, found, operation, operation)
                self._all.append(version)
                if self._by_value.setdefault(left, version) is not version:
                    self._repeated.add(left)

    def tie_to_writers(self) -> bool:
        """False if some value that was seen has two possible writers."""
        by_value = self._by_value
        seen = [access for access in self._accesses if access[1] is not NOTHING]
        for operation, found, _ in self._limits.paced(seen):
            if found not in by_value and operation.type == "ok":
                raise zone_proofs.unwritten(self._accesses, self._all, operation, found)
        if self._repeated and any(
            found in self._repeated and operation.type != "fail" for operation, found, _ in seen
        ):
            return False
        for operation, found, left in self._limits.paced(seen):
            if left is NOTHING:
                version = by_value[found]
                if operation.call > version.last_begun.call:
                    version.last_begun = operation
                if operation.ret < version.first_done.ret:
                    version.first_done = operation
        for version in self._limits.paced(self._all):
            if version.first_done.ret != NEVER:
                self._confirm(version)
        return True

    def _confirm(self, version: Version) -> None:
        """This version took effect, and so did those that it builds on, even if they crashed."""
        evidence = [version.first_done]
        while not version.took_effect:
            version.took_effect = True
            if version.replaces is NOTHING:
                return
            previous = self._by_value.get(version.replaces)
            if previous is None:
                raise zone_proofs.unwritten(
                    self._accesses, self._all, version.writer, version.replaces, *evidence
                )
            if previous.successor is not None:
                raise zone_proofs.replaced_twice(previous, previous.successor, version, evidence)
            previous.successor = version
            version = previous

    def zones(self) -> Iterator[Zone]:
        unchained = sum(version.took_effect for version in self._all)
        for head in self._all:
            if not head.took_effect or head.replaces is not NOTHING:
                continue
            early = late = head
            version: Version | None = head
            while version is not None:
                unchained -= 1
                done = version.first_done
                if done.ret < version.writer.call:
                    raise zone_proofs.seen_too_soon(version)
                if done.ret < late.last_begun.call and late is not version:
                    raise zone_proofs.out_of_order(late, version)
                if done.ret < early.first_done.ret:
                    early = version
                if version.last_begun.call > late.last_begun.call:
                    late = version
                version = version.successor
            yield Zone(early.first_done.ret, late.last_begun.call, head, early, late)
        if unchained:
            raise zone_proofs.circle(self._all)


def _check_overlaps(zones: list[Zone]) -> None:
    """A zone that ends after it starts must be held throughout; any other needs just a moment."""
    held = [zone for zone in zones if zone.first_return < zone.last_call]
    held.sort(key=attrgetter("first_return"))
    starts = [zone.first_return for zone in held]
    for number, zone in enumerate(held[1:]):
        if zone.first_return < held[number].last_call:
            raise zone_proofs.interrupted(held[number], zone)
    for zone in zones:
        if zone.first_return > zone.last_call:
            number = bisect_left(starts, zone.last_call) - 1
            if number >= 0 and zone.first_return < held[number].last_call:
                raise zone_proofs.interrupted(held[number], zone)
