"""Checks a counter for `applied-twice`. A successful `increment` or `read` has the count it saw."""

from collections.abc import Sequence

from redquake_checkers.judgement import Judgement
from redquake_core.check import CheckFinding, WitnessOperation
from redquake_core.history import Event
from redquake_core.text import counted

METHOD = "bounds"


def check_resends(history: Sequence[Event]) -> Judgement:
    invoked_at: dict[int | str, int] = {}
    may_count = seen = 0
    for event in history:
        if event.f not in ("increment", "read"):
            continue
        if event.type == "invoke":
            invoked_at[event.process] = event.index
            may_count += event.f == "increment"
        elif event.type == "fail":
            may_count -= event.f == "increment"
        elif event.type == "ok":
            if event.value > may_count:
                found = _applied_twice(invoked_at[event.process], event, may_count)
                return Judgement.of([found], METHOD)
            seen = max(seen, event.value)
    return Judgement.of([], METHOD) if seen else Judgement.unknown("no increment was seen to count")


def _applied_twice(index: int, completion: Event, may_count: int) -> CheckFinding:
    witness = WitnessOperation(
        index=index,
        completion_index=completion.index,
        process=completion.process,
        type="ok",
        f=completion.f,
        value=completion.value,
    )
    sentence = (
        f"#{index} found the counter at {completion.value}, when clients had asked for only "
        f"{counted(may_count, 'increment')}. So one was applied more than once."
    )
    return CheckFinding(
        anomaly="applied-twice", sentences=[sentence], operations=[witness], culprit=index
    )
