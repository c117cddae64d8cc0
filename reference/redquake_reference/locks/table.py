"""The rules of locks, queues and sessions, as a state machine that reads no clock.

A lock that comes free is kept for the first in its queue, whose node then claims it. So a lease
starts with an entry that was made after the wait, and the client can be told how long that was.

A waiter whose turn has come, and who is gone, holds up the queue until its wait or its session
ends.
"""

from msgspec import msgpack

from redquake_reference.locks.countdowns import Countdowns
from redquake_reference.locks.operations import (
    Acquire,
    Cancel,
    Claim,
    Close,
    Expire,
    Expires,
    Extend,
    Granted,
    Keep,
    Open,
    Operation,
    Outcome,
    Queued,
    Refusal,
    Release,
    Request,
    Timer,
)
from redquake_reference.locks.state import (
    MAX_LOCKS_AND_WAITS,
    MAX_SESSIONS,
    Answer,
    Lock,
    Session,
    Span,
    State,
)

_STATE = msgpack.Decoder(State)


class LockTable:
    def __init__(self, countdowns: Countdowns) -> None:
        self.state = State()
        # Waits that have ended, or got their turn. The caller clears it.
        self.woken: dict[Timer, Outcome] = {}
        self._countdowns = countdowns

    def snapshot(self) -> bytes:
        return msgpack.encode(self.state)

    def restore(self, snapshot: bytes) -> None:
        self.state = _STATE.decode(snapshot)
        self._countdowns.clear()
        for timer, span in self.state.spans.items():
            self._countdowns.start(timer, span.longest_ms)

    def apply(self, index: int, operation: Operation) -> Outcome:
        self.state.index = index
        if isinstance(operation, Expire):
            return self._expire(operation)
        if isinstance(operation, Open):
            return self._open(operation)
        session = self.state.sessions.get(operation.session)
        if session is None:
            return Refusal.NOSESSION
        self._start(Timer(Expires.SESSION, operation.session), session.ttl_ms)
        match operation:
            case Keep():
                return session.ttl_ms
            case Close():
                return self._end_session(operation.session)
            case Claim():
                return self._claim(session, operation)
            case Cancel():
                return self._cancel(session, operation)
            case _:
                return self._once(session, operation)

    def outcome_of(self, wait: Timer) -> Outcome:
        """How a request that was queued stands now."""
        session = self.state.sessions.get(wait.subject)
        if session is None:
            return Refusal.NOSESSION
        if request := session.waits.get(wait.request_id):
            return Queued(wait.request_id, has_turn=self._next_in_line(request.name) == wait)
        answer = session.answers.get(wait.request_id)
        return Refusal.FORGOTTEN if answer is None else answer.outcome

    # A repeated request takes effect once.

    def _once(self, session: Session, request: Request) -> Outcome:
        request_id = request.request_id or -self.state.index
        if answer := session.answers.get(request_id):
            return answer.outcome if answer.fits(request) else Refusal.REUSED
        if waiting := session.waits.get(request_id):
            wait = Timer(Expires.WAIT, request.session, request_id)
            return self.outcome_of(wait) if waiting == request else Refusal.REUSED
        if 0 < request_id <= session.forgotten_id:
            return Refusal.FORGOTTEN
        if isinstance(request, Acquire):
            outcome = self._acquire(session, request, request_id)
        else:
            outcome = self._use_token(session, request)
        if request.request_id and not isinstance(outcome, Queued):
            session.remember(request_id, Answer.to(request, outcome))
        return outcome

    # Locks.

    def _acquire(self, session: Session, request: Acquire, request_id: int) -> Outcome:
        state = self.state
        lock = state.locks.get(request.name)
        if lock is not None and (lock.session, lock.owner) == (request.session, request.owner):
            lock.depth += 1
            return self._lease(session, request, lock)
        is_taken = lock is not None or request.name in state.queues
        if is_taken and not request.wait_ms:
            return Refusal.HELD
        if len(state.spans) - len(state.sessions) >= MAX_LOCKS_AND_WAITS:
            return Refusal.FULL
        if not is_taken:
            return self._grant(session, request)
        wait = Timer(Expires.WAIT, request.session, request_id)
        session.waits[request_id] = request
        state.queues.setdefault(request.name, {})[wait] = None
        self._start(wait, request.wait_ms)
        return Queued(request_id, has_turn=False)

    def _grant(self, session: Session, request: Acquire, waited_ms: int = 0) -> Granted:
        self.state.last_token += 1
        lock = Lock(request.session, request.owner, self.state.last_token, depth=1)
        self.state.locks[request.name] = lock
        session.held[lock.token] = request.name
        return self._lease(session, request, lock, waited_ms)

    def _lease(
        self, session: Session, request: Acquire | Extend, lock: Lock, waited_ms: int = 0
    ) -> Granted:
        self._start(Timer(Expires.LEASE, request.name), request.lease_ms)
        safe_ms = waited_ms + min(request.lease_ms, session.ttl_ms)
        return Granted(lock.token, lock.depth, waited_ms, safe_ms)

    def _use_token(self, session: Session, request: Extend | Release) -> Outcome:
        if session.held.get(request.token) != request.name:
            return Refusal.NOTHELD
        if isinstance(request, Extend):
            return self._lease(session, request, self.state.locks[request.name])
        return self._unwind(request.name)

    def _unwind(self, name: bytes) -> int:
        lock = self.state.locks[name]
        lock.depth -= 1
        if not lock.depth:
            self._free(name)
        return lock.depth

    def _free(self, name: bytes) -> None:
        lock = self.state.locks.pop(name)
        del self.state.sessions[lock.session].held[lock.token]
        self._stop(Timer(Expires.LEASE, name))
        self._wake_next(name)

    # Queues.

    def _next_in_line(self, name: bytes) -> Timer | None:
        """The wait whose turn it is."""
        return (
            None if name in self.state.locks else next(iter(self.state.queues.get(name, ())), None)
        )

    def _wake_next(self, name: bytes) -> None:
        if wait := self._next_in_line(name):
            self.woken[wait] = Queued(wait.request_id, has_turn=True)

    def _claim(self, session: Session, claim: Claim) -> Outcome:
        wait = Timer(Expires.WAIT, claim.session, claim.request_id)
        outcome = self.outcome_of(wait)
        if isinstance(outcome, Queued) and outcome.has_turn:
            outcome = self._grant(session, session.waits[claim.request_id], claim.waited_ms)
            self._end_wait(wait, outcome)
        return outcome

    def _end_wait(self, wait: Timer, outcome: Outcome) -> None:
        session = self.state.sessions[wait.subject]
        request = session.waits.pop(wait.request_id)
        session.remember(wait.request_id, Answer.to(request, outcome))
        queue = self.state.queues[request.name]
        del queue[wait]
        if not queue:
            del self.state.queues[request.name]
        self._stop(wait)
        self.woken[wait] = outcome
        self._wake_next(request.name)

    def _cancel(self, session: Session, cancel: Cancel) -> Outcome:
        """Undo an acquire, whether it is still to arrive, is waiting, or has been granted."""
        request_id = cancel.request_id
        if request_id in session.waits:
            self._end_wait(Timer(Expires.WAIT, cancel.session, request_id), Refusal.CANCELLED)
            return 1
        answer = session.answers.get(request_id)
        if answer is None and request_id <= session.forgotten_id:
            return Refusal.FORGOTTEN
        if answer is not None and not isinstance(answer.outcome, Refusal):
            if not (answer.is_acquire and isinstance(answer.outcome, Granted)):
                return 0
            if name := session.held.get(answer.outcome.token):
                self._unwind(name)
        session.remember(request_id, Answer(Refusal.CANCELLED))
        return 1

    # Sessions and timers.

    def _open(self, request: Open) -> Outcome:
        if len(self.state.sessions) >= MAX_SESSIONS:
            return Refusal.FULL
        self.state.sessions.setdefault(request.session, Session(request.ttl_ms))
        self._start(Timer(Expires.SESSION, request.session), request.ttl_ms)
        return request.ttl_ms

    def _end_session(self, session_id: bytes) -> int:
        """Gives the number of locks that end with it."""
        session = self.state.sessions[session_id]
        for request_id in list(session.waits):
            self._end_wait(Timer(Expires.WAIT, session_id, request_id), Refusal.NOSESSION)
        names = list(session.held.values())
        for name in names:
            self._free(name)
        del self.state.sessions[session_id]
        self._stop(Timer(Expires.SESSION, session_id))
        return len(names)

    def _expire(self, expire: Expire) -> int:
        timer = expire.timer
        span = self.state.spans.get(timer)
        if span is None or span.started_index != expire.started_index:
            return 0
        match timer.kind:
            case Expires.SESSION:
                self._end_session(timer.subject)
            case Expires.LEASE:
                self._free(timer.subject)
            case Expires.WAIT:
                self._end_wait(timer, Refusal.HELD)
        return 1

    def _start(self, timer: Timer, duration_ms: int) -> None:
        running = self.state.spans.get(timer)
        longest_ms = max(duration_ms, running.longest_ms) if running else duration_ms
        self.state.spans[timer] = Span(self.state.index, longest_ms)
        self._countdowns.start(timer, duration_ms)

    def _stop(self, timer: Timer) -> None:
        del self.state.spans[timer]
        self._countdowns.stop(timer)
