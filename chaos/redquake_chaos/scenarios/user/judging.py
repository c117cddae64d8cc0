"""The claim of a general scenario."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from redquake_chaos.recording import is_record
from redquake_chaos.scenarios.claims import all_of
from redquake_chaos.scenarios.scenario import Claim
from redquake_chaos.scenarios.user.defining import name_of_function
from redquake_chaos.scenarios.user.functions import Function, takes
from redquake_checkers.checking import check
from redquake_checkers.judgement import Judgement
from redquake_checkers.linearizability.custom import Model
from redquake_core.check import CheckFinding, WitnessOperation
from redquake_core.errors import UsageError
from redquake_core.history import NEMESIS, Event

SETUP = "setup"
CHECK = "invariant"  # its value is why the invariant is broken, or null
NO_INPUT = "?"


def claim_for(
    invariant: Function | None, model: str | Model | None, model_options: Mapping[str, Any]
) -> Claim:
    claims = []
    if invariant is not None:
        name = name_of_function(invariant)
        judge = partial(_check_invariant, name, takes(invariant, "records"))
        claims.append(Claim(f"{name} holds once all has healed", judge))
    if model is not None:
        options = {"independent": False, **model_options}
        check([], model, **options)  # bad options are refused now, and not in a search
        name = model if isinstance(model, str) else "your own"
        claims.append(Claim(f"the history fits the model {name}", partial(_fits, model, options)))
    if not claims:
        raise UsageError("a scenario needs a claim: give invariant= or model=")
    claim = all_of(claims)
    return Claim(claim.text, partial(_once_set_up, claim))


def _once_set_up(claim: Claim, history: Sequence[Event]) -> Judgement:
    for event in history:
        if event.f == SETUP and event.error is not None:
            return Judgement.unknown(f"setup ended with {event.error}")
    return claim.check(history)


def _fits(model: str | Model, options: Mapping[str, Any], history: Sequence[Event]) -> Judgement:
    events = [
        replace(event, value=None) if event.type != "ok" and event.value == NO_INPUT else event
        for event in history
        if event.process != NEMESIS and event.f not in (SETUP, CHECK)
    ]
    judgement = check(events, model, **options)
    if judgement.verdict == "valid" and judgement.reason:
        return Judgement.unknown(f"the history fits, {judgement.reason}")
    return judgement


def _check_invariant(name: str, reads_records: bool, history: Sequence[Event]) -> Judgement:
    succeeded = [event for event in history if event.type == "ok" and event.f != SETUP]
    if not succeeded or succeeded[-1].f != CHECK:
        return Judgement.unknown("the invariant was never checked")
    checked = succeeded[-1]
    if checked.value is not None:
        return Judgement.of([_broken(name, checked, history)])
    if len(succeeded) == 1:
        return Judgement.unknown("no operation succeeded")
    if reads_records and not any(map(is_record, history)):
        return Judgement.unknown("the invariant reads records, but env.record was never called")
    return Judgement.of([])


def _broken(name: str, checked: Event, history: Sequence[Event]) -> CheckFinding:
    sentence = f"Once all had healed, {name} did not hold: {checked.value}"
    return finding_at(invocation_of(checked, history), checked, "invariant", sentence)


def invocation_of(completion: Event, history: Sequence[Event]) -> Event:
    earlier = reversed(history[: completion.index])
    return next(event for event in earlier if event.process == completion.process)


def finding_at(invoke: Event, completion: Event, anomaly: str, *sentences: str) -> CheckFinding:
    """One whose proof is a single operation that was answered."""
    witness = WitnessOperation(
        index=invoke.index,
        completion_index=completion.index,
        process=completion.process,
        type="ok" if completion.type == "ok" else "fail",
        f=completion.f,
        value=completion.value,
    )
    return CheckFinding(
        anomaly=anomaly, sentences=list(sentences), operations=[witness], culprit=invoke.index
    )
