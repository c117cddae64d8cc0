"""Names and tells a race. Its cause follows from its story alone."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from redquake_conformance.execute.bursts import Call, History
from redquake_conformance.oracle.compare import Mismatch
from redquake_conformance.oracle.difference import CRASH, Difference
from redquake_conformance.replies import as_sent, describe
from redquake_conformance.story.rounds import READS_OF_TYPE, Operation, Round
from redquake_conformance.story.steps import Step, Words, keys_of, may_write, name_of
from redquake_core.conformance import Race, RaceCall
from redquake_reference.engine import Wait
from redquake_reference.wire import Reply
from redquake_reference.wire.inline import join_words

NOT_ATOMIC = Mismatch("state", "is not atomic")
NOT_WOKEN = Mismatch("hang", "stays blocked when its data comes at the same moment")
_WATCH_NOT_ATOMIC = Mismatch("state", "is not atomic with its EXEC")
RACES_WITH = "races with "

_PLAIN_READS = {"TYPE", "PTTL", *(r.split()[0] for reads in READS_OF_TYPE.values() for r in reads)}
_WHOLE_READS = {reads[0].split()[0] for reads in READS_OF_TYPE.values()}


class Failure(NamedTuple):
    """A run of a round that no order explains."""

    mismatch: Mismatch
    history: History
    call: Call
    expected: Reply | Wait = None
    crash: Difference | None = None


def is_plain_read(operation: Operation) -> bool:
    return name_of(operation[0].command) in _PLAIN_READS


def is_compound_read(operation: Operation) -> bool:
    return not is_plain_read(operation) and not any(may_write(each.command) for each in operation)


def suspicion(operation: Operation) -> tuple[bool, bool, bool, int]:
    """Of one in a shrunk round. A transaction, a script or a compound read stays only if needed."""
    last = operation[-1].command
    is_wrapper = name_of(last).startswith(("EXEC", "EVAL"))
    is_read = is_compound_read(operation) and name_of(last) != "WATCH"
    return is_read, is_wrapper, not is_plain_read(operation), len(keys_of(last))


def difference_of(round_: Round, failure: Failure, shown: int, tries: int) -> Difference:
    culprit, mismatch = _blame(round_, failure)
    call, history = failure.call, failure.history
    race = Race(shown=shown, tries=tries, calls=list(_calls(failure)))
    asked = f"{join_words(call.steps[-1].command)[:60]} on connection {call.client}"
    if failure.crash:
        expected, race.outcome = "a reply", str(failure.crash.actual)
    elif history.broken:
        expected, race.outcome = f"a reply to {asked}", str(history.broken[1])
    else:
        wanted = failure.expected
        text = (
            "a wait" if isinstance(wanted, Wait) else describe(as_sent(wanted, 2), history.prefix)
        )
        expected = f"{text} for {asked}, in the order that fits best"
        race.outcome = _reply_of(call, history)
        if call.is_answered:
            race.outcome += "; no order of the commands gives all the replies"
    return Difference(
        mismatch,
        culprit,
        expected,
        None,
        round_.steps[-1].client,
        output=failure.crash.output if failure.crash else (),
        steps=round_.steps,
        prefix=history.prefix,
        race=race,
    )


def _blame(round_: Round, failure: Failure) -> tuple[Words, Mismatch]:
    first = max(round_.burst, key=suspicion)
    culprit = first[-1].command
    if failure.mismatch != NOT_ATOMIC:
        is_own = failure.mismatch != CRASH and failure.call in failure.history.burst
        return failure.call.steps[-1].command if is_own else culprit, failure.mismatch
    if watches := [step.command for step in round_.steps if name_of(step.command) == "WATCH"]:
        return watches[0], _WATCH_NOT_ATOMIC
    others = {name_of(each[-1].command) for each in round_.burst if not is_plain_read(each)}
    others.discard(name_of(culprit))
    if any(suspicion(first)[:2]) or not others:
        return culprit, NOT_ATOMIC
    return culprit, Mismatch("state", RACES_WITH + " and ".join(sorted(others)))


def _calls(failure: Failure) -> Iterator[RaceCall]:
    """The burst, and of the reads after it those that tell something."""
    history = failure.history
    began_ns = min((call.sent_ns for call in history.burst), default=0)
    reads = [
        call
        for call in history.read_back
        if call is failure.call or name_of(call.commands[0]) in _WHOLE_READS
    ]
    for call in (*history.burst, *reads):
        yield RaceCall(
            client=call.client,
            commands=[join_words(step.command) for step in call.steps],
            reply=_reply_of(call, history),
            sent_us=(call.sent_ns - began_ns) // 1000,
            replied_us=int(call.replied_ns - began_ns) // 1000 if call.is_answered else None,
            fits=call is not failure.call,
        )


def script_of_race(steps: Sequence[Step], race: Race) -> Iterator[str]:
    place = (0, False)
    for at, step in enumerate(steps):
        if (step.client, step.pipelined) != place:
            when = "at the same moment, " if place[1] else "then " if at else ""
            yield f"# {when}on connection {step.client}"
        place = (step.client, step.pipelined)
        yield join_words(step.command)
    yield f"# it showed in {race.shown} of {race.tries} tries, and never one command at a time"


def _reply_of(call: Call, history: History) -> str:
    return describe(call.replies[-1], history.prefix) if call.is_answered else "no reply"
