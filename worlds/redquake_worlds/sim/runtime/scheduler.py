"""This process's threads take turns. When all of them wait, the turn goes back to the kernel."""

import _signal  # type: ignore[import-not-found]
import gc
import math
import sys
from _thread import allocate_lock, get_ident
from collections import deque
from collections.abc import Callable, Sequence
from os import _exit, closerange
from time import process_time, sleep
from types import FrameType
from typing import Any, NoReturn

from redquake_worlds.net.channel import Channel
from redquake_worlds.sim import syscalls
from redquake_worlds.sim.runtime.stacks import is_in_debugger, place_of

_TICK_NS = 1000  # each look at the clock takes this long, so no two agree
_TICKS_TO_SPIN = 200  # a thread that looks so often without waiting is made to wait
_SHORTEST_NAP_NS, _LONGEST_NAP_NS = 1_000_000, 50_000_000
_TURNS_A_COLLECTION = 2000
_REAL_CHILD_POLL_S = 0.001
_MAX_FD = 1 << 16
_set_real_handler = _signal.signal


def never() -> bool:
    return False


def _always() -> bool:
    return True


class Thread:
    def __init__(self, ident: int) -> None:
        self.ident = ident
        self.real_ident = get_ident()
        self.is_ready: Callable[[], object] = _always
        self.deadline_ns: int | None = None
        self.spun_ns = 0
        self.gate = allocate_lock()  # it runs when this is released
        self.gate.acquire()


