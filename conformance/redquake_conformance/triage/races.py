"""Tells a race from a difference in sequence, shrinks it, and finds how often it shows."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from random import Random
from typing import NamedTuple

from redquake_conformance.execute.bursts import (
    History,
    Sender,
    Write,
    any_order,
    at_once,
    client_by_client,
    in_turn,
)
from redquake_conformance.generate.syntax import KEYWORDS
from redquake_conformance.oracle.compare import Mismatch
from redquake_conformance.oracle.difference import CRASH, Difference, NotJudged
from redquake_conformance.oracle.engine.orders import misfit_in
from redquake_conformance.setup.placement import Placement
from redquake_conformance.story.barrier import can_use_barrier
from redquake_conformance.story.rounds import Operation, Round, operation_of
from redquake_conformance.story.steps import Step, Words, keys_of, may_write, name_of
from redquake_conformance.target.safety import called_command
from redquake_conformance.triage.race_blame import (
    NOT_ATOMIC,
    NOT_WOKEN,
    Failure,
    difference_of,
    is_plain_read,
    suspicion,
)
from redquake_conformance.triage.reproducer import PATIENT, Reproducer
from redquake_core.errors import UsageError
from redquake_core.reducer import reduce
from redquake_reference.wire import Error
from redquake_worlds.external.connection import PATIENT_SECONDS, Breakage

SHRINK_SECONDS = 6.0
TIMES_SEEN = 3  # before it is reported
MOST_TRIES = 300
_TRIES_FOR_A_RATE = 20
_MOST_TRIES_IN_SHRINKING = 80
_TRIES_IN_TURN = (24, 200)  # at least, and at most
_SECONDS_FOR_TRIES = 10.0


class _Way(NamedTuple):
    at_barrier: bool
    first_leads: bool


# Attempts at a round take these in turn, the likeliest to show a race first.
_WAYS = (
    _Way(at_barrier=True, first_leads=True),
    _Way(at_barrier=False, first_leads=False),
    _Way(at_barrier=True, first_leads=False),
    _Way(at_barrier=False, first_leads=True),
)


class _BarrierFailed(NotJudged):
    """A connection broke, and the barrier is as likely a cause as the round."""


class NotARace(Exception):
    """The commands fail when they are sent one at a time, too."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class Races:
    """Close it."""

    def __init__(
        self, reproducer: Reproducer, placement: Placement, unread: Collection[str] = ()
    ) -> None:
        self._reproducer, self._target = reproducer, reproducer.target
        self._placement = placement
        self._sender = Sender(self._target, tagged=placement.tagged, unread=unread)
        self._random = Random(0)
        self.hasty_s = reproducer.hasty.reply_s

    def close(self) -> None:
        self._sender.close()

    def run(self, round_: Round, patience_s: float, attempt: int) -> History | Failure:
        """Raises NotJudged."""
        way = _WAYS[attempt % len(_WAYS)]
        order = any_order(round_, self._random, first_leads=way.first_leads)
        if way.at_barrier and self._has_barrier_for(round_):
            with suppress(_BarrierFailed):
                return self._run(round_, client_by_client(order), patience_s, at_barrier=True)
        return self._run(round_, at_once(order, self._random), patience_s)

    def _has_barrier_for(self, round_: Round) -> bool:
        return self._placement.has_barrier and can_use_barrier(round_)

    def _run(
        self, round_: Round, writes: Sequence[Write], patience_s: float, *, at_barrier: bool = False
    ) -> History | Failure:
        history = self._sender.run(round_, writes, patience_s, at_barrier=at_barrier)
        if not history.broken and history.unanswered:
            if misfit_in(history, self._target) is None:
                return history
            self._sender.await_blocked(patience_s)  # a reply may be on its way
        if history.broken:
            return self._breakage(round_, history)
        if (misfit := misfit_in(history, self._target)) is None:
            return history
        mismatch = NOT_ATOMIC if misfit.call.is_answered else NOT_WOKEN
        return Failure(mismatch, history, *misfit)

    def _breakage(self, round_: Round, history: History) -> Failure:
        assert history.broken
        call, broken = history.broken
        if self._target.is_alive(PATIENT.reply_s if self._target.process else 2 * PATIENT_SECONDS):
            own = (each for each in (*history.setup, *history.burst) if each.client == call.client)
            failed = any(isinstance(reply, Error) for each in own for reply in each.replies)
            if failed and broken.how is Breakage.CLOSED:  # some servers do so after any error
                raise NotJudged
            if not all(each.is_answered for each in history.barrier):
                raise _BarrierFailed
            return Failure(Mismatch("hang", f"{broken.how} in a race"), history, call)
        self._sender.close()
        return Failure(CRASH, history, call, crash=self._reproducer.crashed(round_.steps))

    def examine(self, round_: Round, failure: Failure) -> Difference | None:
        """None if it does not show again. Raises NotARace."""
        self._check_in_turn(round_, 4)
        kind = failure.mismatch
        shown, tries, _ = self._count(round_, kind, self.hasty_s, 2, 0)
        if not shown:
            return None
        self._check_in_turn(round_, _TRIES_IN_TURN[0])
        enough = min(_MOST_TRIES_IN_SHRINKING, 8 + 4 * tries // shown)
        return self.confirm(self._shrunk(round_, kind, enough), kind, TIMES_SEEN)

    def confirm(self, round_: Round, kind: Mismatch | None, times: int) -> Difference | None:
        """None unless it shows so many times. Raises NotARace, or NotJudged if no try was."""
        patience_s = PATIENT.reply_s / 2
        shown, tries, failure = self._count(round_, kind, patience_s, times, _TRIES_FOR_A_RATE)
        if failure is None or shown < times:
            return None
        least, most = _TRIES_IN_TURN
        self._check_in_turn(round_, min(most, least + 5 * tries // shown))
        self._target.memory.check()  # an evicted key would explain it
        return difference_of(round_, failure, shown, tries)

    def _count(
        self, round_: Round, kind: Mismatch | None, patience_s: float, times: int, least_tries: int
    ) -> tuple[int, int, Failure | None]:
        """How often it shows, in how many tries, and the last time."""
        shown, tries, last = 0, 0, None
        deadline_s = time.monotonic() + _SECONDS_FOR_TRIES
        for attempt in range(MOST_TRIES * (1 if kind else 3)):
            with suppress(NotJudged):
                outcome = self.run(round_, patience_s, attempt)
                tries += 1
                if isinstance(outcome, Failure) and kind in (None, outcome.mismatch):
                    shown, last = shown + 1, outcome
            is_costly = last is not None and last.mismatch != NOT_ATOMIC
            if shown >= times and (tries >= least_tries or is_costly):
                break
            if attempt > _TRIES_FOR_A_RATE and time.monotonic() > deadline_s:
                break
        if not tries:
            raise NotJudged
        return shown, tries, last

    def _check_in_turn(self, round_: Round, tries: int) -> None:
        """Different orders, as far as there are any, and each as often as the others.

        Half go behind the barrier, since a command may be wrong only after a wait.
        """
        drawn = (tuple(any_order(round_, self._random)) for _ in range(5 * tries))
        orders = list(dict.fromkeys(drawn))
        for at in range(tries):
            writes = in_turn(orders[at // 2 % len(orders)])
            at_barrier = at % 2 == 1 and self._has_barrier_for(round_)
            with suppress(NotJudged):
                outcome = self._run(round_, writes, PATIENT.reply_s / 2, at_barrier=at_barrier)
                if isinstance(outcome, Failure):
                    raise NotARace(outcome)

    def _shrunk(self, round_: Round, kind: Mismatch, tries: int) -> Round:
        def shows(candidate: Round | None) -> bool:
            if candidate is None or not self._placement.promises(candidate):
                return False
            with suppress(UsageError):  # the reducer proposes steps that are not safe
                # Twice, or shrinking would drift to rounds that hardly ever show it.
                return all(any(fails(candidate, at) for at in range(tries)) for _ in range(2))
            return False

        def fails(candidate: Round, attempt: int) -> bool:
            with suppress(NotJudged):
                outcome = self.run(candidate, self.hasty_s, attempt)
                return isinstance(outcome, Failure) and outcome.mismatch == kind
            return False

        def reduced(start: Round, seconds: float) -> Round:
            for client in reversed(start.clients):  # readers come last, and are often not needed
                fewer = Round.of([step for step in start.steps if step.client != client])
                start = fewer if fewer and fewer != start and shows(fewer) else start
            steps = reduce(
                start.steps, lambda each: shows(Round.of(each)), rewrites=_plainer, seconds=seconds
            )
            return Round.of(steps) or start

        def alone(start: Round) -> Round | None:
            return next(filter(shows, _alone(start, round_)), None) if kind == NOT_ATOMIC else None

        # Most races need one command only, with itself or with readers. That settles the blame.
        if single := alone(round_):
            return _renumbered(reduced(single, SHRINK_SECONDS))
        best = reduced(round_, SHRINK_SECONDS)
        if single := alone(best):
            best = reduced(single, SHRINK_SECONDS / 3)
        return _renumbered(best)


def _alone(round_: Round, unshrunk: Round) -> Iterator[Round]:
    """Each plain write against itself, and then against plain reads of its keys."""
    singles = (each[0].command for each in round_.burst if len(each) == 1)
    writes = dict.fromkeys(called_command(each) or each for each in singles if may_write(each))
    setup = tuple(step for step in round_.setup if step.client == 0)
    for write in writes:
        yield Round(setup, (operation_of(1, write), operation_of(2, write)))
    plain = {each[0].command[0]: each[0].command for each in unshrunk.burst if is_plain_read(each)}
    for write in writes:
        keys = list(dict.fromkeys(keys_of(write) or round_.keys))[:3]
        templates = [*plain.values()][:4] or [(b"TYPE", b"")]
        reads = [(name, key, *rest) for name, _, *rest in templates for key in (*keys, *keys[:1])]
        readers = (operation_of(2 + at, read) for at in (0, 1) for read in reads[:: 1 - 2 * at])
        yield Round(setup, (operation_of(1, write), *readers))


def _plainer(steps: list[Step]) -> Iterator[list[Step]]:
    """With a WATCH before the burst, or with one command made plainer wherever it stands."""
    start = next(at for at, step in enumerate(steps) if step.pipelined)
    for at, step in enumerate(steps[start:], start):
        if name_of(step.command) == "WATCH":
            early = step._replace(pipelined=False)
            yield [*steps[:start], early, *steps[start:at], *steps[at + 1 :]]
    for command in dict.fromkeys(step.command for step in steps):
        for plainer in _plainer_commands(command):
            yield [s._replace(command=plainer) if s.command == command else s for s in steps]


def _plainer_commands(command: Words) -> Iterator[Words]:
    if called := called_command(command):
        yield called
        return
    name = name_of(command)
    for at, word in enumerate(command[2:], 2):
        if word in KEYWORDS.get(name, ()):
            yield from (command[:at] + command[at + width :] for width in (1, 2))
    if name in ("RPUSH", "SADD", "PFADD") and command[3:]:
        yield from (command[:3], command[:-1])
    elif name in ("HSET", "ZADD", "MSET") and command[5:]:
        yield command[:-2]


def _renumbered(round_: Round) -> Round:
    """The client with the most suspect operation becomes 1, and the steps go client by client."""
    ranked = sorted(round_.burst, key=suspicion, reverse=True)
    clients = dict.fromkeys([0, *(each[0].client for each in ranked), *round_.clients])
    numbers = {client: number for number, client in enumerate(clients)}

    def moved(steps: Operation) -> Operation:
        return tuple(step._replace(client=numbers[step.client]) for step in steps)

    burst = sorted(map(moved, round_.burst), key=lambda each: each[0].client)
    return Round(moved(round_.setup), tuple(burst))
