"""`set`: the last read has all that was added before it, and no read has what was not added."""

from collections import Counter, defaultdict
from collections.abc import Hashable

from redquake_checkers.checker import Checker, Settings, Shape
from redquake_checkers.judgement import Judgement
from redquake_checkers.operations import Operation
from redquake_checkers.values import freeze, show
from redquake_checkers.witness import finding, listed, named
from redquake_core.check import CheckFinding
from redquake_core.text import counted

METHOD = "last read"

_MAX_SHOWN = 4

_Adds = dict[Hashable, list[Operation]]


def _judge(operations: list[Operation], settings: Settings) -> Judgement:
    reads = [op for op in operations if op.f == "read" and op.type == "ok"]
    if not reads:
        return Judgement.unknown("no read succeeded")
    last = reads[-1]
    adds: _Adds = defaultdict(list)
    owed: dict[Hashable, Operation] = {}  # each with the proof that it was there before `last`
    for add in settings.limits.paced(operations):
        if add.f == "add":
            adds[freeze(add.value)].append(add)
            if add.ret < last.call:
                owed.setdefault(freeze(add.value), add)
    findings: dict[str, CheckFinding] = {}
    explained: set[Hashable] = set()
    for read in sorted(reads, key=lambda read: read.ret):
        settings.limits.check()
        elements = _elements(read)
        fresh = [element for element in elements if element not in explained]
        for element in settings.limits.paced(fresh):
            if _times_added(adds, element, read):
                explained.add(element)
                if read.ret < last.call:
                    owed.setdefault(element, read)
            elif "unexpected" not in findings:
                findings["unexpected"] = _too_often("unexpected", adds, element, read)
        if len(set(elements)) < len(elements) and "duplicate" not in findings:
            for element, times in Counter(elements).items():
                if times > _times_added(adds, element, read) > 0:
                    findings["duplicate"] = _too_often("duplicate", adds, element, read)
                    break
    present = set(_elements(last))
    if lost := {element: proof for element, proof in owed.items() if element not in present}:
        findings["lost"] = _lost(lost, last)
    if not (findings or owed or explained):
        return Judgement.unknown("no add succeeded before the last read")
    return Judgement.of(list(findings.values()), METHOD)


def _elements(read: Operation) -> tuple[Hashable, ...]:
    elements = read.value or ()
    frozen = freeze(elements if isinstance(elements, list) else sorted(elements, key=repr))
    assert isinstance(frozen, tuple)
    return frozen


def _times_added(adds: _Adds, element: Hashable, read: Operation) -> int:
    return sum(add.type != "fail" and add.call < read.ret for add in adds.get(element, ()))


def _too_often(anomaly: str, adds: _Adds, element: Hashable, read: Operation) -> CheckFinding:
    copies = _elements(read).count(element)
    sentences = [
        f"{read} found {counted(copies, 'copy', 'copies')} of {show(element)}.",
        f"By its return, {counted(_times_added(adds, element, read), 'add')} of that had begun, "
        "not counting any that failed.",
    ]
    return finding(anomaly, sentences, adds.get(element, [])[:_MAX_SHOWN], culprit=read)


def _lost(lost: dict[Hashable, Operation], last: Operation) -> CheckFinding:
    shown = list(lost.items())[:_MAX_SHOWN]
    sentences = [
        f"{show(element)} was in the set once {named(op)} returned." for element, op in shown
    ]
    sentences.append(
        f"The last read, {last}, began later, and lacks {listed([show(each) for each in lost])}."
    )
    return finding("lost", sentences, [proof for _, proof in shown], culprit=last)


CHECKER = Checker(
    judge=_judge,
    shapes={
        "add": None,
        "read": Shape(
            lambda value: isinstance(value, list | tuple | set | frozenset | None),
            "a list or a set",
        ),
    },
    queries={"read"},
)