class Scheduler:
    _channel: Channel

    def __init__(self) -> None:
        self.has_started = False  # it has not in the template, which only imports
        self.pid = syscalls.FIRST_PID
        self.hostname = "client"
        self.now_ns = 0
        self.epoch_ns = 1_700_000_000 * 10**9
        self.main = self.current = Thread(1 << 40)
        self.waiting: deque[Thread] = deque()
        self.library_imports = 0  # under way; they leave no trace, as a template may have done them
        self.real_children: set[int] = set()  # see `processes`
        self.on_turn: list[Callable[[syscalls.Turn], None]] = []
        self.on_idle: Callable[[], None] = lambda: None
        self.writer: Callable[[], str] = str  # see `syscalls.Sent`
        self.alarm_ns: int | None = None
        self.on_alarm: Callable[[], None] = lambda: None
        self.interrupts: deque[Callable[[], None]] = deque()  # for the main thread to run
        self._notices: list[object] = []
        self._is_switching = False
        self._has_run = True
        self._ticks = self._turns = self._early_turns = 0

    def start(self, channel: Channel, start: syscalls.Start) -> None:
        self.hostname, self.now_ns, self.epoch_ns = start.hostname, start.now_ns, start.epoch_ns
        self.has_started = True
        self._become(channel, start.pid)
        _set_real_handler(_signal.SIGURG, self._say_where)

    def start_child(self, channel: Channel, pid: int, real_pid: int) -> None:
        """Just after a fork. It runs no further until it is given a turn."""
        self._channel.close()
        self._become(channel, pid)
        channel.send(syscalls.Forked(real_pid))
        self._begin_turn(self._receive())

    @property
    def channel_fd(self) -> int:
        return self._channel.fileno() if self.has_started else -1

    def tick(self) -> int:
        """The time, for code that may be polling. A loop that only polls must let time pass."""
        if self.has_started and not self.library_imports and not self._is_switching:
            self.now_ns += _TICK_NS
            self._ticks += 1
            if self._ticks > _TICKS_TO_SPIN and self.current.real_ident == get_ident():
                self._nap()
        return self.now_ns

    def deadline(self, timeout_s: float | None) -> int | None:
        if timeout_s is None or timeout_s == math.inf:
            return None
        return self.now_ns + math.ceil(timeout_s * 1e9)

    def wait(self, is_ready: Callable[[], object], deadline_ns: int | None = None) -> bool:
        """Say whether it is ready. Any thread may ask `is_ready`, which must change nothing."""
        thread = self.current
        while True:
            if self.interrupts:
                self.run_interrupts()
            if is_ready():
                return True
            if deadline_ns is not None and self.now_ns >= deadline_ns:
                self.tick()
                return bool(is_ready())
            if thread.real_ident != get_ident():
                self.refuse("waited in a thread that native code had started")
            if self._is_switching:
                self.refuse("waited in a finalizer, while no thread was running")
            thread.is_ready, thread.deadline_ns, thread.spun_ns = is_ready, deadline_ns, 0
            self.waiting.append(thread)
            if self.switch() is not thread:
                thread.gate.acquire()
            thread.is_ready = _always  # or this would keep a socket open
            if self._turns > _TURNS_A_COLLECTION:
                self._turns = 0
                gc.collect()

    def run_interrupts(self) -> None:
        while self.interrupts and self.current is self.main and not self._is_switching:
            self.interrupts.popleft()()

    def switch(self) -> Thread:
        """Find the next thread, however long that takes, and let it run."""
        before, self._is_switching, self._has_run = self.current, True, True
        while (thread := self._next_thread()) is None:
            self._idle()
        self.waiting.remove(thread)
        self.current, self._is_switching, self._ticks = thread, False, 0
        if thread is not before:
            thread.gate.release()
        return thread

    def tell(self, message: object) -> None:
        """It goes with the next call."""
        self._notices.append(syscalls.Notice(message))

    def call(self, syscall: object, *fds: int) -> Any:
        if not self.has_started:
            raise OSError("a template can only import")
        if self.current.real_ident != get_ident() and not self._is_switching:
            self.refuse("called Python from a thread that native code had started")
        self._send(syscall, fds)
        return self._receive()

    def refuse(self, what: str) -> NoReturn:
        """No code can catch this."""
        if not self.has_started:
            raise OSError(what)
        self._send(syscalls.Refusal(what, place_of(sys._getframe())))
        self._die()

    def exit(self, status: int) -> NoReturn:
        self._send(syscalls.Exit(status))
        self._die()

    def _become(self, channel: Channel, pid: int) -> None:
        self._channel, self.pid, self.main, self.alarm_ns = channel, pid, self.current, None
        self.main.real_ident = get_ident()
        for each in (self.waiting, self.interrupts, self._notices, self.real_children):
            each.clear()

    def _next_thread(self) -> Thread | None:
        if self.alarm_ns is not None and self.alarm_ns <= self.now_ns:
            self.on_alarm()
        for thread in self.waiting:
            is_due = thread.deadline_ns is not None and thread.deadline_ns <= self.now_ns
            if is_due or thread.is_ready() or (self.interrupts and thread is self.main):
                return thread
        return None

    def _idle(self) -> None:
        if self.real_children:
            sleep(_REAL_CHILD_POLL_S)
            return
        deadlines = [self.alarm_ns, *(each.deadline_ns for each in self.waiting)]
        until_ns = min((each for each in deadlines if each is not None), default=None)
        if not self.has_started:  # a library waits as it is imported, and no kernel is there yet
            if until_ns is None:
                _exit(1)
            self.now_ns = until_ns
            return
        self.on_idle()
        turn = self.call(syscalls.Idle(self.now_ns, until_ns, self._has_run))
        self._turns += self._has_run
        self._has_run = False
        self._early_turns += until_ns is None or turn.now_ns < until_ns
        self._begin_turn(turn)

    def _begin_turn(self, turn: syscalls.Turn) -> None:
        self.now_ns = max(self.now_ns, turn.now_ns)
        if turn.signals or turn.ended or turn.messages:
            for listener in self.on_turn:
                listener(turn)

    def _nap(self) -> None:
        """Longer as the spinning goes on, but never past news from outside."""
        thread, early_turns, self._ticks = self.current, self._early_turns, 0
        spun_ns = thread.spun_ns
        nap_ns = min(max(spun_ns // 20, _SHORTEST_NAP_NS), _LONGEST_NAP_NS)
        if not self.wait(lambda: self._early_turns != early_turns, self.now_ns + nap_ns):
            thread.spun_ns = spun_ns + nap_ns

    def _send(self, syscall: object, fds: Sequence[int] = ()) -> None:
        notices, self._notices = self._notices, []
        self._channel.send(*notices, syscall, fds=fds)

    def _receive(self) -> Any:
        try:
            reply = self._channel.receive()
        except EOFError:
            _exit(0)
        if type(reply) is syscalls.Die:
            self._die()
        return reply

    def _die(self) -> NoReturn:
        """The channel closes last, so once the kernel sees that, all else has closed too."""
        closerange(3, self.channel_fd)
        closerange(self.channel_fd + 1, _MAX_FD)
        self._channel.close()
        _exit(0)

    def _say_where(self, number: int, interrupted: FrameType | None) -> None:
        is_main = self.current is self.main
        frame = interrupted if is_main else sys._current_frames()[self.current.real_ident]
        self._channel.send(syscalls.Stalled(place_of(frame), process_time(), is_in_debugger(frame)))


SCHEDULER = Scheduler()
