"""A register in O(n log n), when each value that was seen has only one possible writer.

Then every read and compare-and-set is tied to its writer. A write, the compare-and-sets that build
on it, and the reads of their values form a chain, which must run unbroken and in order. The span
from a chain's first return to its last call is its zone (Gibbons and Korach, 1997). The history is
linearizable unless a chain is out of order, or two chains must each come before the other.
"""

from bisect import bisect_left
from collections.abc import Hashable, Iterator
from operator import attrgetter

import msgspec

from redquake_checkers.judgement import Judgement
from redquake_checkers.limits import Limits
from redquake_checkers.linearizability.access import NOTHING, Access
from redquake_checkers.operations import NEVER, Operation
from redquake_checkers.values import show
from redquake_checkers.witness import NOT_LINEARIZABLE, finding, listed, named
from redquake_core.check import CheckFinding

METHOD = "zones"

_MAX_LINKS_SHOWN = 4
_MAX_STATES_SHOWN = 12
# Stands for the write of the initial value.
_START = Operation(
    None, "start", None, None, None, call=-2, line=0, value_line=0, type="ok", ret=-1
)


class _Version(msgspec.Struct, gc=False):
    value: Hashable
    writer: Operation
    replaces: Hashable  # NOTHING for a plain write
    first_done: Operation  # of the writer and the reads
    last_begun: Operation
    successor: "_Version | None" = None
    took_effect: bool = False


class _Zone(msgspec.Struct, gc=False):
    first_return: int
    last_call: int
    head: _Version
    early: _Version  # the versions that have those two operations
    late: _Version


class _Impossible(Exception):
    def __init__(
        self, culprit: Operation, met: list[str], others: list[Operation], *sentences: str
    ) -> None:
        self.finding: CheckFinding = finding(
            NOT_LINEARIZABLE,
            sentences,
            [operation for operation in others if operation is not _START],
            culprit=culprit,
            states=met,
        )


def judge_by_zones(accesses: list[Access], initial: Hashable, limits: Limits) -> Judgement | None:
    """None if the values do not allow this method."""
    try:
        versions = _Versions(accesses, initial, limits)
        if not versions.tie_to_writers():
            return None
        _check_overlaps(list(limits.paced(versions.zones())))
    except _Impossible as impossible:
        return Judgement.of([impossible.finding], METHOD)
    return Judgement.of([], METHOD)


class _Versions:
    def __init__(self, accesses: list[Access], initial: Hashable, limits: Limits) -> None:
        self._accesses = accesses
        self._limits = limits
        self._all = [_Version(initial, _START, NOTHING, _START, _START, took_effect=True)]
        self._by_value = {initial: self._all[0]}
        self._repeated = set()
        for operation, found, left in limits.paced(accesses):
            if left is not NOTHING and operation.type != "fail":
                version = _Version(left, operation, found, operation, operation)
                self._all.append(version)
                if self._by_value.setdefault(left, version) is not version:
                    self._repeated.add(left)

    def tie_to_writers(self) -> bool:
        """False if some value that was seen has two possible writers."""
        by_value = self._by_value
        seen = [access for access in self._accesses if access[1] is not NOTHING]
        for operation, found, _ in self._limits.paced(seen):
            if found not in by_value and operation.type == "ok":
                raise self._unwritten(operation, found)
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

    def _confirm(self, version: _Version) -> None:
        """This version took effect, and so did those that it builds on, even if they crashed."""
        evidence = [version.first_done]
        while not version.took_effect:
            version.took_effect = True
            if version.replaces is NOTHING:
                return
            previous = self._by_value.get(version.replaces)
            if previous is None:
                raise self._unwritten(version.writer, version.replaces, *evidence)
            if previous.successor is not None:
                raise _replaced_twice(previous, previous.successor, version, evidence)
            previous.successor = version
            version = previous

    def zones(self) -> Iterator[_Zone]:
        unchained = sum(version.took_effect for version in self._all)
        for head in self._all:
            if not head.took_effect or head.replaces is not NOTHING:
                continue
            early = late = head
            version: _Version | None = head
            while version is not None:
                unchained -= 1
                done = version.first_done
                if done.ret < version.writer.call:
                    raise _seen_too_soon(version)
                if done.ret < late.last_begun.call and late is not version:
                    raise _out_of_order(late, version)
                if done.ret < early.first_done.ret:
                    early = version
                if version.last_begun.call > late.last_begun.call:
                    late = version
                version = version.successor
            yield _Zone(early.first_done.ret, late.last_begun.call, head, early, late)
        if unchained:
            raise self._circle()

    def _unwritten(self, culprit: Operation, value: Hashable, *evidence: Operation) -> _Impossible:
        failed = [operation for operation, _, left in self._accesses if left == value][:1]
        before = [version for version in self._all if version.writer.ret < culprit.call]
        last = max(before, key=lambda version: version.writer.call)
        sentences = [
            f"{named(culprit)} took effect, as {named(operation)} shows."
            for operation in evidence
            if operation is not culprit
        ]
        sentences.append(f"{named(culprit)} found {show(value)}, which nothing wrote.")
        sentences += [f"{named(operation)} had no effect." for operation in failed]
        return _Impossible(culprit, self._around(culprit, last), [*failed, *evidence], *sentences)

    def _around(self, operation: Operation, last: _Version) -> list[str]:
        """The values of `last` and of the writes that could come between it and `operation`."""
        rivals = [
            version.value
            for version in self._all
            if version.first_done.ret > last.writer.call
            and version.writer.call < operation.ret
            and version.writer is not operation
        ]
        return [show(value) for value in dict.fromkeys(reversed(rivals))][:_MAX_STATES_SHOWN]

    def _circle(self) -> _Impossible:
        chained = {
            id(version)
            for head in self._all
            if head.replaces is NOTHING
            for version in _onwards(head)
        }
        first = next(v for v in self._all if v.took_effect and id(v) not in chained)
        circle = [first]
        while (previous := self._by_value[circle[-1].replaces]) is not first:
            circle.append(previous)
        done = min((version.first_done for version in circle), key=attrgetter("ret"))
        writers = [version.writer for version in circle]
        return _Impossible(
            done,
            ["only values from outside that circle"],
            writers[: 2 * _MAX_LINKS_SHOWN],
            f"Each of {listed([named(writer) for writer in writers])} needs a value that only "
            "another of them writes, so none can be the first.",
            f"Yet {named(done)} succeeded.",
        )


