"""From a history to its judgement."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import msgspec

from redquake_checkers.checker import Checker, Settings
from redquake_checkers.elle.levels import ALIASES, DEFAULT_LEVEL, LEVELS
from redquake_checkers.entry import BadHistory, Entry, NumberedEntries, PlainEntry, to_entry
from redquake_checkers.entry_order import check_order
from redquake_checkers.judgement import Judgement
from redquake_checkers.keys import judge_parts, split_by_key
from redquake_checkers.limits import DEFAULT_MEMORY_MB, DEFAULT_SECONDS, LimitReached, Limits
from redquake_checkers.linearizability.custom import Model, checker_for
from redquake_checkers.models import MODELS
from redquake_checkers.operations import Operation, Stamps, pair_up
from redquake_checkers.readers import read_entries, source_name
from redquake_checkers.time_units import check_unit, to_nanoseconds
from redquake_checkers.unread import GapCheck
from redquake_checkers.values import show
from redquake_checkers.witness import around, listed
from redquake_core.collector import collector_paused
from redquake_core.errors import UsageError
from redquake_core.history import Event

History = str | os.PathLike[str] | Iterable[Event | Mapping[str, Any]]


def check(
    history: History,
    model: str | Model,
    *,
    consistency: str | None = None,
    initial: Any = None,
    independent: bool | None = None,
    time_unit: str | None = None,
    seconds: float = DEFAULT_SECONDS,
    memory_mb: int = DEFAULT_MEMORY_MB,
    **terms: Any,
) -> Judgement:
    """Judge a history: a file's path ("-" is stdin), or its events as maps or `Event`s.

    `consistency` is the isolation level for transactions, and `initial` the starting value.
    `independent` says whether the history has independent keys; by default its shape tells.
    `time_unit` is that of the entries' times, for delay and rate: "ns", "us", "ms" or "s".
    `terms` set what a model promises, such as `promise` for delivery, or `burst` and `rate`.
    Past `seconds`, or `memory_mb` of growth, the verdict is unknown. Bad input is a `UsageError`.
    """
    checker = choose_checker(model, consistency, initial)
    terms = settle_terms(model, terms)
    check_unit(time_unit)
    limits, stamps = Limits(seconds, memory_mb), Stamps()
    settings = Settings(initial, consistency or DEFAULT_LEVEL, limits, terms)
    if isinstance(history, str | os.PathLike):
        path = os.fspath(history)
        place, entries = f"{source_name(path)}, line", read_entries(path, limits)
    else:
        path, place, entries = None, "event", _from_memory(history, stamps, limits)
    may_block = path is not None or isinstance(model, Model)
    try:
        # A history is millions of objects without cycles. Scanning them would double the time.
        with collector_paused(), limits.alarm() if may_block else nullcontext():
            return _judge_within_limits(entries, stamps, checker, independent, time_unit, settings)
    except BadHistory as error:
        raise UsageError(f"{place} {error.line}: {error}") from error.__cause__
    except RecursionError:
        raise UsageError("a value in the history is nested too deep, or holds itself") from None


def choose_checker(model: str | Model, consistency: str | None, initial: Any) -> Checker:
    """The model's checker, if the options suit it."""
    name, checker = _named(model)
    if consistency is not None and not checker.transactional:
        raise UsageError(f"{name} takes no consistency level: those are for transactions")
    if consistency is not None and consistency not in (*LEVELS, *ALIASES):
        raise UsageError(f"unknown level {show(consistency)}; choose from {', '.join(LEVELS)}")
    if initial is not None:
        if checker.initial is None:
            raise UsageError(f"{name} takes no initial value")
        if not checker.initial.fits(initial):
            raise UsageError(f"the initial value for {name} must be {checker.initial.wanted}")
    return checker


def settle_terms(model: str | Model, given: Mapping[str, Any]) -> dict[str, Any]:
    """A value for each of the model's terms. None stands for one that is not given."""
    name, checker = _named(model)
    given = {term: value for term, value in given.items() if value is not None}
    if stray := [term for term in given if term not in checker.terms]:
        takes = f"; it takes {listed(list(checker.terms))}" if checker.terms else ""
        raise UsageError(f"{name} takes no {stray[0]}{takes}")
    settled = {}
    for term, wanted in checker.terms.items():
        settled[term] = value = given.get(term, wanted.default)
        if value is None:
            option = f"--{term.replace('_', '-')}"
            raise UsageError(f"{name} needs a {term} ({option}): {wanted.shape.wanted}")
        if not wanted.shape.fits(value):
            raise UsageError(f"{term} must be {wanted.shape.wanted}, not {show(value)}")
    return settled


