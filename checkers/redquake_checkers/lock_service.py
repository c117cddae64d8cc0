"""Checks that a history of one lock of the lock service is linearizable.

Values are mappings, as `locks` reads them, with these fields besides:

    acquire  succeeds with `token`, `depth` and `deadline_ns`
    release  names its `token`; succeeds with the `depth` that is left, or fails with `LOST`
    read     succeeds with `token` (None if the lock is free), `depth` and `last_token`

Each new grant's token is one more than the last. A lock may come free by itself, but only after its
deadline. An acquire whose outcome is unknown may take effect, and may later be withdrawn.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from redquake_checkers.entry import Entry
from redquake_checkers.judgement import Judgement
from redquake_checkers.limits import LimitReached, Limits
from redquake_checkers.linearizability.decide import decide
from redquake_checkers.linearizability.machine import Effect, Machine, Step
from redquake_checkers.operations import NEVER, Operation, pair_up
from redquake_core.history import Event, spoken_time

LOST = "lost"


class _Lock(NamedTuple):
    last_token: int = 0  # the holder's, if there is one
    owner: int | None = None
    depth: int = 0
    deadline_ns: int = 0
    in_doubt: int = 0  # how much of the depth may yet be withdrawn

    def unwound(self, levels: int) -> "_Lock":
        if levels == self.depth:
            return _Lock(self.last_token)
        return self._replace(depth=self.depth - levels)


class _Action(NamedTuple):
    verb: str
    owner: int | None = None
    token: int | None = None
    depth: int | None = None  # afterwards; None if that is unknown
    deadline_ns: int = 0
    ended_ns: int = NEVER


class _LockService(Machine):
    initial = _Lock()

    def step(self, state: _Lock, action: _Action) -> Sequence[_Lock]:
        met = _meanwhile(state, action.ended_ns)
        following = [after for lock in met if (after := _after(lock, action)) is not None]
        if action.verb == "read" and action.depth:
            return [state] if following else []
        return list(dict.fromkeys(following))

    def sure_outcome(self, action: _Action) -> Sequence[_Lock]:
        is_free = action.depth == 0 and action.token is not None
        return [_Lock(action.token or 0)] if is_free else []

    def describe(self, state: _Lock) -> str:
        if not state.depth:
            return f"free after token {state.last_token}" if state.last_token else "free"
        nested = f" at depth {state.depth}" if state.depth > 1 else ""
        until = f" until {spoken_time(state.deadline_ns)}" if state.deadline_ns else ""
        return f"held by client {state.owner} with token {state.last_token}{nested}{until}"


def _meanwhile(lock: _Lock, by_ns: int) -> Iterator[_Lock]:
    """What may have become of it with no operation to show for that."""
    yield lock
    for levels in range(1, min(lock.in_doubt, lock.depth) + 1):
        yield lock._replace(in_doubt=lock.in_doubt - levels).unwound(levels)
    if lock.depth and lock.deadline_ns <= by_ns:
        yield _Lock(lock.last_token)


def _after(lock: _Lock, action: _Action) -> _Lock | None:
    is_its_token = bool(lock.depth) and lock.last_token == action.token
    if action.verb == LOST:
        return None if is_its_token else lock
    if action.verb == "release":
        if not is_its_token:
            return None
        lock = lock.unwound(1)
    elif action.verb == "acquire":
        if lock.depth and lock.owner != action.owner:
            return None
        lock = _Lock(
            lock.last_token + (not lock.depth),
            action.owner,
            lock.depth + 1,
            max(lock.deadline_ns, action.deadline_ns),
            lock.in_doubt + (action.depth is None),
        )
    fits = action.depth is None or (lock.last_token, lock.depth) == (action.token, action.depth)
    return lock if fits else None


def check_lock_service(history: Sequence[Event]) -> Judgement:
    entries = ((each.index, Entry(each.type, each.process, each.f, each.value)) for each in history)
    operations = pair_up(entries, queries={"acquire", "release", "read"})
    steps = [step for operation in operations if (step := _step(operation, history))]
    try:
        judgement = decide(_LockService(), steps, Limits())
    except LimitReached as limit:
        judgement = Judgement.unknown(str(limit))
    judgement.operations = len(operations)
    return judgement


def _step(operation: Operation, history: Sequence[Event]) -> Step | None:
    verb, asked, got = str(operation.f), operation.input, operation.output
    operation.value = None  # what a proof shows of it
    if operation.completion is None or operation.type == "info":
        unknown = _Action(verb, asked.get("owner"), asked.get("token"))
        return None if verb == "read" else Step.of(operation, unknown, Effect.CHANGE)
    ended = history[operation.completion]
    if operation.type == "fail":
        lost = _Action(LOST, token=asked.get("token"), ended_ns=ended.time)
        step = Step(lost, Effect.CHANGE, operation.call, ended.index, operation)
        return step if ended.error == LOST else None
    token = got["last_token"] if verb == "read" else got["token"]
    if verb == "read" and got["token"] != (token if got["depth"] else None):
        token = -1  # a reply at odds with itself fits no state
    operation.value = {key: got[key] for key in ("token", "depth", "last_token") if key in got}
    action = _Action(
        verb, got.get("owner"), token, got["depth"], got.get("deadline_ns", 0), ended.time
    )
    sees_it_held = verb == "read" and got["depth"]  # seeing it free settles that it has run out
    return Step.of(operation, action, Effect.READ if sees_it_held else Effect.CHANGE)