def _onwards(version: _Version | None) -> Iterator[_Version]:
    while version is not None:
        yield version
        version = version.successor


def _check_overlaps(zones: list[_Zone]) -> None:
    """A zone that ends after it starts must be held throughout; any other needs just a moment."""
    held = [zone for zone in zones if zone.first_return < zone.last_call]
    held.sort(key=attrgetter("first_return"))
    starts = [zone.first_return for zone in held]
    for number, zone in enumerate(held[1:]):
        if zone.first_return < held[number].last_call:
            raise _interrupted(held[number], zone)
    for zone in zones:
        if zone.first_return > zone.last_call:
            number = bisect_left(starts, zone.last_call) - 1
            if number >= 0 and zone.first_return < held[number].last_call:
                raise _interrupted(held[number], zone)


def _or_later(version: _Version) -> str:
    return f"{show(version.value)} or something later"


def _origin(version: _Version) -> str:
    if version.writer is _START:
        return f"{show(version.value)} is the initial value, and nothing writes it again."
    return f"Only {named(version.writer)} wrote {show(version.value)}."


def _lineage(first: _Version, last: _Version) -> tuple[list[Operation], list[str]]:
    """The writers from `first` to `last`, and a sentence about them if there are several."""
    links = []
    for version in _onwards(first):
        links.append(version.writer)
        if version is last:
            break
    if len(links) == 1:
        return links, []
    sentence = (
        f"{show(last.value)} follows from {show(first.value)} with nothing in between but "
        f"{listed([named(link) for link in links[1:]], most=_MAX_LINKS_SHOWN)}."
    )
    return [*links[: _MAX_LINKS_SHOWN + 1], last.writer], [sentence]


def _seen_too_soon(version: _Version) -> _Impossible:
    culprit = version.first_done
    return _Impossible(
        culprit,
        [f"only values from before {show(version.value)}"],
        [version.writer],
        _origin(version),
        f"{named(culprit)} returned before {version.writer} began.",
    )


def _out_of_order(older: _Version, newer: _Version) -> _Impossible:
    links, lineage = _lineage(older, newer)
    culprit = older.last_begun
    return _Impossible(
        culprit,
        [_or_later(newer)],
        [*links, newer.first_done],
        _origin(older),
        *lineage,
        f"So {named(culprit)} must come before {named(newer.first_done)}, "
        "but it began after that returned.",
    )


def _replaced_twice(
    version: _Version, one: _Version, other: _Version, evidence: list[Operation]
) -> _Impossible:
    first, second = sorted((one, other), key=lambda each: each.writer.call)
    proof_of_one = next(v.first_done for v in _onwards(one) if v.first_done.ret != NEVER)
    return _Impossible(
        second.writer,
        [_or_later(first)],
        [version.writer, first.writer, proof_of_one, *evidence],
        _origin(version),
        f"{named(first.writer)} and {named(second.writer)} both took effect, "
        "but only one of them can have replaced it.",
    )


def _interrupted(outer: _Zone, inner: _Zone) -> _Impossible:
    """`inner` has an operation after `outer`'s first, and one before `outer`'s last."""
    culprit, opening = outer.late.last_begun, outer.early.first_done
    begun, done = inner.late.last_begun, inner.early.first_done
    operations = [opening, begun, done]
    sentences = []
    for zone in (outer, inner):
        last = zone.late if any(v is zone.late for v in _onwards(zone.early)) else zone.early
        links, lineage = _lineage(zone.head, last)
        operations += links
        sentences += [_origin(zone.head), *lineage]
    ours, theirs = show(outer.head.value), show(inner.head.value)
    if opening is not _START:
        sentences.append(
            f"{named(opening)} returned before {named(begun)} began, "
            f"so {theirs} was written after {ours}."
        )
    sentences.append(
        f"{named(done)} returned before {named(culprit)} began, so {culprit} must meet "
        f"{_or_later(inner.early)}, and cannot be placed."
        if culprit is not outer.head.writer
        else f"But {named(done)} returned before {named(culprit)} began."
    )
    return _Impossible(culprit, [_or_later(inner.early)], operations, *sentences)
