"""Checks a counter that clients read and then write for `lost-update`.

A successful `increment` has the value that it wrote. No two may have the same.
"""

from collections.abc import Sequence

from redquake_checkers.judgement import Judgement
from redquake_core.check import CheckFinding, WitnessOperation
from redquake_core.history import Event

METHOD = "written values"


def check_increments(history: Sequence[Event]) -> Judgement:
    invoked_at: dict[int | str, int] = {}
    writers: dict[int, WitnessOperation] = {}
    for event in history:
        if event.f != "increment":
            continue
        if event.type == "invoke":
            invoked_at[event.process] = event.index
        elif event.type == "ok":
            second = WitnessOperation(
                index=invoked_at[event.process],
                completion_index=event.index,
                process=event.process,
                type="ok",
                f=event.f,
                value=event.value,
            )
            if (first := writers.setdefault(event.value, second)) is not second:
                return Judgement.of([_lost_update(first, second)], METHOD)
    if len({writer.process for writer in writers.values()}) < 2:
        return Judgement.unknown("no two clients incremented the counter")
    return Judgement.of([], METHOD)


def _lost_update(first: WitnessOperation, second: WitnessOperation) -> CheckFinding:
    sentence = (
        f"#{first.index} and #{second.index} both read {first.value - 1} and wrote {first.value}, "
        "so one of the two is lost."
    )
    return CheckFinding(
        anomaly="lost-update",
        sentences=[sentence],
        operations=[first, second],
        culprit=second.index,
    )
