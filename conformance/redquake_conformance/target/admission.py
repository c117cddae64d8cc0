"""Whether a step of a saved story can go to a target, and if not, why."""

from redquake_conformance.story.slot_steps import AtomicMove, slot_step
from redquake_conformance.story.steps import REPLICA, Step, name_of
from redquake_conformance.target.safety import refusal
from redquake_conformance.target.target import Target
from redquake_core.errors import UsageError
from redquake_reference.wire.inline import join_words


def refused(number: int, step: Step, reason: str) -> UsageError:
    return UsageError(f"step {number}, {join_words(step.command)[:60]}, {reason}")


def check_allowed(number: int, step: Step, target: Target) -> None:
    reason = refusal(step.command, target)
    if reason is None and (why := target.left_out.get(name_of(step.command))):
        reason = f"is left out, as {why}"
    if reason is None and not target.is_in_profile(name_of(step.command)):
        reason = f"is not a command of {target.profile.release.series}"
    move = slot_step(step.command)
    if (needed := 1 + max(step.node or 0, move.peer if move else 0)) > len(target.primaries):
        reason = f"needs a cluster of {needed} primaries"
    elif isinstance(move, AtomicMove) and target.cluster and target.cluster.dialect != move.dialect:
        reason = reason or f"needs a cluster that has {move.dialect.name}"
    if step.client == REPLICA and target.replica is None:
        reason = "goes to a replica, so it is only for --bundled"
    if reason is not None:
        raise refused(number, step, reason)
