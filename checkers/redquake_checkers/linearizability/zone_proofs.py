"""The proof for each way in which chains can be impossible."""

from collections.abc import Hashable
from itertools import takewhile
from operator import attrgetter

from redquake_checkers.linearizability.access import NOTHING, Access
from redquake_checkers.linearizability.chains import START, Version, Zone, onwards
from redquake_checkers.operations import NEVER, Operation
from redquake_checkers.values import show
from redquake_checkers.witness import NOT_LINEARIZABLE, finding, listed, named
from redquake_core.check import CheckFinding

_MAX_LINKS_SHOWN = 4


class Impossible(Exception):
    def __init__(
        self, culprit: Operation, met: list[str], others: list[Operation], *sentences: str
    ) -> None:
        self.finding: CheckFinding = finding(
            NOT_LINEARIZABLE,
            sentences,
            [operation for operation in others if operation is not START],
            culprit=culprit,
            states=met,
        )


def unwritten(
    accesses: list[Access],
    versions: list[Version],
    culprit: Operation,
    value: Hashable,
    *evidence: Operation,
) -> Impossible:
    failed = [operation for operation, _, left in accesses if left == value][:1]
    before = [version for version in versions if version.writer.ret < culprit.call]
    last = max(before, key=lambda version: version.writer.call)
    sentences = [
        f"{named(culprit)} took effect, as {named(operation)} shows."
        for operation in evidence
        if operation is not culprit
    ]
    sentences.append(f"{named(culprit)} found {show(value)}, which nothing can have written.")
    sentences += [f"{named(operation)} had no effect." for operation in failed]
    return Impossible(culprit, _around(versions, culprit, last), [*failed, *evidence], *sentences)


def _around(versions: list[Version], operation: Operation, last: Version) -> list[str]:
    """The values of `last` and of the writes that could come between it and `operation`."""
    rivals = [
        version.value
        for version in versions
        if version.first_done.ret > last.writer.call
        and version.writer.call < operation.ret
        and version.writer is not operation
    ]
    return [show(value) for value in dict.fromkeys(reversed(rivals))]


def circle(versions: list[Version]) -> Impossible:
    chained = {
        id(version) for head in versions if head.replaces is NOTHING for version in onwards(head)
    }
    first = next(v for v in versions if v.took_effect and id(v) not in chained)
    ring = [first, *takewhile(lambda version: version is not first, onwards(first.successor))]
    done = min((version.first_done for version in ring), key=attrgetter("ret"))
    writers = [version.writer for version in ring]
    return Impossible(
        done,
        ["only values from outside that circle"],
        writers[: 2 * _MAX_LINKS_SHOWN],
        f"Each of {listed([named(writer) for writer in writers])} needs a value that only "
        "another of them writes, so none can be the first.",
        f"Yet {named(done)} succeeded.",
    )


def _or_later(version: Version) -> str:
    return f"{show(version.value)} or something later"


def _origin(version: Version) -> str:
    if version.writer is START:
        return f"{show(version.value)} is the initial value, and nothing writes it again."
    return f"Only {named(version.writer)} wrote {show(version.value)}."


def _lineage(first: Version, last: Version) -> tuple[list[Operation], list[str]]:
    """The writers from `first` to `last`, and a sentence about them if there are several."""
    links = []
    for version in onwards(first):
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


def seen_too_soon(version: Version) -> Impossible:
    culprit = version.first_done
    return Impossible(
        culprit,
        [f"only values from before {show(version.value)}"],
        [version.writer],
        _origin(version),
        f"{named(culprit)} returned before {version.writer} began.",
    )


def out_of_order(older: Version, newer: Version) -> Impossible:
    links, lineage = _lineage(older, newer)
    culprit = older.last_begun
    return Impossible(
        culprit,
        [_or_later(newer)],
        [*links, newer.first_done],
        _origin(older),
        *lineage,
        f"So {named(culprit)} must come before {named(newer.first_done)}, "
        "but it began after that returned.",
    )


def replaced_twice(
    version: Version, one: Version, other: Version, evidence: list[Operation]
) -> Impossible:
    first, second = sorted((one, other), key=lambda each: each.writer.call)
    proof_of_one = next(v.first_done for v in onwards(one) if v.first_done.ret != NEVER)
    return Impossible(
        second.writer,
        [_or_later(first)],
        [version.writer, first.writer, proof_of_one, *evidence],
        _origin(version),
        f"{named(first.writer)} and {named(second.writer)} both took effect, "
        "but only one of them can have replaced it.",
    )


def interrupted(outer: Zone, inner: Zone) -> Impossible:
    """`inner` has an operation after `outer`'s first, and one before `outer`'s last."""
    culprit, opening = outer.late.last_begun, outer.early.first_done
    begun, done = inner.late.last_begun, inner.early.first_done
    operations = [opening, begun, done]
    sentences = []
    for zone in (outer, inner):
        last = zone.late if any(v is zone.late for v in onwards(zone.early)) else zone.early
        links, lineage = _lineage(zone.head, last)
        operations += links
        sentences += [_origin(zone.head), *lineage]
    ours, theirs = show(outer.head.value), show(inner.head.value)
    if opening is not START:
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
    return Impossible(culprit, [_or_later(inner.early)], operations, *sentences)
