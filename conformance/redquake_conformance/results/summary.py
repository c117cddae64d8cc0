"""What a search covered, what it left out, and whether it tested enough for a pass to mean much."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from redquake_conformance.generate.syntax import GROUP_OF
from redquake_conformance.setup.probing import INLINE
from redquake_conformance.story.steps import RECOVERIES, name_of
from redquake_conformance.tally import Tally
from redquake_conformance.target.target import Target
from redquake_conformance.triage.causes import Case
from redquake_conformance.triage.triage import Triage
from redquake_core.budget import Budget
from redquake_core.conformance import CommandStatus, CommandTally

_TOO_MANY_UNCONFIRMED = 3


def commands_of(
    target: Target, tally: Tally, groups: Sequence[str], cases: list[Case], new: list[Case]
) -> list[CommandTally]:
    differing = {name for case in new for name in case.commands}
    known = {name for case in cases for name in case.commands}

    def status(name: str) -> CommandStatus:
        if name in known:
            return "differs" if name in differing else "known"
        if name in target.unsupported:
            return "denied" if name in target.denied else "unsupported"
        if not tally.sent[name]:
            return "not sent"
        return "passed" if tally.succeeded[name] else "never succeeded"

    return [
        CommandTally(
            name=name,
            group=group,
            status=status(name),
            sent=tally.sent[name],
            succeeded=tally.succeeded[name],
            unsupported_options=sorted(target.unsupported_options.get(name, ())),
        )
        for name, group in (tally.documented | GROUP_OF).items()
        if (group in groups or name in tally.documented) and target.is_in_profile(name)
    ]


def unsupported_by(target: Target, groups: Sequence[str]) -> list[str]:
    names = [name for name, group in GROUP_OF.items() if group in groups]
    return [
        *(name for name in (*names, INLINE) if name in target.unsupported),
        *(
            f"{name} {option}"
            for name in names
            for option in sorted(target.unsupported_options.get(name, ()))
        ),
    ]


def notes_on(target: Target, tally: Tally, triage: Triage, groups: Sequence[str]) -> list[str]:
    notes = []
    if target.oracle is not None:
        notes.append(f"The oracle was {target.oracle.name}.")
    if target.shares_data_with_oracle:
        notes.append("Target and oracle lead to the same server, so its own bugs could not show.")
    if target.identity.is_lenient:
        what = target.identity.server
        if target.identity.hides_its_server:
            what = "a server that does not tell its version"
        notes.append(
            f"There is no profile for {what}. It was sent the commands of "
            f"{target.profile.release.series}, and the answer of any profile passes."
        )
    if target.replica is not None:
        reloads, restarts = (tally.succeeded[name_of(command)] for command in RECOVERIES)
        notes.append(
            f"Loads from its log: {reloads:,}. Restarts after a kill: {restarts:,}. "
            f"Reads compared on its replica: {tally.replica_reads:,}."
        )
    notes += _notes_on_notices(target, tally, groups)
    notes += _notes_on_shards(target, tally)
    by_reason = defaultdict(list)
    for name, reason in target.left_out.items():
        if GROUP_OF.get(name) in groups:
            by_reason[reason].append(name)
    for request in sorted(target.avoided_requests):
        if GROUP_OF.get(request, GROUP_OF.get(request.split()[0])) in groups:
            by_reason["they meet known bugs of this server"].append(request)
    notes += [f"Left out, as {reason}: {', '.join(names)}." for reason, names in by_reason.items()]
    notes += [
        f"No longer read back, as a finding kept recurring there: the {aspect}."
        for aspect in sorted(target.unreadable_aspects)
    ]
    notes += [
        f"Runs given up because the server answered {code}: {count:,}."
        for code, count in tally.set_aside.items()
    ]
    if tally.outgrown_runs:
        notes.append(f"Runs cut short to stay under maxmemory: {tally.outgrown_runs:,}.")
    if target.memory.is_unknown and not target.disposable:
        notes.append("The target does not report its memory, so we could not detect eviction.")
    if unconfirmed := _unconfirmed(triage):
        notes.append(f"Seen, but not again on fresh keys: {'; '.join(dict.fromkeys(unconfirmed))}.")
    return notes


def _notes_on_notices(target: Target, tally: Tally, groups: Sequence[str]) -> Iterator[str]:
    if "pubsub" in groups and target.notifications.are_audible:
        yield f"Keyspace events compared: {tally.events:,}."
    elif "pubsub" in groups and target.can_send("PSUBSCRIBE"):
        reason = "the target does not let us turn them on"
        if not target.disposable:
            reason = "they need --disposable, or K in the target's notify-keyspace-events"
        yield f"Keyspace events were not compared, as {reason}."
    if "connection" in groups and target.can_send("CLIENT TRACKING"):
        yield f"Invalidations of CLIENT TRACKING compared: {tally.invalidations:,}."


def _notes_on_shards(target: Target, tally: Tally) -> Iterator[str]:
    if tally.refused_across_shards:
        yield f"Commands across shards that were refused: {tally.refused_across_shards:,}."
    if target.cluster is None:
        return
    size = f"A cluster of {len(target.primaries)} " + (
        "primaries" if len(target.primaries) > 1 else "primary"
    )
    yield f"{size}. Redirects and refusals compared: {_listed(tally.redirects)}."
    if not target.moves_slots:
        yield f"No slot was moved, as {target.left_out['CLUSTER']}."
    else:
        done = (
            f"Slot moves: {tally.slot_moves:,}"
            if tally.slot_moves
            else "No slot move was met whole"
        )
        yield f"{done}. Their steps: {_listed(tally.slot_move_steps)}."
    if tally.disturbed_runs:
        yield f"Runs given up because somebody else moved slots: {tally.disturbed_runs:,}."


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in sorted(counts.items())) or "none"


def _unconfirmed(triage: Triage) -> list[str]:
    return [f"{candidate.command} {candidate.mismatch.detail}" for candidate in triage.unconfirmed]


def why_nothing_to_test(target: Target, groups: Sequence[str]) -> str | None:
    names = [name for name, group in GROUP_OF.items() if group in groups and name != "PING"]
    if any(map(target.can_send, names)):
        return None
    reasons = (target.left_out.get(name, "the target lacks them") for name in names)
    return f"no command can be sent, as {' or '.join(dict.fromkeys(reasons))}"


def doubt_about(
    tally: Tally, triage: Triage, commands: list[CommandTally], budget: Budget
) -> str | None:
    """Why a search that found nothing is not a pass."""
    if not any(command.succeeded for command in commands if command.name != "PING"):
        return "no command was compared and succeeded"
    if 2 * tally.set_aside.total() > budget.runs_done:
        return f"most runs were given up, on {', '.join(tally.set_aside)}"
    if 2 * tally.disturbed_runs > budget.runs_done:
        return "most runs were given up, as somebody else was moving slots"
    if triage.unshrunk:
        names = ", ".join(sorted({found.command for found in triage.unshrunk}))
        return f"a difference in {names} could not be shrunk, and so told apart from known ones"
    # A stalled machine can explain a silence, or the order in which waiting clients were served.
    if (
        sum(not candidate.may_be_a_race for candidate in triage.unconfirmed)
        >= _TOO_MANY_UNCONFIRMED
    ):
        return "several differences were seen that did not show again"
    return None
