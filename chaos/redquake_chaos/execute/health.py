"""What every scenario claims beside its own claim: nothing dies, and healing brings progress."""

from collections.abc import Iterator, Sequence

from redquake_chaos.narrate.phrases import spoken_host
from redquake_core.check import CheckFinding
from redquake_core.history import (
    CLIENT_ERROR,
    CLIENT_STUCK,
    HEALED,
    NEMESIS,
    NO_PROGRESS,
    NODE_DIED,
    Event,
    spoken_time,
)


def check_health(history: Sequence[Event]) -> Iterator[CheckFinding]:
    first = {event.f: event for event in reversed(history) if event.process == NEMESIS}
    if death := first.get(NODE_DIED):
        who = spoken_host(death.value["host"]).capitalize()
        sentence = f"{who} died by itself at {spoken_time(death.time)}, of {death.error}"
        yield _finding(death, sentence.rstrip(".") + ".")
    elif failure := first.get(CLIENT_ERROR):
        when = f"At {spoken_time(failure.time)}, {spoken_host(failure.value['host'])}'s code"
        yield _finding(
            failure,
            f"{when} raised {failure.error}".rstrip(".") + ".",
            "If a fault may cause that, list its class in errors=.",
        )
    elif failure := first.get(CLIENT_STUCK):
        who = spoken_host(failure.value["host"]).capitalize()
        yield _finding(failure, f"{who} is stuck in a call: {failure.error}.")
    elif (stuck := first.get(NO_PROGRESS)) and stuck.error:
        yield _finding(
            stuck,
            f"No fault was left after {spoken_time(first[HEALED].time)}, yet the operator could "
            f"not repair what was left half done by {spoken_time(stuck.time)}.",
            f"Its last try ended with: {stuck.error}.",
        )
    # If nothing ever worked, it is no fault's doing, and the story has tested nothing.
    elif stuck and any(event.type == "ok" for event in history):
        last_try = next(each for each in reversed(history) if each.process != NEMESIS)
        yield _finding(
            stuck,
            f"No fault was left after {spoken_time(first[HEALED].time)}, yet a new client had "
            f"no answer to its {last_try.f} by {spoken_time(stuck.time)}.",
            f"Its last try ended with: {last_try.error}.",
        )


def _finding(event: Event, *sentences: str) -> CheckFinding:
    return CheckFinding(
        anomaly=event.f, sentences=list(sentences), operations=[], culprit=event.index
    )