def _named(model: str | Model) -> tuple[str, Checker]:
    if isinstance(model, Model):
        return "a model of your own", checker_for(model)
    if model not in MODELS:
        raise UsageError(f"unknown model {show(model)}; choose from {', '.join(MODELS)}")
    return model, MODELS[model]


def _from_memory(events: Iterable[Any], stamps: Stamps, limits: Limits) -> NumberedEntries:
    events = list(limits.paced(events))
    stamps.is_ours = all(type(event) is Event for event in events)
    entries: Sequence[Entry]
    try:
        entries = msgspec.convert(events, list[PlainEntry], from_attributes=True)
    except msgspec.ValidationError:
        entries = [to_entry(event, number) for number, event in enumerate(events)]
    yield from enumerate(limits.paced(entries))


def _judge_within_limits(
    entries: NumberedEntries,
    stamps: Stamps,
    checker: Checker,
    independent: bool | None,
    time_unit: str | None,
    settings: Settings,
) -> Judgement:
    operations: list[Operation] = []
    try:
        gaps = GapCheck(checker, independent)
        operations = pair_up(entries, checker.queries, settings.nemesis, stamps, gaps.note)
        gaps.finish(operations)
        if checker.needs_order:
            check_order(operations, stamps, settings.limits)
        if checker.needs_clock:
            settings = to_nanoseconds(
                operations, checker.queries, time_unit, stamps.is_ours, settings
            )
        judgement = _judge(operations, checker, independent, settings)
    except LimitReached as limit:
        judgement = Judgement.unknown(str(limit))
    except MemoryError:
        judgement = Judgement.unknown("the machine ran out of memory")
    judgement.operations = len(operations)
    return judgement


def _judge(
    operations: list[Operation], checker: Checker, independent: bool | None, settings: Settings
) -> Judgement:
    if not operations:
        return Judgement.unknown("the history has no operations")
    parts = split_by_key(operations, checker, independent, settings.limits)
    _check_shapes(settings.limits.paced(operations), checker)
    parts_to_judge = [partial(_judge_part, part, checker, settings) for part in parts]
    judgement = judge_parts(parts_to_judge, settings.limits)
    for found in judgement.findings:
        found.around = around(found, operations)
    if judgement.verdict == "valid" and checker.queries and not _has_read(operations, checker):
        judgement.reason = "but nothing was read back"
    return judgement


def _judge_part(operations: list[Operation], checker: Checker, settings: Settings) -> Judgement:
    if not any(operation.type == "ok" for operation in operations):
        return Judgement.unknown("no operation succeeded")
    judgement = checker.judge(operations, settings)
    if judgement.verdict == "valid" and checker.queries and not _has_observed(operations, checker):
        return Judgement.unknown("nothing was read back")
    return judgement


def _has_observed(operations: list[Operation], checker: Checker) -> bool:
    return _has_read(operations, checker) or any(
        op.type == "ok" and op.f in checker.observers for op in operations
    )


def _has_read(operations: list[Operation], checker: Checker) -> bool:
    queries = (op for op in operations if op.type == "ok" and op.f in checker.queries)
    return any(map(checker.reads, queries))


def _check_shapes(operations: Iterable[Operation], checker: Checker) -> None:
    if (shapes := checker.shapes) is None:
        return
    for operation in operations:
        if operation.f not in shapes:
            known = listed([f for f in shapes if f is not None])
            cause = f"the model does not know the operation {show(operation.f)}; it has {known}"
            raise BadHistory(operation.line, cause)
        shape = shapes[operation.f]
        if shape is None or (operation.type != "ok" and operation.f in checker.queries):
            continue
        if not shape.fits(operation.value):
            cause = (
                f"the value of {operation.f} must be {shape.wanted}, not {show(operation.value)}"
            )
            raise BadHistory(operation.value_line, cause)
