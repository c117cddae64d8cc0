"""Differences that are not the fault of the command that shows them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from redquake_conformance.oracle.compare import UNEXPECTED_ERROR, Mismatch
from redquake_conformance.oracle.difference import CRASH, Difference
from redquake_conformance.story.slot_steps import slot_step
from redquake_conformance.story.steps import PING, RECOVERIES, Step, Words, keys_of
from redquake_reference.wire import Error
from redquake_worlds.external.connection import Breakage

RunSteps = Callable[[Sequence[Step]], list[Difference]]

WRONG_INLINE = Mismatch("error", "goes wrong when it is sent as an inline command")
WRONG_SPLIT = Mismatch("error", "goes wrong when it is split across two writes")
IN_SENDING = (WRONG_INLINE, WRONG_SPLIT)
BREAKS_THE_NEXT = Mismatch("hang", "breaks the connection for the next command")

# They depend on no data. A proxy answers PING itself, and GET needs its backend.
BYSTANDERS: tuple[Words, ...] = (PING, (b"GET", b"k9"))

_HANGS_UP = Mismatch("hang", Breakage.CLOSED.value)


def without_echoes(differences: list[Difference]) -> list[Difference]:
    """A proxy that loses its backend gives one error to the next command, or a whole pipeline."""
    kept: list[Difference] = []
    for found in differences:
        if kept and _is_echo(kept[-1], found):
            kept[-1].ends_run |= found.ends_run
        else:
            kept.append(found)
    return kept


def _is_echo(first: Difference, later: Difference) -> bool:
    if first.mismatch != UNEXPECTED_ERROR or first.read or later.read:
        return False
    between = later.steps[len(first.steps) - 1 : -1]
    is_same = isinstance(later.actual, Error) and later.actual == first.actual
    return is_same and bool(between) and all(step.pipelined for step in between[1:])


def attributed(
    differences: list[Difference], steps: Sequence[Step], run: RunSteps
) -> list[Difference]:
    """`run` gives the differences of other steps on the same keys."""
    if not differences or differences[-1].mismatch == CRASH:
        return differences
    if any(step.inline for step in steps):
        plainly = run([step._replace(inline=False) for step in steps])
        differences = _put_down_to(WRONG_INLINE, differences, plainly, lambda step: step.inline)
    if any(step.split_at for step in steps):
        plainly = run([step._replace(split_at=0) for step in steps])
        differences = _put_down_to(WRONG_SPLIT, differences, plainly, lambda step: step.split_at)
    return [_past_a_bystander(found, run) for found in differences]


def _put_down_to(
    mismatch: Mismatch,
    differences: list[Difference],
    plainly: list[Difference],
    is_sent_so: Callable[[Step], int],
) -> list[Difference]:
    """Those that do not show when the steps are sent in the usual way."""

    def blamed(found: Difference) -> Difference:
        suspects = [step.command for step in found.steps if is_sent_so(step)]
        shows_anyway = any(
            (each.culprit, each.mismatch) == (found.culprit, found.mismatch)
            or (each.ends_run and len(each.steps) < len(found.steps))
            for each in plainly
        )
        if shows_anyway or not suspects or found.mismatch in IN_SENDING:
            return found
        return replace(found, mismatch=mismatch, culprit=suspects[-1], guessed=True)

    return list(map(blamed, differences))


def may_be_a_victim(found: Difference) -> bool:
    return found.mismatch in (_HANGS_UP, UNEXPECTED_ERROR)


def _past_a_bystander(found: Difference, run: RunSteps) -> Difference:
    if not may_be_a_victim(found) or found.read or not found.steps:
        return found
    *before, victim = found.steps
    earlier = [step.command for step in before if step.command != PING]
    if not earlier or victim.command != found.culprit or victim.gap_ms:
        return found
    suspect = earlier[-1]
    is_plain_get = victim.command[0] == b"GET" and len(victim.command) == 2
    is_apart = is_plain_get and not any(victim.command[1] in command for command in earlier)
    # An error after such as AUTH or SUBSCRIBE is about what the connection may do.
    could_break = bool(keys_of(suspect)) or found.is_hang_up
    if not (could_break and (victim.command == PING or is_apart)):
        return found
    if slot_step(suspect) or suspect in RECOVERIES or any(map(may_be_a_victim, run([victim]))):
        return found
    return replace(found, mismatch=BREAKS_THE_NEXT, culprit=suspect, guessed=True)
