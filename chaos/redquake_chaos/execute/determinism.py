"""What a search needs of a user's code: that it returns, and does the same each time."""

from itertools import zip_longest

from redquake_chaos.execute.setup import Run, Setup
from redquake_chaos.narrate.phrases import spoken_host
from redquake_chaos.recording import Recording
from redquake_core.errors import UsageError
from redquake_core.history import CLIENT_STUCK, Event, spoken_time


def check_it_returns(dry_run: Recording) -> None:
    """Or every story would be spent waiting for it."""
    for event in dry_run.history:
        if event.f == CLIENT_STUCK:
            raise UsageError(
                f"even with no fault, a call never returns: {event.error}. {dry_run.traceback}"
            )


def check_it_repeats(setup: Setup, run: Run) -> None:
    if not setup.scenario.is_users_code:
        return
    first, second = run.recording, setup.record(run.story)
    for one, other in zip_longest(first.history, second.history):
        if repr(one) != repr(other):
            raise UsageError(
                f"this code does not replay: in one story, {_told(one, first)}, but when that "
                f"was run again, {_told(other, second)}. Look for state that outlives a client "
                "(a global, a closure, a file), for a set of objects, or for a source of time or "
                "randomness in a C extension"
            )


def _told(event: Event | None, recording: Recording) -> str:
    if event is None:
        return "nothing more happened"
    who = spoken_host(recording.lanes.get(event.process, "the world"))
    detail = event.error or repr(event.value)
    return f"at {spoken_time(event.time)} {who} had {event.type} {event.f} {detail:.80}"
